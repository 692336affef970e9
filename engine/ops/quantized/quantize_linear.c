/* QuantizeLinear and DequantizeLinear. Both walk the tensor in the order that it has in memory. */
#include "engine/kernels/quantize/quantize.h"
#include "engine/ops/real.h"

#include <inttypes.h>

enum {
    UNIT_ELEMENTS = 2048
};

struct params {
    int64_t axis;
    int64_t block_size; /* 0 unless blocked. */
    enum dtype output_dtype;
    bool saturates;
};

/* Position p along the axis uses the scale at p / block * step. */
struct walk_axis {
    int64_t size;
    int64_t block;
    int64_t step;
};

struct walk {
    int rank;
    struct walk_axis axes[SHAPE_MAX_RANK + 1];
};

static status *parse(const struct node *node, void *storage)
{
    struct params *params = storage;

    params->axis = node_int(node, "axis", 1);
    params->block_size = node_int(node, "block_size", 0);
    params->saturates = node_int(node, "saturate", 1) != 0;
    REQUIRE(params->block_size >= 0, "block_size is negative");
    params->block_size = MIN(params->block_size, SHAPE_MAX_ELEMENTS);
    return node_widened_dtype(node, "output_dtype", DTYPE_NONE, &params->output_dtype);
}

/* Finds how the scales lie over each axis of the data. */
static status *match_scales(const struct op_call *call, struct walk_axis *out_axes)
{
    const struct params *params = call->params;
    const struct shape *shape = &call->inputs[0].shape;
    struct tensor scale = tensor_dense(DTYPE_F32, &call->inputs[1].shape, NULL);
    int axis = 0;

    for (int each = 0; each < shape->rank; each++)
        out_axes[each] = (struct walk_axis){ shape->dims[each], 1, 0 };
    if (tensor_count(&scale) == 1)
        return NULL;
    TRY(shape_axis(shape->rank, params->axis, &axis));
    if (scale.shape.rank == 1 && params->block_size == 0) {
        out_axes[axis].step = 1;
        return expect_count(&scale, "the scale", shape->dims[axis]);
    }
    TRY(expect_rank(&scale, "the scale", shape->rank, shape->rank));
    out_axes[axis].block = MAX(params->block_size, 1);
    for (int each = 0; each < shape->rank; each++) {
        int64_t size = scale.shape.dims[each];

        REQUIRE(size == 1 || size == divide_up(shape->dims[each], out_axes[each].block),
                "a scale of shape %s does not fit data of shape %s in blocks of %" PRId64,
                shape_text(&scale.shape).text, shape_text(shape).text, out_axes[axis].block);
        out_axes[each].step = size == 1 ? 0 : scale.strides[each];
    }
    return NULL;
}

static status *check_parameters(const struct op_call *call, enum dtype quantized)
{
    struct walk_axis axes[SHAPE_MAX_RANK];

    REQUIRE((dtype_is_integer(quantized) && dtype_size(quantized) <= 2) || quantized == DTYPE_I32 ||
                dtype_is_small(quantized),
            "%s is not a quantised type", dtype_name(quantized));
    TRY(expect_dtype(op_input(call, 1), "the scale", DTYPE_F32));
    TRY(expect_dtype(op_input(call, 2), "the zero point", quantized));
    if (op_input(call, 2) && tensor_count(&call->inputs[2]) != 1)
        TRY(expect_count(op_input(call, 2), "the zero point", tensor_count(&call->inputs[1])));
    return match_scales(call, axes);
}

static status *infer_quantize(struct op_call *call)
{
    const struct params *params = call->params;
    const struct tensor *zero_point = op_input(call, 2);
    enum dtype dtype = params->output_dtype;

    if (dtype == DTYPE_NONE)
        dtype = zero_point ? zero_point->dtype : DTYPE_U8;
    if (call->inputs[0].dtype != DTYPE_I32)
        TRY(expect_dtype(op_input(call, 0), "the input", DTYPE_F32));
    op_set_output(call, 0, dtype, &call->inputs[0].shape);
    return check_parameters(call, dtype);
}

static status *infer_dequantize(struct op_call *call)
{
    op_set_output(call, 0, DTYPE_F32, &call->inputs[0].shape);
    return check_parameters(call, call->inputs[0].dtype);
}

