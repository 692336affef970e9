/* Joins element-wise nodes whose results only each other read, so that they make one pass over memory. A
 * chain grows backwards from its last node. */
#include "engine/ops/elementwise/chain.h"
#include "engine/passes/passes.h"

#include <string.h>

struct match {
    struct node *parts[CHAIN_MAX_PARTS]; /* In running order. */
    size_t part_count;
    struct value *inputs[CHAIN_MAX_INPUTS + MAP_MAX_OPERANDS];
    size_t input_count;
};

static void add_part(struct match *match, struct node *node)
{
    memmove(match->parts + 1, match->parts, match->part_count++ * sizeof(struct node *));
    match->parts[0] = node;
    for (size_t index = 0; index < node->input_count; index++) {
        bool known = !node->inputs[index];

        for (size_t other = 0; other < match->input_count; other++)
            known |= match->inputs[other] == node->inputs[index];
        if (!known)
            match->inputs[match->input_count++] = node->inputs[index];
    }
}

static bool only_parts_read(const struct match *match, const struct value *value)
{
    size_t reads = 0;

    for (size_t part = 0; part < match->part_count; part++) {
        for (size_t index = 0; index < match->parts[part]->input_count; index++)
            reads += match->parts[part]->inputs[index] == value;
    }
    return reads == value_use_count(value);
}

/* Takes in the producer of one of the inputs, if any can join. */
static bool grow(struct match *match)
{
    for (size_t index = 0; index < match->input_count && match->part_count < CHAIN_MAX_PARTS; index++) {
        struct value *input = match->inputs[index];

        if (!input->producer || !node_can_chain(input->producer) || !only_parts_read(match, input))
            continue;

        struct match grown = *match;
        grown.inputs[index] = grown.inputs[--grown.input_count];
        add_part(&grown, input->producer);
        if (grown.input_count <= CHAIN_MAX_INPUTS) {
            *match = grown;
            return true;
        }
    }
    return false;
}

status *pass_fuse_elementwise(struct graph *graph, const struct op_env *env)
{
    for (struct list *link = graph->nodes.previous; link != &graph->nodes; link = link->previous) {
        struct node *node = CONTAINER_OF(link, struct node, link);
        struct match match = { 0 };

        if (!node_can_chain(node))
            continue;
        add_part(&match, node);
        while (grow(&match))
            continue;
        if (match.part_count == 1)
            continue;
        TRY(graph_fuse(graph, "ElementwiseChain", match.parts, match.part_count, match.inputs,
                       match.input_count, &node));
        link = &node->link;
    }
    return NULL;
}
