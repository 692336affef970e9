#include "engine/kernels/copy/copy.h"
#include "engine/ops/arguments.h"

/* Up to this size, as in shape arithmetic, working out the copies anew is cheaper than keeping them. */
enum {
    SMALL_ELEMENTS = 256
};

struct piece {
    int64_t first_unit;
    int64_t offset; /* In the output. */
    struct copy copy;
};

static int concat_axis(const struct op_call *call)
{
    int64_t axis = *(const int64_t *)call->params;

    return (int)(axis < 0 ? axis + call->outputs[0].shape.rank : axis);
}

static status *parse_concat(const struct node *node, void *params)
{
    REQUIRE(node_attribute(node, "axis"), "the attribute \"axis\" is missing");
    return parse_axis(node, params);
}

static status *infer_concat(struct op_call *call)
{
    const struct tensor *first = &call->inputs[0];
    struct shape shape = first->shape;
    int64_t total = 0;
    int axis = 0;

    TRY(shape_axis(shape.rank, *(const int64_t *)call->params, &axis));
    for (size_t index = 0; index < call->input_count; index++) {
        const struct tensor *input = op_input(call, index);

        REQUIRE(input, "input %zu is missing", index);
        TRY(require_same_type(first->dtype, input->dtype));
        shape.dims[axis] = input->shape.dims[axis];
        REQUIRE(shape_equal(&shape, &input->shape), "shapes %s and %s differ beside axis %d",
                shape_text(&first->shape).text, shape_text(&input->shape).text, axis);
        total += shape.dims[axis];
    }
    shape.dims[axis] = total;
    op_set_output(call, 0, first->dtype, &shape);
    return NULL;
}

/* Also true of a slice of a channels-last tensor. */
static bool has_channels_innermost(const struct tensor *tensor)
{
    return tensor->shape.rank >= 3 && tensor->shape.dims[1] > 1 && tensor->strides[1] == 1 &&
           shape_product(&tensor->shape, 2, tensor->shape.rank) > 1;
}

/* The layout and precision that most of the elements already have. */
static void choose_layout(struct op_call *call)
{
    struct tensor *output = &call->outputs[0];
    int64_t channels_last = 0;
    int64_t bf16_count = 0;

    for (size_t index = 0; index < call->input_count; index++) {
        const struct tensor *input = &call->inputs[index];

        channels_last += has_channels_innermost(input) ? tensor_count(input) : 0;
        bf16_count += input->is_bf16 ? tensor_count(input) : 0;
    }
    if (2 * channels_last >= tensor_count(output))
        tensor_set_channels_last(output);
    output->is_bf16 = bf16_count == tensor_count(output);
}

static status *lower_concat(struct op_call *call)
{
    struct piece *pieces = NULL;
    int axis = concat_axis(call);
    int64_t units = 0;
    int64_t offset = 0;
    double total_ns = 0;

    choose_layout(call);
    call->implementation = "copy";
    if (tensor_count(&call->outputs[0]) <= SMALL_ELEMENTS)
        return NULL;
    TRY_ALLOC(pieces = op_new_state(call, call->input_count * sizeof *pieces));
    for (size_t index = 0; index < call->input_count; index++) {
        struct piece *piece = &pieces[index];
        struct tensor part = call->outputs[0];

        part.shape = call->inputs[index].shape;
        copy_init(&piece->copy, &part, &call->inputs[index]);
        piece->first_unit = units;
        piece->offset = offset;
        units += piece->copy.units;
        offset += part.shape.dims[axis] * part.strides[axis];
        total_ns += (double)piece->copy.units * piece->copy.unit_ns;
    }
    op_add_phase(call, OP_PARALLEL, units, total_ns / (double)units);
    return NULL;
}

static void concat_small(const struct op_call *call)
{
    struct tensor part = call->outputs[0];
    int axis = concat_axis(call);

    for (size_t index = 0; index < call->input_count; index++) {
        part.shape = call->inputs[index].shape;
        tensor_copy(&part, &call->inputs[index]);
        part.data = tensor_at(&part, part.shape.dims[axis] * part.strides[axis]);
    }
}

static status *run_concat(const struct op_call *call, const struct op_work *work)
{
    const struct piece *pieces = call->state;

    if (!pieces) {
        concat_small(call);
        return NULL;
    }
    for (size_t index = 0; index < call->input_count && pieces[index].first_unit < work->end; index++) {
        const struct piece *piece = &pieces[index];

        copy_run(&piece->copy, tensor_at(&call->outputs[0], piece->offset), call->inputs[index].data,
                 MAX(work->begin - piece->first_unit, 0),
                 MIN(work->end - piece->first_unit, piece->copy.units));
    }
    return NULL;
}

static const struct op op_concat = {
    .min_inputs = 1,
    .max_inputs = OP_ANY_COUNT,
    .strided_inputs = OP_ALL_INPUTS,
    .bf16_inputs = OP_ALL_INPUTS,
    .small_inputs = OP_ALL_INPUTS,
    .string_inputs = OP_ALL_INPUTS,
    .params_bytes = sizeof(int64_t),
    .parse = parse_concat,
    .infer = infer_concat,
    .lower = lower_concat,
    .run = run_concat,
};

OP_ROWS({ "", "Concat", 4, 29, &op_concat, "axis" });
