/* Crop, which views one rectangle of an image, and UnfoldTensor, which views every window along an axis. */
#include "engine/ops/movement/view.h"

#include <inttypes.h>

/* "border" is left, top, right and bottom. "scale" is a height and a width, and overrides the last two. */
static status *infer_crop(struct op_call *call)
{
    struct ints border = node_ints(call->node, "border");
    struct ints sizes = node_ints(call->node, "scale");
    struct shape shape = call->inputs[0].shape;

    REQUIRE(border.count == 4, "border has %zu items; expected 4", border.count);
    REQUIRE(sizes.count == 0 || sizes.count == 2, "scale has %zu items; expected 2", sizes.count);
    REQUIRE(shape.rank == 4, "the input has rank %d; expected 4", shape.rank);
    for (int axis = 0; axis < 2; axis++) {
        int64_t *size = &shape.dims[2 + axis];
        int64_t before = border.items[1 - axis];
        int64_t after = border.items[3 - axis];

        REQUIRE(before >= 0 && after >= 0 && after <= *size - before &&
                    (sizes.count == 0 || (sizes.items[axis] >= 0 && sizes.items[axis] <= *size - before)),
                "the crop does not lie within shape %s", shape_text(&call->inputs[0].shape).text);
        *size = sizes.count ? sizes.items[axis] : *size - before - after;
    }
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    return NULL;
}

static status *lower_crop(struct op_call *call)
{
    const int64_t *border = node_ints(call->node, "border").items;

    op_view_alike(call, 0, border[1] * call->inputs[0].strides[2] + border[0] * call->inputs[0].strides[3]);
    return NULL;
}

struct unfold_params {
    int64_t axis;
    int64_t size;
    int64_t step;
};

static status *parse_unfold(const struct node *node, void *storage)
{
    struct unfold_params *params = storage;

    *params = (struct unfold_params){ node_int(node, "dim", -1), node_int(node, "size", 0),
                                      node_int(node, "step", 1) };
    REQUIRE(params->size > 0 && params->step > 0, "size and step must be positive");
    return NULL;
}

static status *infer_unfold(struct op_call *call)
{
    const struct unfold_params *params = call->params;
    struct shape shape = call->inputs[0].shape;
    int axis = 0;

    TRY(shape_axis(shape.rank, params->axis, &axis));
    REQUIRE(params->size <= shape.dims[axis], "size is %" PRId64 ", but axis %d of shape %s is shorter",
            params->size, axis, shape_text(&shape).text);
    if (shape.rank == SHAPE_MAX_RANK)
        return TOO_LARGE("the result would have more than %d axes", SHAPE_MAX_RANK);
    shape.dims[axis] = (shape.dims[axis] - params->size) / params->step + 1;
    shape.dims[shape.rank++] = params->size;
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    return NULL;
}

static status *lower_unfold(struct op_call *call)
{
    const struct unfold_params *params = call->params;
    const struct tensor *x = &call->inputs[0];
    struct tensor *windows = &call->outputs[0];
    int axis = 0;

    TRY(shape_axis(x->shape.rank, params->axis, &axis));
    for (int other = 0; other < x->shape.rank; other++)
        windows->strides[other] = x->strides[other];
    windows->strides[axis] *= MIN(params->step, x->shape.dims[axis]);
    windows->strides[x->shape.rank] = x->strides[axis];
    op_view(call, 0, 0, 0);
    return NULL;
}

static const struct op op_crop = { VIEW_MEMBERS(1, 1), .infer = infer_crop, .lower = lower_crop };

static const struct op op_unfold = {
    VIEW_MEMBERS(1, 1),    .params_bytes = sizeof(struct unfold_params),
    .parse = parse_unfold, .infer = infer_unfold,
    .lower = lower_unfold,
};

OP_ROWS({ "", "Crop", 1, 29, &op_crop, "border scale" },
        { DOMAIN_MICROSOFT, "UnfoldTensor", 1, 1, &op_unfold, "dim size step" },
        { DOMAIN_INTERNAL, "Unfold", 1, OPSET_MAX, &op_unfold });
