#include "engine/cache/code_cache.h"

#include "base/hash.h"
#include "base/log.h"
#include "base/table.h"

#include <pthread.h>
#include <string.h>

/* A primitive holds a dozen or two of the 65,530 mappings that Linux allows a process by default. */
enum {
    DEFAULT_MAX_ENTRIES = 1024
};

struct code_cache {
    pthread_mutex_t lock;
    pthread_cond_t settled; /* A compilation has ended, well or badly. */
    struct table entries;
    struct list by_age; /* The compiled entries, the one used longest ago first. */
    size_t max_entries;
    struct cache_stats stats;
    struct reclaimer reclaimer;
};

struct code_key {
    const void *data;
    size_t bytes;
};

struct code_entry {
    struct list link;
    struct code *code; /* NULL while it is being compiled. */
    uint64_t hash;
    size_t key_bytes;
    char key[];
};

void code_unref(struct code *code)
{
    if (!code || atomic_fetch_sub_explicit(&code->references, 1, memory_order_acq_rel) != 1)
        return;
    size_t bytes = code->bytes;
    code->destroy(code);
    budget_release(MEMORY_CODE, bytes);
}

/* Evicts until no more than `max_entries` are left and `wanted_bytes` have gone. */
static void evict(struct code_cache *cache, size_t max_entries, size_t wanted_bytes)
{
    struct list evicted = LIST_INITIALIZER(evicted);
    size_t freed_bytes = 0;

    pthread_mutex_lock(&cache->lock);
    LIST_FOR_EACH_SAFE(struct code_entry, entry, &cache->by_age, link) {
        if (cache->stats.entries <= max_entries && freed_bytes >= wanted_bytes)
            break;
        table_remove(&cache->entries, entry->hash, entry);
        list_remove(&entry->link);
        list_append(&evicted, &entry->link);
        freed_bytes += entry->code->bytes;
        cache->stats.bytes -= entry->code->bytes;
        cache->stats.entries--;
        cache->stats.evictions++;
    }
    pthread_mutex_unlock(&cache->lock);

    /* Unmapping code is slow, and hits need not wait for it. */
    LIST_FOR_EACH_SAFE(struct code_entry, entry, &evicted, link) {
        code_unref(entry->code);
        free(entry);
    }
}

static void reclaim(struct reclaimer *reclaimer, size_t wanted_bytes)
{
    evict(CONTAINER_OF(reclaimer, struct code_cache, reclaimer), SIZE_MAX, wanted_bytes);
}

status *code_cache_new(size_t max_entries, struct code_cache **out_cache)
{
    struct code_cache *cache = calloc(1, sizeof *cache);

    TRY_ALLOC(cache);
    pthread_mutex_init(&cache->lock, NULL);
    pthread_cond_init(&cache->settled, NULL);
    list_init(&cache->by_age);
    cache->max_entries = max_entries ? max_entries : DEFAULT_MAX_ENTRIES;
    cache->reclaimer.reclaim = reclaim;
    budget_add_reclaimer(&cache->reclaimer);
    *out_cache = cache;
    return NULL;
}

void code_cache_clear(struct code_cache *cache)
{
    evict(cache, 0, 0);
}

void code_cache_free(struct code_cache *cache)
{
    if (!cache)
        return;
    budget_remove_reclaimer(&cache->reclaimer);
    code_cache_clear(cache);
    table_fini(&cache->entries);
    pthread_cond_destroy(&cache->settled);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

struct cache_stats code_cache_stats(struct code_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    struct cache_stats stats = cache->stats;
    pthread_mutex_unlock(&cache->lock);
    return stats;
}

static bool entry_matches(const void *candidate, const void *wanted)
{
    const struct code_entry *entry = candidate;
    const struct code_key *key = wanted;

    return entry->key_bytes == key->bytes && memcmp(entry->key, key->data, key->bytes) == 0;
}

/* With the lock held. Returns the code with a new reference, or NULL when the key is free to take. */
static struct code *await_code(struct code_cache *cache, uint64_t hash, const struct code_key *key)
{
    struct code_entry *entry;

    while ((entry = table_find(&cache->entries, hash, entry_matches, key)) && !entry->code)
        pthread_cond_wait(&cache->settled, &cache->lock);
    if (!entry)
        return NULL;
    list_remove(&entry->link);
    list_append(&cache->by_age, &entry->link);
    cache->stats.hits++;
    atomic_fetch_add_explicit(&entry->code->references, 1, memory_order_relaxed);
    return entry->code;
}

/* With the lock held. */
static status *claim_key(struct code_cache *cache, uint64_t hash, const struct code_key *key,
                         struct code_entry **out_entry)
{
    SCOPED(free) struct code_entry *entry = calloc(1, sizeof *entry + key->bytes);

    TRY_ALLOC(entry);
    entry->hash = hash;
    entry->key_bytes = key->bytes;
    memcpy(entry->key, key->data, key->bytes);
    TRY(table_insert(&cache->entries, hash, entry));
    cache->stats.misses++;
    *out_entry = TAKE(entry);
    return NULL;
}

static status *compile_charged(const void *key, code_compile *compile, struct code **out_code)
{
    struct code *code = NULL;

    TRY(compile(key, &code));
    status *failure = budget_charge(MEMORY_CODE, code->bytes);
    if (failure) {
        code->destroy(code);
        return failure;
    }
    log_debug("allocated %zu bytes for %s", code->bytes, memory_use_name(MEMORY_CODE));
    atomic_init(&code->references, 2); /* The cache's and the caller's. */
    *out_code = code;
    return NULL;
}

/* Publishes a claimed entry, or withdraws it if there is no code, so that a waiter tries in its turn. */
static void settle_entry(struct code_cache *cache, struct code_entry *entry, struct code *code)
{
    pthread_mutex_lock(&cache->lock);
    if (code) {
        entry->code = code;
        list_append(&cache->by_age, &entry->link);
        cache->stats.entries++;
        cache->stats.bytes += code->bytes;
    } else {
        table_remove(&cache->entries, entry->hash, entry);
        free(entry);
    }
    pthread_cond_broadcast(&cache->settled);
    pthread_mutex_unlock(&cache->lock);
}

status *code_cache_acquire(struct code_cache *cache, const void *key, size_t key_bytes, code_compile *compile,
                           struct code **out_code)
{
    struct code_key wanted = { key, key_bytes };
    uint64_t hash = hash_bytes(key, key_bytes);
    struct code_entry *entry = NULL;

    pthread_mutex_lock(&cache->lock);
    struct code *code = await_code(cache, hash, &wanted);
    status *failure = code ? NULL : claim_key(cache, hash, &wanted, &entry);
    pthread_mutex_unlock(&cache->lock);
    TRY(failure);

    if (!code) {
        failure = compile_charged(key, compile, &code);
        settle_entry(cache, entry, code);
        TRY(failure);
        evict(cache, cache->max_entries, 0);
    }
    *out_code = code;
    return NULL;
}
