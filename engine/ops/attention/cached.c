#include "engine/ops/attention/cached.h"

#include "engine/ir/eval.h"
#include "engine/kernels/attention/cached.h"
#include "engine/ops/real.h"

#include <inttypes.h>
#include <string.h>

enum {
    PHASE_APPEND,
    PHASE_ATTEND,
    PHASE_COMBINE,
};

/* A single token has too few heads to share among threads, so each head's keys are cut into parts. Their
 * count follows from the shapes alone, or the answer would depend on the width. */
enum {
    TOKEN_UNITS = 32,
    MAX_PARTS = 8,
    PART_QUANTUM = 128,
};

struct geometry {
    int64_t batch;
    int64_t key_heads;
    int64_t group; /* The query heads that share a key head. */
    int64_t tokens;
    int64_t size;
    int64_t pieces; /* The units of one key head: blocks of queries, or parts of a single token's keys. */
};

static struct geometry geometry_of(const struct op_call *call)
{
    const int64_t *keys = call->inputs[CACHED_KEYS].shape.dims;
    struct geometry geometry = { keys[0], keys[1], call->inputs[CACHED_QUERIES].shape.dims[1] / keys[1],
                                 keys[2], keys[3] };

    geometry.pieces = geometry.tokens == 1
                          ? CLAMP(TOKEN_UNITS / (keys[0] * keys[1]), 1, MAX_PARTS)
                          : divide_up(geometry.tokens * geometry.group, attention_block_queries());
    return geometry;
}

static status *parse(const struct node *node, void *storage)
{
    int64_t window = node_int(node, "window", -1);

    *(struct cached_params *)storage = (struct cached_params){
        .layer = node_int(node, "layer", 0),
        .window = window < 0 ? INT64_MAX : window,
        .scale = node_float(node, "scale", 0),
    };
    return NULL;
}

static status *infer(struct op_call *call)
{
    const struct shape *queries = &call->inputs[CACHED_QUERIES].shape;
    int64_t key_heads = call->inputs[CACHED_KEYS].shape.dims[1];

    for (size_t input = CACHED_QUERIES; input <= CACHED_VALUES; input++) {
        TRY(expect_dtype(&call->inputs[input], "a query, key or value", DTYPE_F32));
        TRY(expect_rank(&call->inputs[input], "a query, key or value", 4, 4));
        if (input != CACHED_QUERIES)
            TRY(expect_shape(&call->inputs[input], "a key or value",
                             SHAPE(queries->dims[0], key_heads, queries->dims[2], queries->dims[3])));
    }
    REQUIRE(shape_count(queries) > 0, "there are no tokens");
    REQUIRE(key_heads > 0 && queries->dims[1] % key_heads == 0,
            "%" PRId64 " query heads do not divide among %" PRId64 " key heads", queries->dims[1], key_heads);
    TRY(expect_shape(&call->inputs[CACHED_POSITIONS], "the queries' batch and length",
                     SHAPE(queries->dims[0], queries->dims[2])));
    op_set_output(call, 0, DTYPE_F32, queries);
    return NULL;
}

static void estimate(struct op_call *call, int64_t keys, int64_t copied_tokens)
{
    struct geometry geometry = geometry_of(call);
    int64_t window = ((const struct cached_params *)call->params)->window;
    double head_elements = (double)MIN(keys - geometry.tokens / 2, window) * (double)geometry.size;
    double head_flops = 4 * head_elements * (double)(geometry.group * geometry.tokens);

    call->flops = head_flops * (double)(geometry.batch * geometry.key_heads);
    call->phases[PHASE_APPEND].unit_ns = 8 * COST_BYTE_NS * (double)(copied_tokens * geometry.size);
    call->phases[PHASE_ATTEND].unit_ns =
        (head_flops * COST_FLOP_NS + 16 * head_elements * COST_BYTE_NS) / (double)geometry.pieces;
}

