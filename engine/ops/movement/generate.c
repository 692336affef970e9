/* Tensors made from shapes and a few numbers. */
#include "engine/kernels/map/convert.h"
#include "engine/kernels/map/copy_tile.h"
#include "engine/ops/arguments.h"

#include <math.h>

enum {
    BLOCK_ELEMENTS = 1024
};

struct shape_params {
    int64_t start;
    int64_t end;
};

static status *parse_shape(const struct node *node, void *params)
{
    *(struct shape_params *)params =
        (struct shape_params){ node_int(node, "start", 0), node_int(node, "end", SHAPE_MAX_RANK) };
    return NULL;
}

static int64_t clamp_axis(int64_t axis, int rank)
{
    return CLAMP(axis < 0 ? axis + rank : axis, 0, rank);
}

static status *infer_shape(struct op_call *call)
{
    const struct shape_params *params = call->params;
    int rank = call->inputs[0].shape.rank;
    int64_t count = clamp_axis(params->end, rank) - clamp_axis(params->start, rank);

    op_set_output(call, 0, DTYPE_I64, &SHAPE(MAX(count, 0)));
    return NULL;
}

static status *run_shape(const struct op_call *call, const struct op_work *work)
{
    const struct shape_params *params = call->params;
    const struct shape *shape = &call->inputs[0].shape;
    const int64_t *dims = shape->dims + clamp_axis(params->start, shape->rank);
    int64_t *out = call->outputs[0].data;

    for (int64_t index = 0; index < call->outputs[0].shape.dims[0]; index++)
        out[index] = dims[index];
    return NULL;
}

static status *infer_size(struct op_call *call)
{
    op_set_output(call, 0, DTYPE_I64, &(struct shape){ 0 });
    return NULL;
}

static status *run_size(const struct op_call *call, const struct op_work *work)
{
    *(int64_t *)call->outputs[0].data = tensor_count(&call->inputs[0]);
    return NULL;
}

static status *lower_in_blocks(struct op_call *call)
{
    const struct tensor *output = &call->outputs[0];
    int64_t count = tensor_count(output);

    op_add_phase(call, OP_PARALLEL, divide_up(count, BLOCK_ELEMENTS),
                 (double)(MIN(count, BLOCK_ELEMENTS) * dtype_size(output->dtype)) * COST_BYTE_NS);
    return NULL;
}

struct fill_params {
    enum dtype dtype;
    uint64_t element;
};

static status *parse_constant_of_shape(const struct node *node, void *params)
{
    const struct constant *value = node_tensor(node, "value");
    struct fill_params *fill = params;

    fill->dtype = value ? value->view.dtype : DTYPE_F32;
    if (!value)
        return NULL;
    REQUIRE(shape_count(&value->view.shape) == 1, "the value must have one element, but has shape %s",
            shape_text(&value->view.shape).text);
    convert_elements(&fill->element, fill->dtype, constant_data(value), fill->dtype, 1);
    return NULL;
}

static status *infer_constant_of_shape(struct op_call *call)
{
    const struct fill_params *params = call->params;
    struct int_list list;
    struct shape shape;

    TRY(op_int_list(call, 0, (struct ints){ 0 }, "the shape", &list));
    TRY(int_list_shape(&list, &shape));
    op_set_output(call, 0, params->dtype, &shape);
    return NULL;
}

static status *run_constant_of_shape(const struct op_call *call, const struct op_work *work)
{
    const struct fill_params *params = call->params;
    const struct tensor *output = &call->outputs[0];
    int64_t first = work->begin * BLOCK_ELEMENTS;
    int64_t end = MIN(work->end * BLOCK_ELEMENTS, tensor_count(output));

    fill_elements(tensor_at(output, first), &params->element, dtype_size(output->dtype), end - first);
    return NULL;
}

/* A double is exact up to far beyond the largest tensor. */
static double count_integers(int64_t start, int64_t limit, int64_t delta)
{
    if (delta > 0 ? limit <= start : limit >= start)
        return 0;

    uint64_t span = delta > 0 ? (uint64_t)limit - (uint64_t)start : (uint64_t)start - (uint64_t)limit;
    uint64_t steps = (span - 1) / (delta > 0 ? (uint64_t)delta : 0 - (uint64_t)delta);
    return (double)steps + 1;
}

