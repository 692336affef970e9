/* Identity also passes on sequences and optionals, which no plan can hold. So it always goes. */
#include "engine/passes/passes.h"

status *pass_drop_identity(struct graph *graph, const struct op_env *env)
{
    (void)env;
    GRAPH_FOR_EACH_NODE(node, graph) {
        if (node_is(node, "Identity")) {
            graph_replace_uses(graph, node->outputs[0], node->inputs[0]);
            graph_remove_node(node);
        }
    }
    return NULL;
}
