/* Sorting of any type, by way of integer keys. */
#pragma once

#include "base/dtype.h"

#include <stdint.h>

/* Keys that are ordered as the contiguous elements are. The two zeroes are equal, and so are all NaNs,
 * which come last. */
void sort_keys(uint64_t *out_keys, const void *elements, enum dtype dtype, int64_t count);

struct sort_entry {
    uint64_t key;
    int64_t index;
};

/* By rising key. It is stable, and takes linear time on any input. `spare` has room for `count` more. */
void sort_entries(struct sort_entry *entries, struct sort_entry *spare, int64_t count);

/* The same in steps of bounded cost, which are taken in order. The state needs no initialising. */
enum {
    SORT_STEP_ENTRIES = 1 << 16,
    SORT_DIGITS = 256,
};

struct sort_state {
    uint64_t differing; /* The bits in which any two keys do. */
    bool in_spare;
    int64_t starts[SORT_DIGITS];
};

int64_t sort_step_count(int64_t count);
void sort_step(struct sort_state *state, struct sort_entry *entries, struct sort_entry *spare, int64_t count,
               int64_t step);
