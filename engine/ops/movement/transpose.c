/* Transpose and Expand, the views that reorder and repeat. */
#include "engine/ops/movement/view.h"

static status *parse_transpose(const struct node *node, void *params)
{
    struct ints *permutation = params;

    *permutation = node_ints(node, "perm");
    return NULL;
}

static status *find_permutation(const struct op_call *call, struct int_list *out_axes)
{
    int rank = call->inputs[0].shape.rank;
    uint32_t named = 0;

    TRY(op_int_list(call, 1, *(const struct ints *)call->params, "perm", out_axes));
    if (!out_axes->given) {
        for (; out_axes->count < rank; out_axes->count++)
            out_axes->items[out_axes->count] = rank - 1 - out_axes->count;
    }
    REQUIRE(out_axes->count == rank, "perm has %d axes, but the input has %d", out_axes->count, rank);
    return int_list_axes(out_axes, rank, &named);
}

static status *infer_transpose(struct op_call *call)
{
    const struct tensor *input = &call->inputs[0];
    struct shape shape = { .rank = input->shape.rank };
    struct int_list axes;

    TRY(find_permutation(call, &axes));
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = input->shape.dims[axes.items[axis]];
    op_set_output(call, 0, input->dtype, &shape);
    return NULL;
}

static status *lower_transpose(struct op_call *call)
{
    struct int_list axes;

    TRY(find_permutation(call, &axes));
    for (int axis = 0; axis < axes.count; axis++)
        call->outputs[0].strides[axis] = call->inputs[0].strides[axes.items[axis]];
    op_view(call, 0, 0, 0);
    return NULL;
}

static status *infer_expand(struct op_call *call)
{
    struct int_list list;
    struct shape shape;

    TRY(op_int_list(call, 1, (struct ints){ 0 }, "the shape", &list));
    TRY(int_list_shape(&list, &shape));
    TRY(shape_broadcast(&call->inputs[0].shape, &shape, &shape));
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    return NULL;
}

static status *lower_expand(struct op_call *call)
{
    tensor_broadcast_strides(&call->inputs[0], &call->outputs[0].shape, call->outputs[0].strides);
    op_view(call, 0, 0, 0);
    return NULL;
}

static const struct op op_transpose = {
    VIEW_MEMBERS(1, 1),       .params_bytes = sizeof(struct ints),
    .parse = parse_transpose, .infer = infer_transpose,
    .lower = lower_transpose,
};

static const struct op op_expand = { VIEW_MEMBERS(2, 2), .infer = infer_expand, .lower = lower_expand };

OP_ROWS({ "", "Transpose", 1, 29, &op_transpose, "perm" }, { "", "Expand", 8, 29, &op_expand });
