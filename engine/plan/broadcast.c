/* Exporters expand a mask to [batch, 1, length, length] and only then cast and scale it. Element-wise work
 * on such a tensor is done once for each distinct element, and its result is a broadcast again. */
#include "engine/ops/elementwise/chain.h"
#include "engine/plan/planner.h"

static status *view_slot(struct planner *planner, const struct tensor *tensor, struct slot **slot)
{
    struct slot view = { *tensor, (*slot)->at };

    TRY_ALLOC(*slot = arena_copy(&planner->scratch, &view, sizeof view));
    return NULL;
}

static bool narrow(struct tensor *tensor)
{
    bool repeats = false;

    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        if (tensor->shape.dims[axis] > 1 && tensor->strides[axis] == 0) {
            tensor->shape.dims[axis] = 1;
            repeats = true;
        }
    }
    return repeats;
}

status *planner_narrow_inputs(struct planner *planner, const struct node *node, struct slot **inputs,
                              struct shape *out_shape, bool *out_narrowed)
{
    *out_shape = (struct shape){ 0 };
    if (!node_maps_elements(node))
        return NULL;
    /* The operator reports shapes that do not fit. */
    for (size_t index = 0; index < node->input_count; index++) {
        if (inputs[index] &&
            !status_consume(shape_broadcast(out_shape, &inputs[index]->tensor.shape, out_shape)))
            return NULL;
    }
    if (!status_consume(shape_check(out_shape)) || shape_count(out_shape) == 0)
        return NULL;
    for (size_t index = 0; index < node->input_count; index++) {
        struct tensor tensor = inputs[index] ? inputs[index]->tensor : (struct tensor){ 0 };

        if (!narrow(&tensor))
            continue;
        TRY(view_slot(planner, &tensor, &inputs[index]));
        *out_narrowed = true;
    }
    return NULL;
}

status *planner_broadcast(struct planner *planner, const struct shape *shape, struct slot **slot)
{
    struct tensor tensor = (*slot)->tensor;

    if (shape_equal(&tensor.shape, shape))
        return NULL;
    tensor_broadcast_strides(&(*slot)->tensor, shape, tensor.strides);
    tensor.shape = *shape;
    return view_slot(planner, &tensor, slot);
}
