/* Fuses a depthwise convolution with the one that feeds it and the pointwise one behind it, as in
 * MobileNet's blocks. */
#include "engine/ops/conv/fused.h"
#include "engine/passes/conv_match.h"
#include "engine/passes/passes.h"

static bool fits_stage(const struct node *conv, enum bottleneck_stage stage)
{
    const struct conv_layer *layer = conv->params;
    const struct shape *shape = &node_constant(conv, CONV_WEIGHTS)->view.shape;

    if (shape->rank != 4 || !ints_are_all(layer->attributes.dilations, 1))
        return false;
    if (stage == BOTTLENECK_DEPTHWISE)
        return layer->groups > 1 && layer->groups == shape->dims[0] && shape->dims[1] == 1;
    if (stage == BOTTLENECK_EXPAND)
        return layer->groups == 1;
    return layer->groups == 1 && shape->dims[2] * shape->dims[3] == 1 &&
           ints_are_all(layer->attributes.strides, 1) && ints_are_all(layer->attributes.pads, 0);
}

static bool match_stage(const struct node *node, enum bottleneck_stage stage, struct bottleneck *bottleneck)
{
    if (node_is(node, "FusedConv")) {
        bottleneck->endings[stage] = *(const struct conv_ending *)node->params;
        node = node->parts[0];
    }
    bottleneck->convs[stage] = node;
    return node_is(node, "Conv") && conv_is_plain(node) && fits_stage(node, stage) &&
           (stage == BOTTLENECK_PROJECT || !bottleneck->endings[stage].has_residual);
}

status *pass_fuse_bottleneck(struct graph *graph, const struct op_env *env)
{
    GRAPH_FOR_EACH_NODE(node, graph) {
        struct node *parts[] = { sole_producer(sole_producer(node, CONV_X), CONV_X),
                                 sole_producer(node, CONV_X), node };
        struct bottleneck bottleneck = { 0 };
        struct node *fused = NULL;
        bool matches = true;

        for (enum bottleneck_stage stage = 0; matches && stage < BOTTLENECK_STAGES; stage++)
            matches = match_stage(parts[stage], stage, &bottleneck);
        if (!matches)
            continue;
        bool has_residual = bottleneck.endings[BOTTLENECK_PROJECT].has_residual;
        struct value *inputs[] = { parts[0]->inputs[CONV_X], node_input(node, 1) };
        TRY(graph_fuse(graph, "Bottleneck", parts, BOTTLENECK_STAGES, inputs, has_residual ? 2 : 1, &fused));
        *(struct bottleneck *)fused->params = bottleneck;
    }
    return NULL;
}