static status *lower(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];
    struct walk_axis axes[SHAPE_MAX_RANK];
    int order[SHAPE_MAX_RANK];
    struct walk *walk;

    TRY(op_require_gapless(call, 0));
    TRY(match_scales(call, axes));
    TRY_ALLOC(walk = op_new_state(call, sizeof *walk));
    tensor_memory_order(x, order);
    tensor_set_order(&call->outputs[0], order);
    walk->axes[walk->rank++] = (struct walk_axis){ 1, 1, 0 };
    for (int place = 0; place < x->shape.rank; place++) {
        struct walk_axis axis = axes[order[place]];
        struct walk_axis *last = &walk->axes[walk->rank - 1];

        if (axis.size > 1 && (axis.step != 0 || last->step != 0))
            walk->axes[walk->rank++] = axis;
        else
            last->size *= axis.size;
    }
    op_add_phase(call, OP_PARALLEL, divide_up(tensor_count(x), UNIT_ELEMENTS),
                 UNIT_ELEMENTS * 5 * COST_BYTE_NS);
    return NULL;
}

/* The parameters of the elements from `position` on, and how many elements they serve. */
static int64_t find_run(const struct op_call *call, int64_t position, struct quantization *how)
{
    const struct walk *walk = call->state;
    const struct walk_axis *inner = &walk->axes[walk->rank - 1];
    const struct tensor *zero_point = op_input(call, 2);
    bool shared_zero_point = zero_point && tensor_count(zero_point) == 1;
    int64_t column = position % inner->size;
    int64_t offset = 0;

    for (int place = walk->rank - 1; place >= 0; place--) {
        const struct walk_axis *axis = &walk->axes[place];

        offset += position % axis->size / axis->block * axis->step;
        position /= axis->size;
    }
    how->scales = tensor_at(&call->inputs[1], offset);
    how->zero_points = zero_point ? tensor_at(zero_point, shared_zero_point ? 0 : offset) : NULL;
    how->per_element = inner->step == 1 && inner->block == 1 && !shared_zero_point;
    if (inner->step == 0 || how->per_element)
        return inner->size - column;
    return MIN(inner->block - column % inner->block, inner->size - column);
}

static void quantize_part(const struct op_call *call, int64_t position, int64_t count,
                          const struct quantization *how)
{
    const void *from = tensor_at(&call->inputs[0], position);
    float widened[UNIT_ELEMENTS];

    if (call->inputs[0].dtype == DTYPE_I32) {
        for (int64_t index = 0; index < count; index++)
            widened[index] = (float)((const int32_t *)from)[index];
        from = widened;
    }
    if (dtype_is_small(how->dtype))
        quantize_small(from, tensor_at(&call->outputs[0], position), count, how,
                       ((const struct params *)call->params)->saturates);
    else
        SIMD_PICK(quantize_run)(from, tensor_at(&call->outputs[0], position), count, how);
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *x = &call->inputs[0];
    const struct tensor *y = &call->outputs[0];
    bool quantizing = y->dtype != DTYPE_F32;
    struct quantization how = { .dtype = quantizing ? y->dtype : x->dtype };
    int64_t end = MIN(work->end * UNIT_ELEMENTS, tensor_count(x));

    for (int64_t position = work->begin * UNIT_ELEMENTS, count; position < end; position += count) {
        count = find_run(call, position, &how);
        count = MIN(count, MIN(end - position, UNIT_ELEMENTS));
        if (quantizing)
            quantize_part(call, position, count, &how);
        else if (dtype_is_small(how.dtype))
            dequantize_small(tensor_at(x, position), tensor_at(y, position), count, &how);
        else
            SIMD_PICK(dequantize_run)(tensor_at(x, position), tensor_at(y, position), count, &how);
    }
    return NULL;
}

#define LINEAR_OP(infer_function)                                                                       \
    {                                                                                                   \
        .min_inputs = 2, .max_inputs = 3, .strided_inputs = OP_INPUT(0), .small_inputs = OP_ALL_INPUTS, \
        .params_bytes = sizeof(struct params), .parse = parse, .infer = infer_function, .lower = lower, \
        .run = run,                                                                                     \
    }

static const struct op op_quantize = LINEAR_OP(infer_quantize);
static const struct op op_dequantize = LINEAR_OP(infer_dequantize);

OP_ROWS({ "", "QuantizeLinear", 10, 29, &op_quantize,
          "axis block_size output_dtype precision=0 precision=1 saturate" },
        { "", "DequantizeLinear", 10, 29, &op_dequantize, "axis block_size output_dtype" });
