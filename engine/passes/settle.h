/* Brings a graph back to rest after a rewrite. None of these enters subgraphs unless it says so. */
#pragma once

#include "engine/ir/op.h"

/* Parses `first` and all nodes up to `end`, which is NULL or stays as it is, if they are new or changed;
 * and expands them until none is left that can be. */
status *settle_range(struct graph *graph, struct node *first, const struct node *end);

/* Drops the nodes that no output needs, and the constants that nothing reads. */
void settle_drop_dead(struct graph *graph);

/* Both of the above for the whole graph, and then verifies it. */
status *settle_graph(struct graph *graph);
