/* The views that keep the elements in their row-major order. */
#include "engine/ops/movement/view.h"

struct reshape_params {
    struct ints axes;
    int64_t axis;
    bool allow_zero;
};

static status *parse_reshape(const struct node *node, void *params)
{
    *(struct reshape_params *)params = (struct reshape_params){
        .axes = node_ints(node, "axes"),
        .axis = node_int(node, "axis", 1),
        .allow_zero = node_int(node, "allowzero", 0) != 0,
    };
    return NULL;
}

static status *infer_identity(struct op_call *call)
{
    op_set_output(call, 0, call->inputs[0].dtype, &call->inputs[0].shape);
    return NULL;
}

static status *infer_reshape(struct op_call *call)
{
    const struct reshape_params *params = call->params;
    const struct tensor *input = &call->inputs[0];
    struct int_list list;
    struct shape shape;

    TRY(op_int_list(call, 1, (struct ints){ 0 }, "the shape", &list));
    TRY(int_list_shape(&list, &shape));
    for (int axis = 0; axis < shape.rank && !params->allow_zero; axis++) {
        if (shape.dims[axis] != 0)
            continue;
        REQUIRE(axis < input->shape.rank, "the 0 at axis %d copies a dimension that shape %s lacks", axis,
                shape_text(&input->shape).text);
        shape.dims[axis] = input->shape.dims[axis];
    }
    TRY(shape_resolve(&shape, tensor_count(input)));
    op_set_output(call, 0, input->dtype, &shape);
    return NULL;
}

static status *infer_flatten(struct op_call *call)
{
    const struct reshape_params *params = call->params;
    const struct shape *shape = &call->inputs[0].shape;
    int axis = shape->rank;

    if (params->axis != shape->rank)
        TRY(shape_axis(shape->rank, params->axis, &axis));
    op_set_output(call, 0, call->inputs[0].dtype,
                  &SHAPE(shape_product(shape, 0, axis), shape_product(shape, axis, shape->rank)));
    return NULL;
}

static status *infer_squeeze(struct op_call *call)
{
    const struct reshape_params *params = call->params;
    const struct shape *from = &call->inputs[0].shape;
    struct shape shape = { 0 };
    struct int_list axes;
    uint32_t named = 0;

    TRY(op_int_list(call, 1, params->axes, "axes", &axes));
    TRY(int_list_axes(&axes, from->rank, &named));
    for (int axis = 0; axis < from->rank; axis++) {
        if (named ? named >> axis & 1 : from->dims[axis] == 1)
            REQUIRE(from->dims[axis] == 1, "axis %d of shape %s is not 1", axis, shape_text(from).text);
        else
            shape.dims[shape.rank++] = from->dims[axis];
    }
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    return NULL;
}

static status *infer_unsqueeze(struct op_call *call)
{
    const struct reshape_params *params = call->params;
    const struct shape *from = &call->inputs[0].shape;
    struct int_list axes;
    uint32_t named = 0;

    TRY(op_int_list(call, 1, params->axes, "axes", &axes));

    struct shape shape = { .rank = from->rank + axes.count };
    if (shape.rank > SHAPE_MAX_RANK)
        return shape_check(&shape);
    TRY(int_list_axes(&axes, shape.rank, &named));
    for (int axis = 0, next = 0; axis < shape.rank; axis++)
        shape.dims[axis] = named >> axis & 1 ? 1 : from->dims[next++];
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    return NULL;
}

/* Works from the last axis. Each of the output's must lie within a run of the input's axes that one stride
 * can cross. */
static bool find_strides(const struct tensor *input, struct tensor *output)
{
    int next = input->shape.rank - 1;
    int64_t left = 1; /* Of the current run. */
    int64_t stride = 1;

    for (int axis = output->shape.rank - 1; axis >= 0; axis--) {
        int64_t size = output->shape.dims[axis];

        for (; left % size != 0; next--) {
            if (input->shape.dims[next] == 1)
                continue;
            if (left == 1)
                stride = input->strides[next];
            else if (input->strides[next] != stride * left)
                return false;
            left *= input->shape.dims[next];
        }
        output->strides[axis] = stride;
        stride *= size;
        left /= size;
    }
    return true;
}

static status *lower_reshape(struct op_call *call)
{
    if (!tensor_is_dense(&call->inputs[0]) && !find_strides(&call->inputs[0], &call->outputs[0])) {
        TRY(op_require_dense(call, 0));
        tensor_set_dense(&call->outputs[0]);
    }
    op_view(call, 0, 0, 0);
    return NULL;
}

#define RESHAPING(least, most, infer_function)                                                     \
    (&(const struct op){ VIEW_MEMBERS(least, most), .params_bytes = sizeof(struct reshape_params), \
                         .parse = parse_reshape, .infer = (infer_function), .lower = lower_reshape })

OP_ROWS({ "", "Identity", 1, 29, RESHAPING(1, 1, infer_identity) },
        { "", "Reshape", 5, 29, RESHAPING(2, 2, infer_reshape), "allowzero" },
        { "", "Flatten", 1, 29, RESHAPING(1, 1, infer_flatten), "axis" },
        { "", "Squeeze", 1, 12, RESHAPING(1, 1, infer_squeeze), "axes" },
        { "", "Squeeze", 13, 29, RESHAPING(1, 2, infer_squeeze), "axes" },
        { "", "Unsqueeze", 1, 12, RESHAPING(1, 1, infer_unsqueeze), "axes" },
        { "", "Unsqueeze", 13, 29, RESHAPING(2, 2, infer_unsqueeze) });