static status *lower(struct op_call *call)
{
    struct geometry geometry = geometry_of(call);
    int64_t heads = geometry.batch * geometry.key_heads;

    for (size_t input = CACHED_QUERIES; input <= CACHED_VALUES; input++) {
        if (call->inputs[input].strides[3] != 1)
            TRY(op_require_dense(call, input));
    }
    tensor_set_order(&call->outputs[0], (const int[]){ 0, 2, 1, 3 });
    op_add_phase(call, OP_PARALLEL, 2 * heads, 0);
    op_add_phase(call, OP_PARALLEL, heads * geometry.pieces, 0);
    if (geometry.tokens == 1) {
        op_add_phase(call, OP_PARALLEL, heads,
                     8 * COST_BYTE_NS * (double)(geometry.pieces * geometry.group * geometry.size));
        call->temporary_bytes =
            (size_t)(heads * geometry.pieces * geometry.group * partial_attention_bytes(geometry.size));
    } else {
        call->scratch_bytes = cached_scratch_bytes(geometry.size);
    }
    estimate(call, geometry.tokens, geometry.tokens);
    call->implementation = "cached attention";
    return NULL;
}

status *cached_attention_bind(struct op_call *call, const struct cached_state *state)
{
    const int64_t *keys = call->inputs[CACHED_KEYS].shape.dims;

    for (const struct cache_memory *cache = state->caches; cache < state->caches + 2; cache++) {
        struct tensor past = { .dtype = DTYPE_F32, .shape = cache->past_shape };

        TRY(expect_shape(&past, "the past", SHAPE(keys[0], keys[1], past.shape.dims[2], keys[3])));
    }
    call->state = state;
    estimate(call, state->caches->length,
             state->caches->present == state->caches->past ? keys[2] : state->caches->length);
    return NULL;
}

static float *head_of(const struct tensor *tensor, int64_t sequence, int64_t head, int64_t token)
{
    return tensor_at(tensor,
                     sequence * tensor->strides[0] + head * tensor->strides[1] + token * tensor->strides[2]);
}

/* The present is the past up to the first new token, the new tokens, and then zeroes. */
static void append(const struct op_call *call, const struct geometry *geometry, int64_t unit)
{
    const struct cached_state *state = call->state;
    const struct cache_memory *cache = &state->caches[unit % 2];
    const struct tensor *recent = &call->inputs[CACHED_KEYS + unit % 2];
    int64_t head = unit / 2;
    int64_t sequence = head / geometry->key_heads;
    int64_t first = state->sequences[sequence].first;
    int64_t size = geometry->size;
    size_t token_bytes = (size_t)size * sizeof(float);
    float *to = cache->present + head * cache->capacity * size;

    if (cache->present != cache->past && first > 0)
        memcpy(to, cache->past + head * cache->past_capacity * size, (size_t)first * token_bytes);
    for (int64_t token = 0; token < geometry->tokens; token++)
        memcpy(to + (first + token) * size, head_of(recent, sequence, head % geometry->key_heads, token),
               token_bytes);
    first += geometry->tokens;
    memset(to + first * size, 0, (size_t)(cache->length - first) * token_bytes);
}

static struct cached_head cached_head_of(const struct op_call *call, const struct geometry *geometry,
                                         int64_t head)
{
    const struct cache_memory *caches = ((const struct cached_state *)call->state)->caches;
    float scale = ((const struct cached_params *)call->params)->scale;

    return (struct cached_head){
        .keys = caches[0].present + head * caches[0].capacity * geometry->size,
        .values = caches[1].present + head * caches[1].capacity * geometry->size,
        .size = geometry->size,
        .scale = scale != 0 ? scale : (float)(1 / sqrt((double)geometry->size)),
    };
}

/* A key head's queries count through its group, then through the tokens. */
static struct cached_query query_of(const struct op_call *call, const struct geometry *geometry, int64_t head,
                                    int64_t index)
{
    int64_t sequence = head / geometry->key_heads;
    int64_t query_head = head % geometry->key_heads * geometry->group + index % geometry->group;
    int64_t token = index / geometry->group;
    struct cache_sequence span = ((const struct cached_state *)call->state)->sequences[sequence];
    int64_t seen = span.first + token + 1;
    int64_t end = MIN(seen, span.end);

    return (struct cached_query){
        .query = head_of(&call->inputs[CACHED_QUERIES], sequence, query_head, token),
        .out = head_of(&call->outputs[0], sequence, query_head, token),
        .first_key = CLAMP(seen - ((const struct cached_params *)call->params)->window, 0, end),
        .end_key = end,
    };
}

