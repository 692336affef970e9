/* An open-addressing hash table of pointers to the caller's entries. It never owns or moves an entry:
 * growing allocates one bucket array and nothing else. Zeroed storage is an empty table. No locking. */
#pragma once

#include "base/status.h"

#include <stdint.h>

struct table_bucket {
    uint64_t hash;
    void *entry;
};

struct table {
    struct table_bucket *buckets;
    size_t capacity;
    size_t count;
};

/* Compares whole keys, since equal hashes prove nothing. */
typedef bool table_matches(const void *entry, const void *key);

void table_fini(struct table *table);
void *table_find(const struct table *table, uint64_t hash, table_matches *matches, const void *key);

/* Does not look for an equal key. `entry` is not NULL. */
status *table_insert(struct table *table, uint64_t hash, void *entry);

/* Does nothing if `entry` is absent. An emptied table frees its buckets. */
void table_remove(struct table *table, uint64_t hash, const void *entry);

/* Visits each entry once, from *cursor = 0 until it returns NULL. The table must not change meanwhile. */
void *table_next(const struct table *table, size_t *cursor);
