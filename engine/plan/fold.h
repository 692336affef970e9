#pragma once

#include "engine/ir/op.h"

/* Computes a parsed node whose inputs are all constants, on this thread. `out_results` has a zeroed view
 * for each output, and gets dense ones for those that the node has; a reshape shares its input's bytes.
 * It fails for an operator with `prepare` or `eval`, for an impure one, and when the results would take
 * more than `limit_bytes` or much longer than writing them: the node then simply stays in the graph. */
status *fold_node(const struct node *node, const struct op_env *env, size_t limit_bytes,
                  struct view *out_results);
