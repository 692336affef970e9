/* What stands between the model's own inputs and outputs and the rest of its graph: a Cast for 16-bit floats,
 * and Unpack or Pack for whatever is not always a plain tensor. */
#pragma once

#include "engine/ir/op.h"

/* Each replaces *value with what is on the other side of the edge. `index` is the port's place in the graph's
 * declared inputs or outputs. `fallback` is the default of an input that has one. */
status *edge_enter(struct graph *graph, size_t index, struct value *fallback, struct value **value);
status *edge_leave(struct graph *graph, size_t index, struct value **value);