static status *infer_range(struct op_call *call)
{
    const struct tensor *inputs = call->inputs;
    enum dtype dtype = inputs[0].dtype;
    double count = 0;

    TRY(require_type(dtype, TYPES_NUMBER, "the start"));
    for (size_t index = 0; index < 3; index++) {
        TRY(require_same_type(dtype, inputs[index].dtype));
        REQUIRE(tensor_count(&inputs[index]) == 1, "start, limit and delta must have one element each");
    }
    REQUIRE(tensor_real(&inputs[2], 0) != 0, "delta is 0");
    if (dtype_is_integer(dtype)) {
        count =
            count_integers(tensor_int(&inputs[0], 0), tensor_int(&inputs[1], 0), tensor_int(&inputs[2], 0));
    } else {
        double span = tensor_real(&inputs[1], 0) - tensor_real(&inputs[0], 0);

        count = ceil((dtype == DTYPE_F32 ? (float)span : span) / tensor_real(&inputs[2], 0));
    }
    REQUIRE(!isnan(count), "start, limit and delta give no length");
    if (count > (double)SHAPE_MAX_ELEMENTS)
        return TOO_LARGE("a range of %g elements is above the limit", count);
    op_set_output(call, 0, dtype, &SHAPE((int64_t)MAX(count, 0)));
    return NULL;
}

static void write_range(const struct op_call *call, int64_t first, int64_t count)
{
    const struct tensor *output = &call->outputs[0];

    if (dtype_is_float(output->dtype)) {
        double start = tensor_real(&call->inputs[0], 0);
        double delta = tensor_real(&call->inputs[2], 0);
        double reals[BLOCK_ELEMENTS];

        for (int64_t index = 0; index < count; index++)
            reals[index] = start + (double)(first + index) * delta;
        convert_elements(tensor_at(output, first), output->dtype, reals, DTYPE_F64, count);
        return;
    }

    uint64_t start = (uint64_t)tensor_int(&call->inputs[0], 0);
    uint64_t delta = (uint64_t)tensor_int(&call->inputs[2], 0);
    uint64_t integers[BLOCK_ELEMENTS];
    for (int64_t index = 0; index < count; index++)
        integers[index] = start + (uint64_t)(first + index) * delta;
    convert_elements(tensor_at(output, first), output->dtype, integers, DTYPE_U64, count);
}

static status *run_range(const struct op_call *call, const struct op_work *work)
{
    int64_t count = tensor_count(&call->outputs[0]);

    for (int64_t first = work->begin * BLOCK_ELEMENTS; first < work->end * BLOCK_ELEMENTS;
         first += BLOCK_ELEMENTS)
        write_range(call, first, MIN(count - first, BLOCK_ELEMENTS));
    return NULL;
}

#define OF_SHAPE                                                                                      \
    .min_inputs = 1, .max_inputs = 1, .shape_inputs = OP_ALL_INPUTS, .strided_inputs = OP_ALL_INPUTS, \
    .bf16_inputs = OP_ALL_INPUTS

static const struct op op_shape = {
    OF_SHAPE,         .params_bytes = sizeof(struct shape_params), .parse = parse_shape, .infer = infer_shape,
    .run = run_shape,
};

static const struct op op_size = { OF_SHAPE, .infer = infer_size, .run = run_size };

static const struct op op_constant_of_shape = {
    .min_inputs = 1,
    .max_inputs = 1,
    .value_inputs = OP_ALL_INPUTS,
    .params_bytes = sizeof(struct fill_params),
    .parse = parse_constant_of_shape,
    .infer = infer_constant_of_shape,
    .lower = lower_in_blocks,
    .run = run_constant_of_shape,
};

static const struct op op_range = {
    .min_inputs = 3,
    .max_inputs = 3,
    .value_inputs = OP_ALL_INPUTS,
    .infer = infer_range,
    .lower = lower_in_blocks,
    .run = run_range,
};

OP_ROWS({ "", "Shape", 1, 29, &op_shape, "end start" }, { "", "Size", 1, 29, &op_size },
        { "", "ConstantOfShape", 9, 29, &op_constant_of_shape, "value" },
        { "", "Range", 11, 29, &op_range, "stash_type" });
