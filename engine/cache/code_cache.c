#include "engine/cache/code_cache.h"

#include "base/log.h"
#include "engine/cache/keyed_cache.h"

/* A primitive holds a dozen or two of the 65,530 mappings that Linux allows a process by default. */
enum {
    DEFAULT_MAX_ENTRIES = 1024
};

struct code_cache {
    struct keyed_cache keyed;
    size_t max_entries;
    struct reclaimer reclaimer;
};

struct compilation {
    const void *key;
    code_compile *compile;
    bool took_place;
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
static void evict(struct keyed_cache *cache, size_t max_entries, size_t wanted_bytes)
{
    struct list evicted = LIST_INITIALIZER(evicted);
    size_t freed_bytes = 0;

    pthread_mutex_lock(&cache->lock);
    LIST_FOR_EACH_SAFE(struct cache_entry, entry, &cache->by_age, link) {
        if (cache->stats.entries <= max_entries && freed_bytes >= wanted_bytes)
            break;
        keyed_cache_remove(cache, entry);
        list_append(&evicted, &entry->link);
        freed_bytes += entry->object.bytes;
    }
    pthread_mutex_unlock(&cache->lock);

    /* Unmapping code is slow, and hits need not wait for it. */
    LIST_FOR_EACH_SAFE(struct cache_entry, entry, &evicted, link) {
        code_unref(CONTAINER_OF(entry->object.references, struct code, references));
        free(entry);
    }
}

static void reclaim(struct reclaimer *reclaimer, size_t wanted_bytes)
{
    evict(&CONTAINER_OF(reclaimer, struct code_cache, reclaimer)->keyed, SIZE_MAX, wanted_bytes);
}

status *code_cache_new(size_t max_entries, struct code_cache **out_cache)
{
    struct code_cache *cache = calloc(1, sizeof *cache);

    TRY_ALLOC(cache);
    keyed_cache_init(&cache->keyed);
    cache->max_entries = max_entries ? max_entries : DEFAULT_MAX_ENTRIES;
    cache->reclaimer.reclaim = reclaim;
    budget_add_reclaimer(&cache->reclaimer);
    *out_cache = cache;
    return NULL;
}

void code_cache_clear(struct code_cache *cache)
{
    evict(&cache->keyed, 0, 0);
}

void code_cache_free(struct code_cache *cache)
{
    if (!cache)
        return;
    budget_remove_reclaimer(&cache->reclaimer);
    code_cache_clear(cache);
    keyed_cache_fini(&cache->keyed);
    free(cache);
}

struct cache_stats code_cache_stats(struct code_cache *cache)
{
    return keyed_cache_stats(&cache->keyed);
}

static status *compile_charged(void *context, struct cache_entry *entry, struct cached *out_object)
{
    struct compilation *compilation = context;
    struct code *code = NULL;

    TRY(compilation->compile(compilation->key, &code));
    status *failure = budget_charge(MEMORY_CODE, code->bytes);
    if (failure) {
        code->destroy(code);
        return failure;
    }
    log_debug("allocated %zu bytes for %s", code->bytes, memory_use_name(MEMORY_CODE));
    atomic_init(&code->references, 2); /* The cache's and the caller's. */
    compilation->took_place = true;
    *out_object = (struct cached){ &code->references, code->bytes };
    return NULL;
}

status *code_cache_acquire(struct code_cache *cache, const void *key, size_t key_bytes, code_compile *compile,
                           struct code **out_code)
{
    struct compilation compilation = { key, compile };
    atomic_size_t *references;

    TRY(keyed_cache_acquire(&cache->keyed, key, key_bytes, compile_charged, &compilation, &references));
    if (compilation.took_place)
        evict(&cache->keyed, cache->max_entries, 0);
    *out_code = CONTAINER_OF(references, struct code, references);
    return NULL;
}
