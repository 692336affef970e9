/* Tile, as a copy from a view in which each axis has one of stride zero before it. */
#include "engine/ops/movement/copy.h"
#include "engine/ops/movement/view.h"

#include <inttypes.h>

static status *infer_tile(struct op_call *call)
{
    struct shape shape = call->inputs[0].shape;
    struct int_list repeats;

    TRY(op_int_list(call, 1, (struct ints){ 0 }, "repeats", &repeats));
    REQUIRE(repeats.count == shape.rank, "repeats has %d items, but the input has %d axes", repeats.count,
            shape.rank);
    for (int axis = 0; axis < shape.rank; axis++) {
        REQUIRE(repeats.items[axis] >= 0, "axis %d cannot be repeated %" PRId64 " times", axis,
                repeats.items[axis]);
        if (!checked_mul(shape.dims[axis], repeats.items[axis], &shape.dims[axis]))
            return TOO_LARGE("%" PRId64 " repeats of axis %d are beyond the largest tensor",
                             repeats.items[axis], axis);
    }
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    return NULL;
}

static bool only_broadcasts(const struct shape *from, const struct shape *to)
{
    for (int axis = 0; axis < from->rank; axis++) {
        if (from->dims[axis] != 1 && from->dims[axis] != to->dims[axis])
            return false;
    }
    return true;
}

/* Merges it with the one before if it can, since there could be twice as many as a tensor may have. */
static status *append_axis(struct tensor *view, int64_t size, int64_t stride)
{
    int last = view->shape.rank - 1;

    if (size == 1)
        return NULL;
    if (last < 0 || view->strides[last] != size * stride) {
        if (++last == SHAPE_MAX_RANK)
            return TOO_LARGE("it repeats more than %d axes", SHAPE_MAX_RANK / 2);
        view->shape.dims[view->shape.rank++] = 1;
    }
    view->shape.dims[last] *= size;
    view->strides[last] = stride;
    return NULL;
}

static status *lower_tile(struct op_call *call)
{
    const struct tensor *input = &call->inputs[0];
    struct tensor *output = &call->outputs[0];
    struct tensor from = { input->dtype, input->is_bf16 };

    if (only_broadcasts(&input->shape, &output->shape)) {
        tensor_broadcast_strides(input, &output->shape, output->strides);
        op_view(call, 0, 0, 0);
        return NULL;
    }
    TRY(op_require_dense(call, 0));
    for (int axis = 0; axis < input->shape.rank; axis++) {
        TRY(append_axis(&from, output->shape.dims[axis] / input->shape.dims[axis], 0));
        TRY(append_axis(&from, input->shape.dims[axis], input->strides[axis]));
    }
    output->is_bf16 = input->is_bf16;

    struct tensor to = from;
    tensor_set_dense(&to);
    return op_lower_as_copy(call, &to, &from);
}

static const struct op op_tile = {
    VIEW_MEMBERS(2, 2),
    .infer = infer_tile,
    .lower = lower_tile,
    .run = op_run_as_copy,
};

OP_ROWS({ "", "Tile", 6, 29, &op_tile });
