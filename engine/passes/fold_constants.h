/* Computes, while loading, what does not depend on the model's inputs. A node that would pass a limit
 * simply stays in the graph. */
#pragma once

#include "engine/ir/op.h"

/* What is left to spend on one model, its subgraphs included. */
struct fold_allowance {
    size_t growth_bytes;
    int64_t time_ns;
    const atomic_bool *cancel;
};

struct fold_allowance fold_allowance_new(const atomic_bool *cancel);

/* Also inlines an If whose condition is constant, and moves constants into the subgraphs that read them.
 * It leaves DequantizeLinear alone unless `dequantize` is set, since fusions want the quantised weights. */
status *fold_constants(struct graph *graph, const struct op_env *env, bool dequantize,
                       struct fold_allowance *allowance);
