/* What scales attention's scores, and what is added to them. The first inputs of these operators are the
 * queries and the keys, [batch, heads, length, size], of which only the shapes and the type are used. */
#include "engine/ops/real.h"

#include <inttypes.h>
#include <math.h>

enum {
    INPUT_QUERIES,
    INPUT_KEYS,
    INPUT_MASK,
    INPUT_PAST = INPUT_MASK,
    INPUT_POSITIONS = INPUT_MASK,
};

struct params {
    float scale;
    float hidden; /* The bias of a key that a mask excludes. */
    int64_t window;
};

static status *parse(const struct node *node, void *storage)
{
    struct params *params = storage;

    params->scale = node_float(node, "scale", 0);
    params->hidden = node_float(node, "hidden", -INFINITY);
    params->window = node_int(node, "window", -1);
    return NULL;
}

static int64_t length_of(const struct op_call *call, size_t input)
{
    return op_input(call, input) ? tensor_dim_from_end(&call->inputs[input], 2) : 0;
}

static status *set_output(struct op_call *call, struct shape shape)
{
    op_set_output(call, 0, call->inputs[INPUT_QUERIES].dtype, &shape);
    return expect_real(&call->inputs[INPUT_QUERIES], "the query");
}

static status *lower_rows(struct op_call *call)
{
    int64_t keys = length_of(call, INPUT_KEYS);

    op_add_phase(call, OP_PARALLEL, tensor_count(&call->outputs[0]) / keys,
                 10 + 8 * COST_BYTE_NS * (double)keys);
    return NULL;
}

static void fill(const struct tensor *bias, int64_t begin, int64_t end, float number)
{
    if (bias->dtype == DTYPE_F64) {
        for (int64_t index = begin; index < end; index++)
            ((double *)bias->data)[index] = number;
        return;
    }

    float *elements = bias->data;
#pragma omp simd
    for (int64_t index = begin; index < end; index++)
        elements[index] = number;
}

/* Shows the keys from `first` to `end` of a row, and hides the others. */
static void show_span(const struct op_call *call, int64_t row, int64_t first, int64_t end)
{
    const struct params *params = call->params;
    const struct tensor *bias = &call->outputs[0];
    int64_t keys = length_of(call, INPUT_KEYS);

    end = CLAMP(end, 0, keys);
    first = CLAMP(first, 0, end);
    fill(bias, row * keys, row * keys + first, params->hidden);
    fill(bias, row * keys + first, row * keys + end, 0);
    fill(bias, row * keys + end, (row + 1) * keys, params->hidden);
}

static status *infer_scale(struct op_call *call)
{
    return set_output(call, (struct shape){ 0 });
}

static status *run_scale(const struct op_call *call, const struct op_work *work)
{
    float scale = ((const struct params *)call->params)->scale;
    int64_t head_size = tensor_dim_from_end(&call->inputs[INPUT_QUERIES], 1);

    real_store(&call->outputs[0], 0, scale != 0 ? scale : 1 / sqrt((double)MAX(head_size, 1)));
    return NULL;
}

static status *infer_causal(struct op_call *call)
{
    return set_output(call, SHAPE(length_of(call, INPUT_QUERIES), length_of(call, INPUT_KEYS)));
}

static status *run_causal(const struct op_call *call, const struct op_work *work)
{
    for (int64_t row = work->begin; row < work->end; row++)
        show_span(call, row, 0, length_of(call, INPUT_PAST) + row + 1);
    return NULL;
}

/* Each query sees the key at its own position and those before it, or only `window` of them. */
static status *infer_window(struct op_call *call)
{
    const struct shape *positions = &call->inputs[INPUT_POSITIONS].shape;

    return set_output(call, SHAPE(positions->dims[0], 1, positions->dims[1], length_of(call, INPUT_KEYS)));
}

static status *run_window(const struct op_call *call, const struct op_work *work)
{
    int64_t window = ((const struct params *)call->params)->window;

    for (int64_t row = work->begin; row < work->end; row++) {
        int64_t end = tensor_int(&call->inputs[INPUT_POSITIONS], row) + 1;

        show_span(call, row, window > 0 ? end - window : 0, end);
    }
    return NULL;
}

static status *infer_padding(struct op_call *call)
{
    const struct tensor *mask = &call->inputs[INPUT_MASK];
    int64_t batch = tensor_dim_from_end(&call->inputs[INPUT_QUERIES], 4);
    int64_t keys = length_of(call, INPUT_KEYS);

    TRY(expect_index_dtype(mask, "the mask"));
    TRY(expect_rank(mask, "the mask", 1, 3));
    if (mask->shape.rank == 1) {
        if (tensor_count(mask) != 2 * batch)
            TRY(expect_count(mask, "the list of key lengths", batch));
        return set_output(call, SHAPE(batch, 1, 1, keys));
    }
    REQUIRE(tensor_dim_from_end(mask, 1) == keys, "the mask has shape %s, but there are %" PRId64 " keys",
            shape_text(&mask->shape).text, keys);
    return set_output(call,
                      SHAPE(mask->shape.dims[0], 1, mask->shape.rank == 3 ? mask->shape.dims[1] : 1, keys));
}

