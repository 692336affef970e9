/* An Add that is the only reader of a Dense layer joins it. */
#include "engine/ops/product/dense.h"
#include "engine/passes/passes.h"

static struct node *match_dense(const struct node *add, size_t side)
{
    struct node *dense = value_producer(add->inputs[side], "Dense");

    if (!dense || value_sole_consumer(dense->outputs[0]) != add)
        return NULL;
    bool gives_floats =
        node_input(dense, DENSE_INPUT_SCALE) || node_constant(dense, DENSE_WEIGHTS)->view.dtype == DTYPE_F32;
    return gives_floats ? dense : NULL;
}

status *pass_fuse_dense_add(struct graph *graph, const struct op_env *env)
{
    GRAPH_FOR_EACH_NODE(add, graph) {
        struct node *dense = node_is(add, "Add") ? match_dense(add, 0) ?: match_dense(add, 1) : NULL;

        if (!dense)
            continue;
        struct value *inputs[] = { dense->inputs[DENSE_ROWS], dense->inputs[DENSE_INPUT_SCALE],
                                   dense->inputs[DENSE_INPUT_ZERO],
                                   node_other_input(add, dense->outputs[0]) };
        TRY(graph_fuse(graph, "DenseAdd", (struct node *[]){ dense, add }, 2, inputs, ARRAY_COUNT(inputs),
                       NULL));
    }
    return NULL;
}
