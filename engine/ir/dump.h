#pragma once

#include "base/text.h"
#include "engine/ir/graph.h"

/* Appends the graph, a node a line, with parts and subgraphs indented under their node. It holds no
 * address or position, so two dumps differ only where their graphs do. */
void graph_dump(const struct graph *graph, struct text *text);
