#include "engine/cache/weights_cache.h"

#include "base/hash.h"
#include "base/table.h"

#include <pthread.h>
#include <string.h>

struct weights_cache {
    pthread_mutex_t lock;
    pthread_cond_t settled; /* A fill has ended, well or badly. */
    struct table entries;
    struct cache_stats stats;
};

struct weights_key {
    const void *data;
    size_t bytes;
};

struct weights_entry {
    struct buffer shared;   /* What users count their references on. The table holds none. */
    struct buffer *storage; /* NULL while it is being filled. */
    struct weights_cache *cache;
    uint64_t hash;
    size_t key_bytes;
    char key[];
};

status *weights_cache_new(struct weights_cache **out_cache)
{
    struct weights_cache *cache = calloc(1, sizeof *cache);

    TRY_ALLOC(cache);
    pthread_mutex_init(&cache->lock, NULL);
    pthread_cond_init(&cache->settled, NULL);
    *out_cache = cache;
    return NULL;
}

void weights_cache_free(struct weights_cache *cache)
{
    if (!cache)
        return;
    table_fini(&cache->entries);
    pthread_cond_destroy(&cache->settled);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

struct cache_stats weights_cache_stats(struct weights_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    struct cache_stats stats = cache->stats;
    pthread_mutex_unlock(&cache->lock);
    return stats;
}

static bool entry_matches(const void *candidate, const void *wanted)
{
    const struct weights_entry *entry = candidate;
    const struct weights_key *key = wanted;

    return entry->key_bytes == key->bytes && memcmp(entry->key, key->data, key->bytes) == 0;
}

static void release_entry(struct buffer *shared)
{
    struct weights_entry *entry = CONTAINER_OF(shared, struct weights_entry, shared);
    struct weights_cache *cache = entry->cache;

    pthread_mutex_lock(&cache->lock);
    table_remove(&cache->entries, entry->hash, entry);
    cache->stats.entries--;
    cache->stats.bytes -= shared->bytes;
    cache->stats.evictions++;
    pthread_mutex_unlock(&cache->lock);
    buffer_unref(entry->storage);
    free(entry);
}

/* Fails when the last reference has just gone, and release_entry() is waiting for the lock. */
static bool try_reference(struct weights_entry *entry)
{
    size_t references = entry->shared.references;

    while (references > 0)
        if (atomic_compare_exchange_weak(&entry->shared.references, &references, references + 1))
            return true;
    return false;
}

/* With the lock held. Returns a filled entry with a new reference, or NULL when the key is free to take. */
static struct weights_entry *await_entry(struct weights_cache *cache, uint64_t hash,
                                         const struct weights_key *key)
{
    struct weights_entry *entry;

    while ((entry = table_find(&cache->entries, hash, entry_matches, key)) && !entry->storage)
        pthread_cond_wait(&cache->settled, &cache->lock);
    if (!entry || try_reference(entry))
        return entry;
    table_remove(&cache->entries, hash, entry);
    return NULL;
}

/* With the lock held. */
static status *claim_key(struct weights_cache *cache, uint64_t hash, const struct weights_key *key,
                         struct weights_entry **out_entry)
{
    SCOPED(free) struct weights_entry *entry = calloc(1, sizeof *entry + key->bytes);

    TRY_ALLOC(entry);
    entry->cache = cache;
    entry->hash = hash;
    entry->key_bytes = key->bytes;
    memcpy(entry->key, key->data, key->bytes);
    TRY(table_insert(&cache->entries, hash, entry));
    cache->stats.misses++;
    *out_entry = TAKE(entry);
    return NULL;
}

/* Where a new entry's bytes come from: a buffer that has them, or a function that writes them. */
struct weights_source {
    struct buffer *filled;
    size_t bytes;
    weights_fill *fill;
    void *context;
};

static status *fill_storage(const struct weights_source *source, struct buffer **out_storage)
{
    SCOPED(buffer_unref) struct buffer *storage = buffer_ref(source->filled);

    if (storage) {
        budget_transfer(storage->use, MEMORY_WEIGHTS, storage->bytes);
        storage->use = MEMORY_WEIGHTS;
    } else {
        TRY(buffer_new(MEMORY_WEIGHTS, source->bytes, &storage));
        TRY(source->fill(source->context, storage->data));
    }
    *out_storage = TAKE(storage);
    return NULL;
}

/* Publishes a claimed entry, or withdraws it if there is no storage, so that a waiter tries in its turn. */
static void settle_entry(struct weights_cache *cache, struct weights_entry *entry, struct buffer *storage)
{
    pthread_mutex_lock(&cache->lock);
    if (storage) {
        entry->storage = storage;
        buffer_init(&entry->shared, MEMORY_WEIGHTS, storage->data, storage->bytes, release_entry);
        cache->stats.entries++;
        cache->stats.bytes += storage->bytes;
    } else {
        table_remove(&cache->entries, entry->hash, entry);
    }
    pthread_cond_broadcast(&cache->settled);
    pthread_mutex_unlock(&cache->lock);
}

static status *acquire(struct weights_cache *cache, const void *key, size_t key_bytes,
                       const struct weights_source *source, struct buffer **out_buffer)
{
    struct weights_key wanted = { key, key_bytes };
    uint64_t hash = hash_bytes(key, key_bytes);
    status *failure = NULL;

    pthread_mutex_lock(&cache->lock);
    struct weights_entry *entry = await_entry(cache, hash, &wanted);
    bool hit = entry != NULL;
    if (hit)
        cache->stats.hits++;
    else
        failure = claim_key(cache, hash, &wanted, &entry);
    pthread_mutex_unlock(&cache->lock);
    TRY(failure);

    if (!hit) {
        struct buffer *storage = NULL;

        failure = fill_storage(source, &storage);
        settle_entry(cache, entry, storage);
        if (failure) {
            free(entry);
            return failure;
        }
    }
    *out_buffer = &entry->shared;
    return NULL;
}

status *weights_cache_acquire(struct weights_cache *cache, const void *key, size_t key_bytes, size_t bytes,
                              weights_fill *fill, void *context, struct buffer **out_buffer)
{
    return acquire(cache, key, key_bytes, &(struct weights_source){ NULL, bytes, fill, context }, out_buffer);
}

status *weights_cache_adopt(struct weights_cache *cache, const void *key, size_t key_bytes,
                            struct buffer *filled, struct buffer **out_buffer)
{
    return acquire(cache, key, key_bytes, &(struct weights_source){ .filled = filled }, out_buffer);
}
