/* Exporters spell x.view(x.size(0), x.size(1), 12, 32) as Shape, Gather, Unsqueeze and Concat. These are most
 * of a transformer's nodes, and each plan would compute them again. A 0 in Reshape's target copies the
 * input's dimension on that axis, so the target can be the constant [0, 0, 12, 32]. */
#include "engine/ir/builder.h"
#include "engine/passes/passes.h"

static bool is_index_list(const struct constant *constant)
{
    return constant && constant->view.dtype == DTYPE_I64 && constant->view.shape.rank == 1;
}

/* Whether `item` is the list of one dimension: that of `tensor` on this axis. */
static bool is_dimension(const struct value *item, const struct value *tensor, int axis)
{
    const struct node *unsqueeze = value_producer(item, "Unsqueeze");
    const struct node *gather = value_producer(unsqueeze ? node_input(unsqueeze, 0) : item, "Gather");
    const struct node *shape = value_producer(node_input(gather, 0), "Shape");
    struct ints axes;
    double index;

    if (unsqueeze &&
        !(node_constant_ints(unsqueeze, "axes", 1, &axes) && axes.count == 1 && axes.items[0] == 0))
        return false;
    if (!shape || shape->inputs[0] != tensor || shape->attribute_count > 0 ||
        node_int(gather, "axis", 0) != 0)
        return false;
    const struct constant *indices = node_constant(gather, 1);

    return value_scalar(gather->inputs[1], &index) && index == axis &&
           dtype_is_integer(indices->view.dtype) && indices->view.shape.rank == (unsqueeze ? 0 : 1);
}

static bool match(const struct node *reshape, struct shape *out_target)
{
    const struct node *concat = value_producer(node_input(reshape, 1), "Concat");

    if (!concat || node_int(reshape, "allowzero", 0) != 0 || node_int(concat, "axis", 1) != 0)
        return false;
    *out_target = (struct shape){ 0 };
    for (size_t input = 0; input < concat->input_count; input++) {
        const struct constant *constant = node_constant(concat, input);
        bool copies = is_dimension(concat->inputs[input], reshape->inputs[0], out_target->rank);

        if (!copies && !is_index_list(constant))
            return false;
        int64_t count = copies ? 1 : constant->view.shape.dims[0];

        if (count > SHAPE_MAX_RANK - out_target->rank)
            return false;
        for (int64_t index = 0; index < count; index++)
            out_target->dims[out_target->rank++] =
                copies ? 0 : ((const int64_t *)constant_data(constant))[index];
    }
    return true;
}

static status *set_target(struct node *reshape, const struct shape *target)
{
    struct builder builder = builder_at(reshape);
    struct value *constant = build_ints(&builder, (struct ints){ target->dims, (size_t)target->rank });

    TRY(builder_finish(&builder));
    return node_set_input(reshape, 1, constant);
}

status *pass_fold_reshape_targets(struct graph *graph, const struct op_env *env)
{
    GRAPH_FOR_EACH_NODE(node, graph) {
        struct shape target;

        if (node_is(node, "Reshape") && match(node, &target))
            TRY(set_target(node, &target));
    }
    return NULL;
}
