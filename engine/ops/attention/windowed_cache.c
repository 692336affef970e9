/* GroupQueryAttention's sliding_window_cache. The cache has room for C tokens, and starts with the earliest
 * that it still holds. Whenever it is full, it drops all but the window's, so what it holds follows from the
 * number of tokens alone. A step attends over C + length rows, which are the cache and then the new tokens.
 */
#include "engine/ops/real.h"

#include <inttypes.h>
#include <string.h>

enum {
    OUTPUT_POSITIONS,
    OUTPUT_LAST_POSITIONS,
    OUTPUT_KEPT,
    OUTPUT_COLUMNS,
    OUTPUT_COUNT,
};

static int64_t dropped_after(int64_t tokens, int64_t capacity, int64_t window)
{
    return tokens <= capacity ? 0 : round_up(tokens - capacity, capacity - window + 1);
}

/* CacheWindow(positions, last positions, past): the first two as rows of the step; the first row that stays
 * in the cache; and each row's position in its sequence, as [batch, 1, 1, rows]. */
static status *infer_window(struct op_call *call)
{
    const struct shape *positions = &call->inputs[0].shape;
    int64_t capacity = tensor_dim_from_end(&call->inputs[2], 2);
    int64_t window = node_int(call->node, "window", -1);

    REQUIRE(positions->dims[1] > 0, "there are no tokens");
    REQUIRE(window > 0 && window <= capacity,
            "with sliding_window_cache, local_window_size must be 1 to the past's %" PRId64
            " tokens, not %" PRId64,
            capacity, window);
    op_set_output(call, OUTPUT_POSITIONS, DTYPE_I64, positions);
    op_set_output(call, OUTPUT_LAST_POSITIONS, DTYPE_I64, &SHAPE(positions->dims[0]));
    op_set_output(call, OUTPUT_KEPT, DTYPE_I64, &SHAPE(positions->dims[0]));
    op_set_output(call, OUTPUT_COLUMNS, DTYPE_I64,
                  &SHAPE(positions->dims[0], 1, 1, capacity + positions->dims[1]));
    return NULL;
}

static status *lower_window(struct op_call *call)
{
    op_add_phase(call, OP_PARALLEL, call->inputs[0].shape.dims[0],
                 COST_SCALAR_NS *
                     (double)(call->inputs[0].shape.dims[1] + tensor_dim_from_end(&call->inputs[2], 2)));
    return NULL;
}

static void store(const struct op_call *call, size_t output, int64_t index, int64_t value)
{
    if (op_output(call, output))
        ((int64_t *)call->outputs[output].data)[index] = value;
}

static status *run_window(const struct op_call *call, const struct op_work *work)
{
    int64_t length = call->inputs[0].shape.dims[1];
    int64_t capacity = tensor_dim_from_end(&call->inputs[2], 2);
    int64_t window = node_int(call->node, "window", -1);

    for (int64_t sequence = work->begin; sequence < work->end; sequence++) {
        int64_t past = tensor_int(&call->inputs[0], sequence * length);
        int64_t given = tensor_int(&call->inputs[1], sequence);
        int64_t last = CLAMP(given, past - 1, past + length - 1); /* Less for a padded prompt. */

        REQUIRE(past <= INT32_MAX, "seqlens_k holds %" PRId64 ", which is no int32", given);

        int64_t dropped = dropped_after(past, capacity, window);
        for (int64_t token = 0; token < length; token++)
            store(call, OUTPUT_POSITIONS, sequence * length + token, past + token - dropped);
        store(call, OUTPUT_LAST_POSITIONS, sequence, last - dropped);
        store(call, OUTPUT_KEPT, sequence, dropped_after(last + 1, capacity, window) - dropped);
        for (int64_t row = 0; row < capacity + length; row++)
            store(call, OUTPUT_COLUMNS, sequence * (capacity + length) + row,
                  MIN(dropped + row, past + length - 1));
    }
    return NULL;
}

/* CacheEvict(rows, first rows that stay, past): the present. */
static status *infer_evict(struct op_call *call)
{
    op_set_output(call, 0, DTYPE_F32, &call->inputs[2].shape);
    return NULL;
}

static status *lower_evict(struct op_call *call)
{
    const struct shape *cache = &call->outputs[0].shape;

    op_add_phase(call, OP_PARALLEL, shape_product(cache, 0, 2),
                 8 * COST_BYTE_NS * (double)shape_product(cache, 2, 4));
    return NULL;
}

static status *run_evict(const struct op_call *call, const struct op_work *work)
{
    const struct shape *cache = &call->outputs[0].shape;
    int64_t rows = call->inputs[0].shape.dims[2];
    int64_t size = cache->dims[3];

    for (int64_t head = work->begin; head < work->end; head++) {
        int64_t first = tensor_int(&call->inputs[1], head / cache->dims[1]);
        int64_t kept = MIN(rows - first, cache->dims[2]);
        float *to = tensor_at(&call->outputs[0], head * cache->dims[2] * size);

        memcpy(to, tensor_at(&call->inputs[0], (head * rows + first) * size),
               (size_t)(kept * size) * sizeof *to);
        memset(to + kept * size, 0, (size_t)((cache->dims[2] - kept) * size) * sizeof *to);
    }
    return NULL;
}

static const struct op op_window = {
    .min_inputs = 3,
    .max_inputs = 3,
    .max_outputs = OUTPUT_COUNT,
    .shape_inputs = OP_INPUT(2),
    .strided_inputs = OP_INPUT(2),
    .infer = infer_window,
    .lower = lower_window,
    .run = run_window,
};

static const struct op op_evict = {
    .min_inputs = 3,
    .max_inputs = 3,
    .shape_inputs = OP_INPUT(2),
    .strided_inputs = OP_INPUT(2),
    .infer = infer_evict,
    .lower = lower_evict,
    .run = run_evict,
};

OP_ROWS({ DOMAIN_INTERNAL, "CacheWindow", 1, OPSET_MAX, &op_window },
        { DOMAIN_INTERNAL, "CacheEvict", 1, OPSET_MAX, &op_evict });
