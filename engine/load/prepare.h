/* The last stage of a load, after which the graph never changes. */
#pragma once

#include "engine/ir/op.h"

/* Has each operator pack its weights, and frees each source tensor as soon as nothing needs it. Large
 * constants that stay as they are move to the weights cache. It covers subgraphs. `cancel` may be NULL. */
status *prepare_graph(struct graph *graph, const struct op_env *env, const atomic_bool *cancel,
                      size_t *out_weight_bytes);
