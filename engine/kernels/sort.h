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
