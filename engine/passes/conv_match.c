#include "engine/passes/conv_match.h"

bool conv_is_constant(const struct node *node)
{
    for (size_t index = CONV_WEIGHTS; index < node->input_count; index++)
        if (node->inputs[index] && !node->inputs[index]->constant)
            return false;
    return true;
}

bool conv_is_plain(const struct node *node)
{
    if (!(node_is(node, "Conv") || node_is(node, "ConvTranspose")) || !conv_is_constant(node))
        return false;
    const struct view *weights = &node_constant(node, CONV_WEIGHTS)->view;
    const struct constant *bias = node_constant(node, CONV_BIAS);

    return weights->dtype == DTYPE_F32 && weights->shape.rank >= 3 &&
           weights->shape.rank <= 2 + WINDOW_AXES && shape_count(&weights->shape) > 0 &&
           (!bias || bias->view.dtype == DTYPE_F32);
}

status *conv_set_constant(struct node *conv, enum conv_input index, struct constant *constant)
{
    struct builder builder = builder_at(conv);
    struct value *value = build_constant(&builder, constant);

    TRY(builder_finish(&builder));
    return node_set_input(conv, index, value);
}

status *conv_absorb(struct node *conv, struct node *node)
{
    TRY(node_absorb(conv, node));
    graph_replace_uses(node->graph, node->outputs[0], conv->outputs[0]);
    graph_remove_node(node);
    return NULL;
}
