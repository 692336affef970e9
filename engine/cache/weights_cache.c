#include "engine/cache/weights_cache.h"

#include "engine/cache/keyed_cache.h"
#include "mem/deferred.h"

struct weights_cache {
    struct keyed_cache keyed;
};

struct weights {
    struct buffer shared; /* What users count their references on. The cache holds none. */
    struct buffer *storage;
    struct keyed_cache *cache;
    struct cache_entry *entry;
};

/* Where a new entry's bytes come from: a buffer that has them, or a function that writes them. */
struct weights_source {
    struct keyed_cache *cache;
    struct buffer *filled;
    size_t bytes;
    weights_fill *fill;
    void *context;
};

status *weights_cache_new(struct weights_cache **out_cache)
{
    TRY_ALLOC(*out_cache = malloc(sizeof **out_cache));
    keyed_cache_init(&(*out_cache)->keyed);
    return NULL;
}

void weights_cache_free(struct weights_cache *cache)
{
    if (!cache)
        return;
    keyed_cache_fini(&cache->keyed);
    free(cache);
}

struct cache_stats weights_cache_stats(struct weights_cache *cache)
{
    return keyed_cache_stats(&cache->keyed);
}

static void release_weights(struct buffer *shared)
{
    struct weights *weights = CONTAINER_OF(shared, struct weights, shared);

    pthread_mutex_lock(&weights->cache->lock);
    keyed_cache_remove(weights->cache, weights->entry);
    pthread_mutex_unlock(&weights->cache->lock);
    buffer_unref(weights->storage);
    free(weights->entry);
    free(weights);
}

static status *make_weights(void *context, struct cache_entry *entry, struct cached *out_object)
{
    const struct weights_source *source = context;
    SCOPED(buffer_unref) struct buffer *storage = buffer_ref(source->filled);
    SCOPED(free) struct weights *weights = calloc(1, sizeof *weights);

    TRY_ALLOC(weights);
    if (!storage) {
        TRY(buffer_new(MEMORY_WEIGHTS, source->bytes, &storage));
        TRY(source->fill(source->context, storage->data));
    }
    /* Other users would get these bytes by their key, which they may not match. */
    TRY(deferral_check());
    budget_transfer(storage->use, MEMORY_WEIGHTS, storage->bytes);
    storage->use = MEMORY_WEIGHTS;
    buffer_init(&weights->shared, MEMORY_WEIGHTS, storage->data, storage->bytes, release_weights);
    weights->cache = source->cache;
    weights->entry = entry;
    weights->storage = TAKE(storage);
    out_object->bytes = weights->shared.bytes;
    out_object->references = &TAKE(weights)->shared.references;
    return NULL;
}

static status *acquire(const void *key, size_t key_bytes, struct weights_source source,
                       struct buffer **out_buffer)
{
    atomic_size_t *references;

    TRY(keyed_cache_acquire(source.cache, key, key_bytes, make_weights, &source, &references));
    *out_buffer = CONTAINER_OF(references, struct buffer, references);
    return NULL;
}

status *weights_cache_acquire(struct weights_cache *cache, const void *key, size_t key_bytes, size_t bytes,
                              weights_fill *fill, void *context, struct buffer **out_buffer)
{
    return acquire(key, key_bytes, (struct weights_source){ &cache->keyed, NULL, bytes, fill, context },
                   out_buffer);
}

status *weights_cache_adopt(struct weights_cache *cache, const void *key, size_t key_bytes,
                            struct buffer *filled, struct buffer **out_buffer)
{
    return acquire(key, key_bytes, (struct weights_source){ &cache->keyed, filled }, out_buffer);
}

struct buffer *weights_cache_acquire_existing(struct weights_cache *cache, const void *key, size_t key_bytes)
{
    atomic_size_t *references = keyed_cache_acquire_existing(&cache->keyed, key, key_bytes);

    return references ? CONTAINER_OF(references, struct buffer, references) : NULL;
}
