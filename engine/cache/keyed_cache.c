#include "engine/cache/keyed_cache.h"

#include "base/hash.h"

#include <string.h>

struct key {
    const void *data;
    size_t bytes;
    uint64_t hash;
};

void keyed_cache_init(struct keyed_cache *cache)
{
    *cache = (struct keyed_cache){ 0 };
    pthread_mutex_init(&cache->lock, NULL);
    pthread_cond_init(&cache->settled, NULL);
    list_init(&cache->by_age);
}

void keyed_cache_fini(struct keyed_cache *cache)
{
    table_fini(&cache->entries);
    pthread_cond_destroy(&cache->settled);
    pthread_mutex_destroy(&cache->lock);
}

struct cache_stats keyed_cache_stats(struct keyed_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    struct cache_stats stats = cache->stats;
    pthread_mutex_unlock(&cache->lock);
    return stats;
}

static bool entry_matches(const void *candidate, const void *wanted)
{
    const struct cache_entry *entry = candidate;
    const struct key *key = wanted;

    return entry->key_bytes == key->bytes && memcmp(entry->key, key->data, key->bytes) == 0;
}

/* Fails when the last reference has just gone, and its holder is waiting for the lock. */
static bool try_reference(const struct cached *object)
{
    size_t count = *object->references;

    while (count > 0)
        if (atomic_compare_exchange_weak(object->references, &count, count + 1))
            return true;
    return false;
}

/* With the lock held. Returns the object's count with a new reference, or NULL when the key is free to take.
 */
static atomic_size_t *await_object(struct keyed_cache *cache, const struct key *key)
{
    struct cache_entry *entry;

    while ((entry = table_find(&cache->entries, key->hash, entry_matches, key)) && !entry->object.references)
        pthread_cond_wait(&cache->settled, &cache->lock);
    if (!entry)
        return NULL;
    if (!try_reference(&entry->object)) {
        table_remove(&cache->entries, key->hash, entry);
        return NULL;
    }
    list_remove(&entry->link);
    list_append(&cache->by_age, &entry->link);
    cache->stats.hits++;
    return entry->object.references;
}

/* With the lock held. */
static status *claim_key(struct keyed_cache *cache, const struct key *key, struct cache_entry **out_entry)
{
    SCOPED(free) struct cache_entry *entry = calloc(1, sizeof *entry + key->bytes);

    TRY_ALLOC(entry);
    entry->hash = key->hash;
    entry->key_bytes = key->bytes;
    memcpy(entry->key, key->data, key->bytes);
    TRY(table_insert(&cache->entries, key->hash, entry));
    cache->stats.misses++;
    *out_entry = TAKE(entry);
    return NULL;
}

/* Publishes a claimed entry, or withdraws it if there is no object, so that a waiter tries in its turn. */
static void settle_entry(struct keyed_cache *cache, struct cache_entry *entry, const struct cached *object)
{
    pthread_mutex_lock(&cache->lock);
    if (object) {
        entry->object = *object;
        list_append(&cache->by_age, &entry->link);
        cache->stats.entries++;
        cache->stats.bytes += object->bytes;
    } else {
        table_remove(&cache->entries, entry->hash, entry);
        free(entry);
    }
    pthread_cond_broadcast(&cache->settled);
    pthread_mutex_unlock(&cache->lock);
}

status *keyed_cache_acquire(struct keyed_cache *cache, const void *key, size_t key_bytes, cache_make *make,
                            void *context, atomic_size_t **out_references)
{
    struct key wanted = { key, key_bytes, hash_bytes(key, key_bytes) };
    struct cache_entry *entry = NULL;

    pthread_mutex_lock(&cache->lock);
    struct cached object = { await_object(cache, &wanted) };
    status *failure = object.references ? NULL : claim_key(cache, &wanted, &entry);
    pthread_mutex_unlock(&cache->lock);

    if (entry) {
        failure = make(context, entry, &object);
        settle_entry(cache, entry, failure ? NULL : &object);
    }
    *out_references = object.references;
    return failure;
}

atomic_size_t *keyed_cache_acquire_existing(struct keyed_cache *cache, const void *key, size_t key_bytes)
{
    struct key wanted = { key, key_bytes, hash_bytes(key, key_bytes) };

    pthread_mutex_lock(&cache->lock);
    atomic_size_t *references = await_object(cache, &wanted);
    pthread_mutex_unlock(&cache->lock);
    return references;
}

void keyed_cache_remove(struct keyed_cache *cache, struct cache_entry *entry)
{
    table_remove(&cache->entries, entry->hash, entry);
    list_remove(&entry->link);
    cache->stats.entries--;
    cache->stats.bytes -= entry->object.bytes;
    cache->stats.evictions++;
}
