/* ONNX Runtime's GroupQueryAttention: causal attention over a cache that each sequence fills to its own
 * length. */
#include "engine/ops/attention/formula.h"
#include "engine/ops/real.h"

#include <inttypes.h>
#include <string.h>

enum {
    INPUT_PAST_KEYS = 3,
    INPUT_PAST_VALUES,
    INPUT_LAST_POSITIONS,
    INPUT_TOTAL_LENGTH,
    INPUT_COSINES,
    INPUT_SINES,
    INPUT_POSITION_IDS,
    INPUT_BIAS,
    INPUT_SINKS,
    INPUT_FIRST_UNSUPPORTED,
    MAX_HEADS = 1 << 20,
};

static status *check_total(int64_t total, int64_t queries)
{
    REQUIRE(total >= queries, "total_sequence_length is %" PRId64 ", but there are %" PRId64 " queries",
            total, queries);
    return NULL;
}

/* CachePositions(queries, last positions, total length): where each token stands, [batch, length]. */
static status *infer_positions(struct op_call *call)
{
    const struct tensor *queries = &call->inputs[0];

    TRY(expect_index_dtype(&call->inputs[1], "seqlens_k"));
    TRY(expect_count(&call->inputs[1], "seqlens_k", queries->shape.dims[0]));
    TRY(expect_index_dtype(&call->inputs[2], "total_sequence_length"));
    TRY(expect_count(&call->inputs[2], "total_sequence_length", 1));
    if (call->inputs[2].data)
        TRY(check_total(tensor_int(&call->inputs[2], 0), queries->shape.dims[2]));
    op_set_output(call, 0, DTYPE_I64, &SHAPE(queries->shape.dims[0], queries->shape.dims[2]));
    return NULL;
}

/* A prompt starts at 0 even if it is padded. */
static status *run_positions(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *positions = &call->outputs[0];
    int64_t length = positions->shape.dims[1];
    int64_t total = tensor_int(&call->inputs[2], 0);

    TRY(check_total(total, length));
    for (int64_t sequence = 0; sequence < positions->shape.dims[0]; sequence++) {
        int64_t last = total == length ? length - 1 : tensor_int(&call->inputs[1], sequence);
        int64_t *row = tensor_at(positions, sequence * length);

        REQUIRE(last >= length - 1 && last < total,
                "seqlens_k holds %" PRId64 ", outside %" PRId64 " to %" PRId64, last, length - 1, total - 1);
        for (int64_t token = 0; token < length; token++)
            row[token] = last + 1 - length + token;
    }
    return NULL;
}

/* RotaryPositions(positions, total length, position_ids): the ids. But a prompt counts on from the very first
 * of them, in every sequence, as ONNX Runtime's schema has it. */
static status *infer_rotary_positions(struct op_call *call)
{
    const struct shape *shape = &call->inputs[0].shape;
    const struct tensor *ids = &call->inputs[2];

    TRY(expect_dtype(ids, "position_ids", DTYPE_I64));
    if (tensor_count(ids) != shape->dims[1])
        TRY(expect_count(ids, "position_ids", shape_count(shape)));
    op_set_output(call, 0, DTYPE_I64, shape);
    return NULL;
}

static status *run_rotary_positions(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *ids = &call->inputs[2];
    int64_t *positions = call->outputs[0].data;
    int64_t length = call->outputs[0].shape.dims[1];
    bool is_prompt = tensor_int(&call->inputs[1], 0) == length;

    for (int64_t token = 0; token < tensor_count(&call->outputs[0]); token++) {
        int64_t id = tensor_int(ids, is_prompt ? 0 : token % tensor_count(ids));

        positions[token] = is_prompt ? MIN(id, INT64_MAX - length) + token % length : id;
    }
    return NULL;
}

/* CacheAppend(recent, positions, total length, past): the past up to the first position, what is recent, and
 * then zeroes. */
