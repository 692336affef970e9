/* A run streams its weights through the caches, so the next plan finds the graph in memory, and would wait
 * for each pointer from a node to its values, their constants and their data. So a program lists those
 * addresses in the planner's order, and the planner prefetches a few nodes ahead. See the scenario
 * "new-lengths" in bench/. The addresses are never dereferenced. */
#pragma once

#include "engine/ir/graph.h"

struct prefetch_list {
    const void **lines;
    size_t count;
    size_t capacity;
};

void prefetch_list_fini(struct prefetch_list *list);

/* Appends the cache lines that planning the node reads. */
status *prefetch_list_add(struct prefetch_list *list, const struct node *node);

/* The planner has reached line `at`. `*cursor` is where the last call stopped, and starts as 0. */
void prefetch_ahead(const struct prefetch_list *list, size_t at, size_t *cursor);
