/* RotaryEmbedding, of ONNX and of ONNX Runtime: turns pairs of each head's elements by an angle that depends
 * on the token's position. */
#include "engine/ops/real.h"

#include <inttypes.h>
#include <string.h>

/* The two operators take the same inputs in different orders. */
struct variant {
    size_t cosines;
    size_t sines;
    size_t positions;
};

struct params {
    int64_t heads;
    int64_t turned; /* How many elements of a head are turned; 0 for all. */
    bool interleaved;
};

struct geometry {
    int64_t batch;
    int64_t heads;
    int64_t length;
    int64_t head_size;
    int64_t pairs;
};

static status *parse(const struct node *node, void *storage)
{
    struct params *params = storage;

    params->heads = node_int(node, "num_heads", 0);
    params->turned = node_int(node, "rotary_embedding_dim", 0);
    params->interleaved = node_int(node, "interleaved", 0) != 0;
    REQUIRE(params->heads >= 0 && params->turned >= 0,
            "num_heads and rotary_embedding_dim may not be negative");
    REQUIRE(params->turned % 2 == 0, "rotary_embedding_dim must be even");
    if (node_int(node, "is_packed_batching", 0))
        return UNSUPPORTED("is_packed_batching is not supported");
    return NULL;
}

static status *measure(const struct op_call *call, struct geometry *out_geometry)
{
    const struct variant *variant = call->node->op->variant;
    const struct params *params = call->params;
    const struct shape *shape = &call->inputs[0].shape;
    int64_t pairs = tensor_dim_from_end(&call->inputs[variant->cosines], 1);

    TRY(expect_rank(&call->inputs[0], "the input", 3, 4));
    REQUIRE(pairs > 0, "the cosine cache is empty");
    if (shape->rank == 4) {
        *out_geometry = (struct geometry){ shape->dims[0], shape->dims[1], shape->dims[2], shape->dims[3] };
    } else {
        int64_t heads = params->heads ? params->heads : shape->dims[2] / (2 * pairs);

        REQUIRE(heads > 0 && shape->dims[2] % heads == 0, "shape %s does not divide into %" PRId64 " heads",
                shape_text(shape).text, heads);
        *out_geometry = (struct geometry){ shape->dims[0], heads, shape->dims[1], shape->dims[2] / heads };
    }
    out_geometry->pairs = params->turned ? params->turned / 2 : pairs;
    REQUIRE(out_geometry->pairs <= pairs && 2 * out_geometry->pairs <= out_geometry->head_size,
            "a cache of %" PRId64 " angles does not fit heads of size %" PRId64, pairs,
            out_geometry->head_size);
    return NULL;
}

static status *infer(struct op_call *call)
{
    const struct variant *variant = call->node->op->variant;
    const struct tensor *cosines = &call->inputs[variant->cosines];
    const struct tensor *positions = op_input(call, variant->positions);
    struct geometry geometry;

    TRY(expect_dtype(&call->inputs[0], "the input", DTYPE_F32));
    TRY(expect_dtype(cosines, "the cosine cache", DTYPE_F32));
    TRY(expect_dtype(&call->inputs[variant->sines], "the sine cache", DTYPE_F32));
    TRY(expect_shape(&call->inputs[variant->sines], "the sine cache", cosines->shape));
    TRY(expect_dtype(positions, "position_ids", DTYPE_I64));
    TRY(expect_rank(cosines, "the cosine cache", positions ? 2 : 3, positions ? 2 : 3));
    TRY(measure(call, &geometry));

    /* A batch may share one row of positions, and a lone position is that of the first token. */
    int64_t tokens = positions ? tensor_count(positions) : shape_product(&cosines->shape, 0, 2);
    REQUIRE(tokens == geometry.batch * geometry.length || tokens == geometry.length ||
                (positions && tokens == 1),
            "there are positions for %" PRId64 " tokens, but the input has shape %s", tokens,
            shape_text(&call->inputs[0].shape).text);
    op_set_output(call, 0, DTYPE_F32, &call->inputs[0].shape);
    return NULL;
}

static status *lower(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];
    struct geometry *geometry;

    TRY_ALLOC(geometry = op_new_state(call, sizeof *geometry));
    TRY(measure(call, geometry));
    if (x->strides[x->shape.rank - 1] != 1)
        TRY(op_require_dense(call, 0));
    if (x->shape.rank == 4 && x->strides[1] < x->strides[2])
        tensor_set_order(&call->outputs[0], (const int[]){ 0, 2, 1, 3 });
    op_add_phase(call, OP_PARALLEL, geometry->batch * geometry->length,
                 (double)(geometry->heads * geometry->head_size) * 12 * COST_BYTE_NS);
    return NULL;
}