static status *infer_append(struct op_call *call)
{
    const struct tensor *past = op_input(call, 3);
    struct shape shape = call->inputs[0].shape;

    TRY(expect_dtype(&call->inputs[0], "a key or value", DTYPE_F32));
    TRY(expect_shape(&call->inputs[1], "the queries' batch and length", SHAPE(shape.dims[0], shape.dims[2])));
    REQUIRE(shape.dims[2] > 0, "there are no tokens");
    TRY(expect_integer(&call->inputs[2], "total_sequence_length", 0, &shape.dims[2]));
    if (past) {
        TRY(expect_dtype(past, "the past", DTYPE_F32));
        TRY(expect_shape(past, "the past",
                         SHAPE(shape.dims[0], shape.dims[1], tensor_dim_from_end(past, 2), shape.dims[3])));
        shape.dims[2] = MAX(shape.dims[2], past->shape.dims[2]);
    }
    op_set_output(call, 0, DTYPE_F32, &shape);
    return NULL;
}

static status *lower_append(struct op_call *call)
{
    const struct shape *cache = &call->outputs[0].shape;

    op_add_phase(call, OP_PARALLEL, shape_product(cache, 0, 2),
                 8 * COST_BYTE_NS * (double)shape_product(cache, 2, 4));
    return NULL;
}

static status *run_append(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *recent = &call->inputs[0];
    const struct tensor *past = op_input(call, 3);
    const struct tensor *cache = &call->outputs[0];
    int64_t length = recent->shape.dims[2];
    int64_t past_length = past ? past->shape.dims[2] : 0;
    int64_t size = cache->shape.dims[3];
    size_t token_bytes = (size_t)size * sizeof(float);

    for (int64_t head = work->begin; head < work->end; head++) {
        int64_t first = tensor_int(&call->inputs[1], head / cache->shape.dims[1] * length);
        int64_t unused = cache->shape.dims[2] - first - length;
        float *to = tensor_at(cache, head * cache->shape.dims[2] * size);

        REQUIRE(first <= past_length && unused >= 0,
                "seqlens_k implies a past of %" PRId64 " tokens, but it has %" PRId64, first, past_length);
        if (past && first > 0)
            memcpy(to, tensor_at(past, head * past_length * size), (size_t)first * token_bytes);
        memcpy(to + first * size, tensor_at(recent, head * length * size), (size_t)length * token_bytes);
        memset(to + (first + length) * size, 0, (size_t)unused * token_bytes);
    }
    return NULL;
}

static void split_projections(struct builder *builder, int64_t heads, int64_t key_heads,
                              struct value **out_parts)
{
    const struct node *node = builder->anchor;

    if (node_input(node, 1)) {
        for (size_t part = 0; part < 3; part++)
            out_parts[part] = build_split_heads(builder, node->inputs[part], part == 0 ? heads : key_heads);
        return;
    }

    struct value *packed = build_split_heads(builder, node->inputs[0], heads + 2 * key_heads);
    build_node(builder, "Split", VALUES(packed, build_ints(builder, INTS(heads, key_heads, key_heads))), 3);
    build_set_int(builder, "axis", 1);
    for (size_t part = 0; part < 3; part++)
        out_parts[part] = build_output(builder, part);
}

static struct value *rotate(struct builder *builder, struct value *x, struct value *positions)
{
    const struct node *node = builder->anchor;

    if (!node_int(node, "do_rotary", 0))
        return x;
    return build_with_int(
        builder, "RotaryEmbedding", "interleaved", node_int(node, "rotary_interleaved", 0),
        VALUES(x, node_input(node, INPUT_COSINES), node_input(node, INPUT_SINES), positions));
}

/* Where a step's keys lie. */
struct rows {
    struct value *positions; /* Of the new tokens. */
    struct value *last;
    struct value *count;
    struct value *bias;
    struct value *kept; /* Of a windowed cache: the first that stays in it. */
};

static struct value *length_of(struct builder *builder, struct value *x)
{
    return BUILD(builder, "Gather", BUILD(builder, "Shape", x), build_scalar(builder, DTYPE_I64, 2));
}