static void attend_block(const struct op_call *call, const struct geometry *geometry, int64_t unit,
                         float *scratch)
{
    struct cached_head head = cached_head_of(call, geometry, unit / geometry->pieces);
    struct cached_query queries[ATTENTION_MAX_BLOCK];
    int64_t first = unit % geometry->pieces * attention_block_queries();
    int64_t count = MIN(attention_block_queries(), geometry->tokens * geometry->group - first);

    for (int64_t index = 0; index < count; index++)
        queries[index] = query_of(call, geometry, unit / geometry->pieces, first + index);
    SIMD_PICK(cached_attend_block)(&head, queries, count, scratch);
}

static void attend_part(const struct op_call *call, const struct geometry *geometry, int64_t unit,
                        void *partials)
{
    struct cached_head head = cached_head_of(call, geometry, unit / geometry->pieces);
    struct cached_query query = query_of(call, geometry, unit / geometry->pieces, 0);
    int64_t keys = query.end_key - query.first_key;
    int64_t parts = CLAMP(keys / PART_QUANTUM, 1, geometry->pieces);
    int64_t part = unit % geometry->pieces;
    struct token_queries queries = {
        .first = query.query,
        .count = geometry->group,
        .stride = call->inputs[CACHED_QUERIES].strides[1],
        .first_key = query.first_key + keys * (part * parts / geometry->pieces) / parts,
        .end_key = query.first_key + keys * ((part + 1) * parts / geometry->pieces) / parts,
    };

    SIMD_PICK(cached_attend_token)
    (&head, &queries, partial_attention_at(partials, geometry->size, unit * geometry->group));
}

static void combine(const struct op_call *call, const struct geometry *geometry, int64_t head, void *partials)
{
    for (int64_t index = 0; index < geometry->group; index++) {
        void *first =
            partial_attention_at(partials, geometry->size, head * geometry->pieces * geometry->group + index);
        float *out = query_of(call, geometry, head, index).out;

        SIMD_PICK(cached_combine)(first, geometry->pieces, geometry->group, geometry->size, out);
    }
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    struct geometry geometry = geometry_of(call);

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        if (work->phase == PHASE_APPEND)
            append(call, &geometry, unit);
        else if (work->phase == PHASE_COMBINE)
            combine(call, &geometry, unit, work->temporary);
        else if (geometry.tokens == 1)
            attend_part(call, &geometry, unit, work->temporary);
        else
            attend_block(call, &geometry, unit, work->scratch);
    }
    return NULL;
}

/* The pass has seen that the mask is a matrix of int32 or int64. */
static status *eval_mask_lengths(struct op_eval *eval)
{
    struct tensor mask = tensor_of_view(&eval->inputs[0].view);
    int64_t length = mask.shape.dims[1];

    TRY(view_init_pooled(&eval->outputs[0].view, DTYPE_I32, &SHAPE(mask.shape.dims[0])));
    TRY(view_init_pooled(&eval->outputs[1].view, DTYPE_I32, &(struct shape){ 0 }));

    int32_t *last_positions = view_data(&eval->outputs[0].view);
    for (int64_t sequence = 0; sequence < mask.shape.dims[0]; sequence++) {
        int64_t sum = 0;

        for (int64_t at = sequence * length; at < (sequence + 1) * length; at++)
            sum +=
                mask.dtype == DTYPE_I64 ? ((const int64_t *)mask.data)[at] : ((const int32_t *)mask.data)[at];
        last_positions[sequence] = (int32_t)(sum - 1);
    }
    *(int32_t *)view_data(&eval->outputs[1].view) = (int32_t)length;
    return NULL;
}

const struct op op_cached_attention = {
    .min_inputs = CACHED_INPUT_COUNT,
    .max_inputs = CACHED_INPUT_COUNT,
    .impure = true,
    .strided_inputs = OP_INPUT(CACHED_QUERIES) | OP_INPUT(CACHED_KEYS) | OP_INPUT(CACHED_VALUES),
    .params_bytes = sizeof(struct cached_params),
    .parse = parse,
    .infer = infer,
    .lower = lower,
    .run = run,
};

const struct op op_mask_lengths = {
    .min_inputs = 1, .max_inputs = 1, .max_outputs = 2, .eval = eval_mask_lengths
};

OP_ROWS({ DOMAIN_INTERNAL, "CachedAttention", 1, OPSET_MAX, &op_cached_attention },
        { DOMAIN_INTERNAL, "MaskLengths", 1, OPSET_MAX, &op_mask_lengths });