static status *run_padding(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *mask = &call->inputs[INPUT_MASK];
    const struct tensor *bias = &call->outputs[0];
    float hidden = ((const struct params *)call->params)->hidden;
    int64_t batch = bias->shape.dims[0];
    int64_t keys = length_of(call, INPUT_KEYS);

    if (mask->shape.rank == 1) {
        for (int64_t row = work->begin; row < work->end; row++) {
            int64_t first = tensor_count(mask) > batch ? tensor_int(mask, batch + row) : 0;

            show_span(call, row, first, tensor_int(mask, row));
        }
        return NULL;
    }
    for (int64_t index = work->begin * keys; index < work->end * keys; index++) {
        int64_t flag = mask->dtype == DTYPE_I32 ? ((const int32_t *)mask->data)[index]
                                                : ((const int64_t *)mask->data)[index];

        real_store(bias, index, flag > 0 ? 0 : hidden);
    }
    return NULL;
}

/* A boolean mask becomes a bias, and a mask with too few keys hides the rest. */
static status *infer_mask(struct op_call *call)
{
    const struct tensor *mask = &call->inputs[INPUT_MASK];
    int64_t keys = length_of(call, INPUT_KEYS);
    struct shape shape = mask->shape;

    if (mask->dtype != DTYPE_BOOL)
        TRY(expect_dtype(mask, "the mask", call->inputs[INPUT_QUERIES].dtype));
    TRY(expect_rank(mask, "the mask", 1, 4));
    REQUIRE(tensor_dim_from_end(mask, 1) <= keys, "the mask has shape %s, but there are %" PRId64 " keys",
            shape_text(&mask->shape).text, keys);
    shape.dims[shape.rank - 1] = keys;
    return set_output(call, shape);
}

static status *lower_mask(struct op_call *call)
{
    const struct tensor *mask = &call->inputs[INPUT_MASK];
    struct tensor *bias = &call->outputs[0];

    if (mask->dtype == DTYPE_BOOL || !shape_equal(&mask->shape, &bias->shape))
        return lower_rows(call);
    tensor_broadcast_strides(mask, &bias->shape, bias->strides);
    op_view(call, 0, INPUT_MASK, 0);
    return NULL;
}

static void convert_mask_row(const struct op_call *call, int64_t from, int64_t to, int64_t count)
{
    const struct tensor *mask = &call->inputs[INPUT_MASK];
    const struct tensor *bias = &call->outputs[0];
    const uint8_t *flags = tensor_at(mask, from);
    float hidden = ((const struct params *)call->params)->hidden;
    int64_t stride = mask->strides[mask->shape.rank - 1];

    if (mask->dtype == DTYPE_BOOL && bias->dtype == DTYPE_F32 && stride == 1) {
        float *row = tensor_at(bias, to);

#pragma omp simd
        for (int64_t key = 0; key < count; key++)
            row[key] = flags[key] ? 0 : hidden;
        return;
    }
    for (int64_t key = 0; key < count; key++) {
        if (mask->dtype == DTYPE_BOOL)
            real_store(bias, to + key, flags[key * stride] ? 0 : hidden);
        else
            real_store(bias, to + key, real_load(mask, from + key * stride));
    }
}

static status *run_mask(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *mask = &call->inputs[INPUT_MASK];
    int64_t keys = length_of(call, INPUT_KEYS);
    int64_t given = tensor_dim_from_end(mask, 1);

    for (int64_t row = work->begin; row < work->end; row++) {
        int64_t from = strided_offset(mask->shape.dims, mask->strides, mask->shape.rank - 1, row);

        convert_mask_row(call, from, row * keys, given);
        fill(&call->outputs[0], row * keys + given, (row + 1) * keys, -INFINITY);
    }
    return NULL;
}

#define QUERIES_AND_KEYS (OP_INPUT(INPUT_QUERIES) | OP_INPUT(INPUT_KEYS))
#define BIAS_OP(fewest, most, shapes, strided, ...)             \
    (&(const struct op){ .min_inputs = (fewest),                \
                         .max_inputs = (most),                  \
                         .shape_inputs = (shapes),              \
                         .strided_inputs = (strided),           \
                         .narrow_inputs = (shapes),             \
                         .params_bytes = sizeof(struct params), \
                         .parse = parse,                        \
                         __VA_ARGS__ })

OP_ROWS({ DOMAIN_INTERNAL, "AttentionScale", 1, OPSET_MAX,
          BIAS_OP(1, 1, OP_ALL_INPUTS, OP_ALL_INPUTS, .infer = infer_scale, .run = run_scale) },
        { DOMAIN_INTERNAL, "CausalBias", 1, OPSET_MAX,
          BIAS_OP(2, 3, OP_ALL_INPUTS, OP_ALL_INPUTS, .infer = infer_causal, .lower = lower_rows,
                  .run = run_causal) },
        { DOMAIN_INTERNAL, "WindowBias", 1, OPSET_MAX,
          BIAS_OP(3, 3, QUERIES_AND_KEYS, QUERIES_AND_KEYS, .infer = infer_window, .lower = lower_rows,
                  .run = run_window) },
        { DOMAIN_INTERNAL, "PaddingBias", 1, OPSET_MAX,
          BIAS_OP(3, 3, QUERIES_AND_KEYS, QUERIES_AND_KEYS, .infer = infer_padding, .lower = lower_rows,
                  .run = run_padding) },
        { DOMAIN_INTERNAL, "MaskBias", 1, OPSET_MAX,
          BIAS_OP(3, 3, QUERIES_AND_KEYS, OP_ALL_INPUTS, .infer = infer_mask, .lower = lower_mask,
                  .run = run_mask) });