static status *find_cache_row(const struct op_call *call, int64_t token, int64_t *out_row)
{
    const struct variant *variant = call->node->op->variant;
    const struct geometry *geometry = call->state;
    const struct shape *cache = &call->inputs[variant->cosines].shape;
    const struct tensor *positions = op_input(call, variant->positions);

    if (!positions) {
        *out_row = token % shape_product(cache, 0, 2);
        return NULL;
    }

    int64_t count = tensor_count(positions);
    int64_t first = READ_ONCE(((const int64_t *)positions->data)[token % count]);
    int64_t later = count == 1 && positions->shape.rank < 2 ? token % geometry->length : 0;
    REQUIRE(first >= 0 && first < cache->dims[0] - later,
            "position %" PRId64 " is outside the cache of %" PRId64, first + later, cache->dims[0]);
    *out_row = first + later;
    return NULL;
}

static float *find_token(const struct tensor *tensor, const struct geometry *geometry, int64_t token)
{
    return tensor_at(tensor, token / geometry->length * tensor->strides[0] +
                                 token % geometry->length * tensor->strides[tensor->shape.rank - 2]);
}

static int64_t head_stride(const struct tensor *tensor, const struct geometry *geometry)
{
    return tensor->shape.rank == 4 ? tensor->strides[1] : geometry->head_size;
}

/* Pair p is the elements p * step and p * step + gap. */
static inline void turn(const float *x, float *y, const float *cosines, const float *sines, int64_t pairs,
                        int64_t step, int64_t gap)
{
#pragma omp simd
    for (int64_t pair = 0; pair < pairs; pair++) {
        float real = x[pair * step];
        float imaginary = x[pair * step + gap];

        y[pair * step] = cosines[pair] * real - sines[pair] * imaginary;
        y[pair * step + gap] = sines[pair] * real + cosines[pair] * imaginary;
    }
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const struct variant *variant = call->node->op->variant;
    const struct params *params = call->params;
    const struct geometry *geometry = call->state;
    int64_t cache_columns = tensor_dim_from_end(&call->inputs[variant->cosines], 1);
    int64_t pairs = geometry->pairs;

    for (int64_t token = work->begin; token < work->end; token++) {
        int64_t row = 0;

        TRY(find_cache_row(call, token, &row));

        const float *cosines = tensor_at(&call->inputs[variant->cosines], row * cache_columns);
        const float *sines = tensor_at(&call->inputs[variant->sines], row * cache_columns);
        const float *from = find_token(&call->inputs[0], geometry, token);
        float *to = find_token(&call->outputs[0], geometry, token);
        for (int64_t head = 0; head < geometry->heads; head++) {
            const float *x = from + head * head_stride(&call->inputs[0], geometry);
            float *y = to + head * head_stride(&call->outputs[0], geometry);

            if (params->interleaved)
                turn(x, y, cosines, sines, pairs, 2, 1);
            else
                turn(x, y, cosines, sines, pairs, 1, pairs);
            if (geometry->head_size > 2 * pairs)
                memcpy(y + 2 * pairs, x + 2 * pairs, (size_t)(geometry->head_size - 2 * pairs) * sizeof *x);
        }
    }
    return NULL;
}

#define ROTARY_OP(fewest_inputs, ...)                                                             \
    {                                                                                             \
        .min_inputs = (fewest_inputs), .max_inputs = 4, .strided_inputs = OP_INPUT(0),            \
        .variant = &(const struct variant){ __VA_ARGS__ }, .params_bytes = sizeof(struct params), \
        .parse = parse, .infer = infer, .lower = lower, .run = run,                               \
    }

static const struct op op_standard = ROTARY_OP(3, .cosines = 1, .sines = 2, .positions = 3);
static const struct op op_microsoft = ROTARY_OP(4, .positions = 1, .cosines = 2, .sines = 3);

OP_ROWS({ "", "RotaryEmbedding", 23, 29, &op_standard, "interleaved num_heads rotary_embedding_dim" },
        { DOMAIN_MICROSOFT, "RotaryEmbedding", 1, 1, &op_microsoft,
          "interleaved is_packed_batching num_heads rotary_embedding_dim scale" });
