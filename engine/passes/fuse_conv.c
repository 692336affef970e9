/* Fuses a convolution with the addition and the activation behind it, either of which may be missing. */
#include "engine/ops/conv/fused.h"
#include "engine/passes/activation.h"
#include "engine/passes/conv_match.h"
#include "engine/passes/passes.h"

struct match {
    struct node *parts[3];
    size_t part_count;
    struct value *residual;
    struct conv_ending ending;
};

/* `node` is the convolution or the addition. */
static bool match_sum(struct node *node, struct match *match)
{
    if (conv_is_plain(node)) {
        match->parts[match->part_count++] = node;
        return true;
    }
    for (size_t side = 0; node_is(node, "Add") && side < 2; side++) {
        if (!conv_is_plain(sole_producer(node, side)))
            continue;
        match->parts[match->part_count++] = sole_producer(node, side);
        match->parts[match->part_count++] = node;
        match->residual = node->inputs[1 - side];
        match->ending.has_residual = true;
        return true;
    }
    return false;
}

static bool match_ending_at(struct node *last, struct match *match)
{
    struct activation later;

    if (activation_of_node(last, &match->ending.activation)) {
        if (!match_sum(sole_producer(last, 0), match))
            return false;
        match->parts[match->part_count++] = last;
        return true;
    }
    return node_is(last, "Add") && !activation_of_node(value_sole_consumer(last->outputs[0]), &later) &&
           match_sum(last, match);
}

status *pass_fuse_conv(struct graph *graph, const struct op_env *env)
{
    GRAPH_FOR_EACH_NODE(node, graph) {
        struct match match = { 0 };
        struct node *fused = NULL;

        if (!match_ending_at(node, &match))
            continue;
        struct value *inputs[] = { match.parts[0]->inputs[CONV_X], match.residual };
        TRY(graph_fuse(graph, "FusedConv", match.parts, match.part_count, inputs, match.residual ? 2 : 1,
                       &fused));
        *(struct conv_ending *)fused->params = match.ending;
    }
    return NULL;
}
