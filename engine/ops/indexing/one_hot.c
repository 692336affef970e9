/* OneHot fills its output with one value, and then marks each index with the other. */
#include "engine/kernels/map/convert.h"
#include "engine/kernels/map/copy_tile.h"
#include "engine/ops/indexing/index.h"

enum {
    FILL_PHASE,
    MARK_PHASE
};

enum {
    BLOCK_ELEMENTS = 1024
};

static status *parse_one_hot(const struct node *node, void *params)
{
    *(int64_t *)params = node_int(node, "axis", -1);
    return NULL;
}

static status *find_axis(const struct op_call *call, int *out_axis)
{
    return shape_axis(call->inputs[0].shape.rank + 1, *(const int64_t *)call->params, out_axis);
}

static status *infer_one_hot(struct op_call *call)
{
    const struct tensor *values = &call->inputs[2];
    struct shape depth = { .rank = 1 };
    struct shape shape;
    int axis = 0;

    TRY(require_type(call->inputs[0].dtype, TYPES_NUMBER, "the indices"));
    TRY(op_int_scalar(call, 1, "the depth", &depth.dims[0]));
    REQUIRE(depth.dims[0] >= 0, "the depth is %" PRId64, depth.dims[0]);
    REQUIRE(tensor_count(values) == 2, "the values must have two elements, but have shape %s",
            shape_text(&values->shape).text);
    TRY(find_axis(call, &axis));
    TRY(splice_shape(&call->inputs[0].shape, axis, &depth, 1, axis, &shape));
    op_set_output(call, 0, values->dtype, &shape);
    return NULL;
}

static status *lower_one_hot(struct op_call *call)
{
    int64_t elements = tensor_count(&call->outputs[0]);
    int64_t indices = tensor_count(&call->inputs[0]);

    op_add_phase(call, OP_PARALLEL, divide_up(elements, BLOCK_ELEMENTS),
                 (double)(MIN(elements, BLOCK_ELEMENTS) * dtype_size(call->outputs[0].dtype)) * COST_BYTE_NS);
    op_add_phase(call, OP_PARALLEL, divide_up(indices, BLOCK_ELEMENTS),
                 (double)MIN(indices, BLOCK_ELEMENTS) * 3 * COST_SCALAR_NS);
    call->implementation = "scatter";
    return NULL;
}

/* An index out of range marks nothing, as the specification says. */
static void mark_block(const struct op_call *call, struct axis_split split, int64_t first, int64_t count)
{
    const struct tensor *output = &call->outputs[0];
    bool wraps = call->node->opset >= 11 && call->inputs[0].dtype != DTYPE_U64;
    int64_t indices[BLOCK_ELEMENTS];

    convert_elements(indices, DTYPE_I64, tensor_at(&call->inputs[0], first), call->inputs[0].dtype, count);
    for (int64_t at = 0; at < count; at++) {
        int64_t index = indices[at] < 0 && wraps ? indices[at] + split.size : indices[at];
        int64_t position = first + at;

        if (index >= 0 && index < split.size)
            copy_item(tensor_at(output, (position / split.inner * split.size + index) * split.inner +
                                            position % split.inner),
                      tensor_at(&call->inputs[2], 1), dtype_size(output->dtype));
    }
}

static status *run_one_hot(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *output = &call->outputs[0];
    int64_t first = work->begin * BLOCK_ELEMENTS;
    int64_t end =
        MIN(work->end * BLOCK_ELEMENTS, tensor_count(work->phase == FILL_PHASE ? output : &call->inputs[0]));
    int axis = 0;

    if (work->phase == FILL_PHASE) {
        fill_elements(tensor_at(output, first), call->inputs[2].data, dtype_size(output->dtype), end - first);
        return NULL;
    }
    TRY(find_axis(call, &axis));
    for (; first < end; first += BLOCK_ELEMENTS)
        mark_block(call, split_at_axis(&output->shape, axis), first, MIN(end - first, BLOCK_ELEMENTS));
    return NULL;
}

static const struct op op_one_hot = {
    .min_inputs = 3,
    .max_inputs = 3,
    .value_inputs = OP_INPUT(1),
    .string_inputs = OP_INPUT(2),
    .params_bytes = sizeof(int64_t),
    .parse = parse_one_hot,
    .infer = infer_one_hot,
    .lower = lower_one_hot,
    .run = run_one_hot,
};

OP_ROWS({ "", "OneHot", 9, 29, &op_one_hot, "axis" });