/* Broadcasts the first three axes of `x` with those of `other`. */
static struct value *expand_rows(struct builder *builder, struct value *x, struct value *other)
{
    struct value *rows = build_with_int(builder, "Shape", "end", 3, VALUES(other));

    return BUILD(builder, "Expand", x,
                 BUILD_ON_AXIS(builder, "Concat", 0, rows, build_ints(builder, INTS(1))));
}

/* See windowed_cache.c. */
static void move_into_window(struct builder *builder, struct value *queries, struct rows *rows)
{
    struct value *past = builder->anchor->inputs[INPUT_PAST_KEYS];

    rows->positions = build_node(builder, "CacheWindow", VALUES(rows->positions, rows->last, past), 4);
    build_set_int(builder, "window", node_int(builder->anchor, "local_window_size", -1));
    rows->last = build_output(builder, 1);
    rows->kept = build_output(builder, 2);

    struct value *columns = build_output(builder, 3);
    rows->count = BUILD(builder, "Add", length_of(builder, past), length_of(builder, queries));
    if (rows->bias)
        rows->bias = BUILD_ON_AXIS(builder, "GatherElements", 3, expand_rows(builder, rows->bias, columns),
                                   expand_rows(builder, columns, rows->bias));
}

static struct value *append(struct builder *builder, struct value *recent, const struct rows *rows,
                            size_t past)
{
    return BUILD(builder, "CacheAppend", recent, rows->positions, rows->count,
                 node_input(builder->anchor, past));
}

static struct value *present(struct builder *builder, struct value *appended, const struct rows *rows,
                             size_t past)
{
    return rows->kept ? BUILD(builder, "CacheEvict", appended, rows->kept, builder->anchor->inputs[past])
                      : appended;
}

static struct value *sinks(struct builder *builder, int64_t heads)
{
    const struct node *node = builder->anchor;

    if (node_input(node, INPUT_SINKS))
        return build_reshape(builder, node->inputs[INPUT_SINKS], INTS(heads, 1, 1));
    return node_int(node, "smooth_softmax", 0) == 1 ? build_scalar(builder, DTYPE_F32, 0) : NULL;
}

static status *refuse_unsupported(const struct node *node)
{
    static const char *const inputs[] = { "k_scale", "v_scale", "q_norm_weight", "k_norm_weight",
                                          "query_seqlens" };

    for (size_t index = 0; index < ARRAY_COUNT(inputs); index++) {
        if (node_input(node, INPUT_FIRST_UNSUPPORTED + index))
            return UNSUPPORTED("the input %s is not supported", inputs[index]);
    }
    if (node_int(node, "causal", 1) == 0)
        return UNSUPPORTED("causal=0 is not supported");
    if (node_output(node, 3))
        return UNSUPPORTED("qk_output is not supported");
    if (strcmp(node_string(node, "k_quant_type", "NONE"), "NONE") != 0 ||
        strcmp(node_string(node, "v_quant_type", "NONE"), "NONE") != 0)
        return UNSUPPORTED("k_quant_type and v_quant_type other than NONE are not supported");
    return NULL;
}

static status *check_node(const struct node *node, int64_t heads, int64_t key_heads)
{
    REQUIRE(heads > 0 && heads <= MAX_HEADS && key_heads > 0 && key_heads <= heads,
            "num_heads or kv_num_heads is out of range");
    REQUIRE(!node_input(node, 1) == !node_input(node, 2), "key and value must be given together");
    REQUIRE(!node_input(node, INPUT_PAST_KEYS) == !node_input(node, INPUT_PAST_VALUES),
            "past_key and past_value must be given together");
    REQUIRE(node_input(node, INPUT_LAST_POSITIONS) && node_input(node, INPUT_TOTAL_LENGTH),
            "seqlens_k and total_sequence_length are required");
    return refuse_unsupported(node);
}

