/* MatMul with constant f32 weights becomes Dense. */
#include "engine/passes/dense_match.h"
#include "engine/passes/passes.h"

status *pass_fuse_dense(struct graph *graph, const struct op_env *env)
{
    GRAPH_FOR_EACH_NODE(node, graph) {
        if (!node_is(node, "MatMul") || !dense_takes_weights(node->inputs[1], false))
            continue;
        struct dense_match match = { { [DENSE_ROWS] = node->inputs[0], [DENSE_WEIGHTS] = node->inputs[1] },
                                     { node },
                                     1 };
        TRY(dense_match_replace(&match));
    }
    return NULL;
}
