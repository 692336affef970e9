#include "base/table.h"

enum {
    FIRST_CAPACITY = 16
};

void table_fini(struct table *table)
{
    free(table->buckets);
    *table = (struct table){ 0 };
}

void *table_find(const struct table *table, uint64_t hash, table_matches *matches, const void *key)
{
    size_t mask = table->capacity - 1;

    if (!table->count)
        return NULL;
    for (size_t index = hash & mask; table->buckets[index].entry; index = (index + 1) & mask) {
        const struct table_bucket *bucket = &table->buckets[index];

        if (bucket->hash == hash && matches(bucket->entry, key))
            return bucket->entry;
    }
    return NULL;
}

static void place(struct table_bucket *buckets, size_t capacity, struct table_bucket bucket)
{
    size_t index = bucket.hash & (capacity - 1);

    while (buckets[index].entry)
        index = (index + 1) & (capacity - 1);
    buckets[index] = bucket;
}

static status *grow(struct table *table)
{
    size_t capacity = table->capacity ? table->capacity * 2 : FIRST_CAPACITY;
    struct table_bucket *buckets = calloc(capacity, sizeof *buckets);

    TRY_ALLOC(buckets);
    for (size_t index = 0; index < table->capacity; index++) {
        if (table->buckets[index].entry)
            place(buckets, capacity, table->buckets[index]);
    }
    free(table->buckets);
    table->buckets = buckets;
    table->capacity = capacity;
    return NULL;
}

status *table_insert(struct table *table, uint64_t hash, void *entry)
{
    if ((table->count + 1) * 4 > table->capacity * 3)
        TRY(grow(table));
    place(table->buckets, table->capacity, (struct table_bucket){ hash, entry });
    table->count++;
    return NULL;
}

void table_remove(struct table *table, uint64_t hash, const void *entry)
{
    size_t mask = table->capacity - 1;
    size_t hole = hash & mask;

    if (!table->count)
        return;
    for (; table->buckets[hole].entry != entry; hole = (hole + 1) & mask) {
        if (!table->buckets[hole].entry)
            return;
    }
    /* Later entries of the probe run slide back, so that lookups need no tombstones. */
    for (size_t index = (hole + 1) & mask; table->buckets[index].entry; index = (index + 1) & mask) {
        size_t from_home = (index - table->buckets[index].hash) & mask;

        if (from_home >= ((index - hole) & mask)) {
            table->buckets[hole] = table->buckets[index];
            hole = index;
        }
    }
    table->buckets[hole].entry = NULL;
    if (--table->count == 0)
        table_fini(table);
}

void *table_next(const struct table *table, size_t *cursor)
{
    while (*cursor < table->capacity) {
        void *entry = table->buckets[(*cursor)++].entry;

        if (entry)
            return entry;
    }
    return NULL;
}
