/* Bernoulli compares uniform noise with the probabilities. */
#include "engine/ops/formula.h"
#include "engine/ops/real.h"

static status *expand(struct node *node)
{
    enum dtype dtype;

    TRY(node_widened_dtype(node, "dtype", DTYPE_NONE, &dtype));

    struct builder builder = builder_at(node);
    struct value *odds = node->inputs[0];
    struct value *noise = BUILD(&builder, "RandomUniformLike", odds);
    if (node_attribute(node, "seed"))
        build_set_float(&builder, "seed", node_float(node, "seed", 0));

    struct value *hits = BUILD(&builder, "Less", noise, odds);
    return BUILD_REPLACE(&builder,
                         dtype ? build_cast(&builder, hits, dtype) : BUILD(&builder, "CastLike", hits, odds));
}

OP_ROWS({ "", "Bernoulli", 15, 29, FORMULA(1, 1, expand), "dtype seed" });
