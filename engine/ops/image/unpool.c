/* MaxUnpool: puts each value where MaxPool found it, among zeroes. */
#include "engine/ops/arguments.h"
#include "engine/ops/window.h"

#include <inttypes.h>
#include <string.h>

enum phase {
    PHASE_CLEAR,
    PHASE_SCATTER,
};

static status *parse_unpool(const struct node *node, void *params)
{
    struct window_attributes *attributes = params;

    TRY(window_parse(node, true, attributes));
    REQUIRE(attributes->kernel.count > 0, "kernel_shape is required");
    return NULL;
}

static status *infer_unpool(struct op_call *call)
{
    const struct window_attributes *attributes = call->params;
    const struct tensor *input = &call->inputs[0];
    struct window window;
    struct int_list wanted;

    TRY(require_type(input->dtype, TYPES_FLOAT, "the input"));
    TRY(require_type(call->inputs[1].dtype, TYPE_BIT(DTYPE_I64), "the indices"));
    REQUIRE(shape_equal(&input->shape, &call->inputs[1].shape), "the indices are %s, but the input is %s",
            shape_text(&call->inputs[1].shape).text, shape_text(&input->shape).text);
    TRY(window_resolve(attributes, &input->shape, attributes->kernel, &window));

    struct shape shape = window_output_shape(&window, input->shape.dims[1]);
    TRY(op_int_list(call, 2, (struct ints){ 0 }, "output_shape", &wanted));
    if (wanted.given)
        TRY(int_list_shape(&wanted, &shape));
    REQUIRE(shape.rank == input->shape.rank, "output_shape is %s, expected %d axes", shape_text(&shape).text,
            input->shape.rank);
    op_set_output(call, 0, input->dtype, &shape);
    return NULL;
}

static status *lower_unpool(struct op_call *call)
{
    op_add_phase(call, OP_PARALLEL, tensor_count(&call->outputs[0]), 4 * COST_BYTE_NS);
    op_add_phase(call, OP_SERIAL, tensor_count(&call->inputs[0]), 4 * COST_SCALAR_NS);
    return NULL;
}

static status *run_unpool(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *output = &call->outputs[0];
    size_t bytes = tensor_element_bytes(output);
    int64_t places = tensor_count(output);

    if (work->phase == PHASE_CLEAR) {
        memset(tensor_at(output, work->begin), 0, (size_t)(work->end - work->begin) * bytes);
        return NULL;
    }
    for (int64_t item = work->begin; item < work->end; item++) {
        int64_t index = READ_ONCE(((const int64_t *)call->inputs[1].data)[item]);

        REQUIRE(index >= 0 && index < places, "index %" PRId64 " is outside an output of %s", index,
                shape_text(&output->shape).text);
        memcpy(tensor_at(output, index), tensor_at(&call->inputs[0], item), bytes);
    }
    return NULL;
}

static const struct op op_max_unpool = {
    .min_inputs = 2,
    .max_inputs = 3,
    .value_inputs = OP_INPUT(2),
    .params_bytes = sizeof(struct window_attributes),
    .parse = parse_unpool,
    .infer = infer_unpool,
    .lower = lower_unpool,
    .run = run_unpool,
};

OP_ROWS({ "", "MaxUnpool", 9, 29, &op_max_unpool, "kernel_shape pads strides" });