static status *expand(struct node *node)
{
    int64_t heads = node_int(node, "num_heads", 0);
    int64_t key_heads = node_int(node, "kv_num_heads", 0);
    struct value *total = node_input(node, INPUT_TOTAL_LENGTH);
    struct builder builder = builder_at(node);
    struct value *parts[3];

    TRY(check_node(node, heads, key_heads));
    split_projections(&builder, heads, key_heads, parts);

    struct value *positions =
        BUILD(&builder, "CachePositions", parts[0], node->inputs[INPUT_LAST_POSITIONS], total);
    struct value *rotary_positions = positions;
    if (node_input(node, INPUT_POSITION_IDS) && node_int(node, "do_rotary", 0))
        rotary_positions =
            BUILD(&builder, "RotaryPositions", positions, total, node->inputs[INPUT_POSITION_IDS]);

    struct rows rows = { positions, node->inputs[INPUT_LAST_POSITIONS], total, node_input(node, INPUT_BIAS) };
    if (node_int(node, "sliding_window_cache", 0) && node_input(node, INPUT_PAST_KEYS))
        move_into_window(&builder, parts[0], &rows);

    struct attention_formula formula = { .queries = rotate(&builder, parts[0], rotary_positions),
                                         .scale = node_float(node, "scale", 0),
                                         .softcap = node_float(node, "softcap", 0),
                                         .zeroes_masked_rows = true };
    formula.sinks = sinks(&builder, heads);
    formula.keys = append(&builder, rotate(&builder, parts[1], rotary_positions), &rows, INPUT_PAST_KEYS);
    formula.values = append(&builder, parts[2], &rows, INPUT_PAST_VALUES);
    formula.bias = build_with_int(&builder, "WindowBias", "window", node_int(node, "local_window_size", -1),
                                  VALUES(formula.queries, formula.keys, rows.positions, rows.last));
    if (rows.bias)
        formula.bias = BUILD(&builder, "Add", formula.bias,
                             BUILD(&builder, "MaskBias", formula.queries, formula.keys, rows.bias));

    struct value *result = build_merge_heads(&builder, build_attention(&builder, &formula), node->inputs[0]);
    struct value *keys = present(&builder, formula.keys, &rows, INPUT_PAST_KEYS);
    return BUILD_REPLACE(&builder, result, keys, present(&builder, formula.values, &rows, INPUT_PAST_VALUES));
}

static const struct op op_group_query = {
    .min_inputs = 1, .max_inputs = 17, .max_outputs = 4, .expand = expand
};

static const struct op op_positions = {
    .min_inputs = 3,
    .max_inputs = 3,
    .shape_inputs = OP_INPUT(0),
    .strided_inputs = OP_INPUT(0),
    .bf16_inputs = OP_INPUT(0),
    .private_inputs = OP_INPUTS_FROM(1),
    .infer = infer_positions,
    .run = run_positions,
};

static const struct op op_rotary_positions = {
    .min_inputs = 3,
    .max_inputs = 3,
    .shape_inputs = OP_INPUT(0),
    .infer = infer_rotary_positions,
    .run = run_rotary_positions,
};

static const struct op op_append = {
    .min_inputs = 3,
    .max_inputs = 4,
    .value_inputs = OP_INPUT(2),
    .infer = infer_append,
    .lower = lower_append,
    .run = run_append,
};

OP_ROWS({ DOMAIN_MICROSOFT, "GroupQueryAttention", 1, 1, &op_group_query,
          "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads local_window_size "
          "num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale "
          "sliding_window_cache smooth_softmax softcap v_quant_type" },
        { DOMAIN_INTERNAL, "GroupQueryAttention", 1, OPSET_MAX, &op_group_query },
        { DOMAIN_INTERNAL, "CachePositions", 1, OPSET_MAX, &op_positions },
        { DOMAIN_INTERNAL, "RotaryPositions", 1, OPSET_MAX, &op_rotary_positions },
        { DOMAIN_INTERNAL, "CacheAppend", 1, OPSET_MAX, &op_append });
