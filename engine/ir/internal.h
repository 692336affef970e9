/* What the files of engine/ir share. */
#pragma once

#include "engine/ir/graph.h"

/* Takes *subgraph, and frees it with the graph. */
status *graph_hold_subgraph(struct graph *graph, struct graph **subgraph);

/* Makes an empty input or output refer to `value`, which may be NULL. */
void use_attach(struct graph *graph, struct use *use, struct value *value);

/* Empties it again, and returns what it referred to. */
struct value *use_detach(struct graph *graph, struct use *use);
