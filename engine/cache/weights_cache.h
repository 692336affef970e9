/* One copy of each weight in each layout, for all models. Any thread. */
#pragma once

#include "engine/cache/stats.h"
#include "mem/buffer.h"

struct weights_cache;

status *weights_cache_new(struct weights_cache **out_cache);
void weights_cache_free(struct weights_cache *cache);
struct cache_stats weights_cache_stats(struct weights_cache *cache);

/* Writes all of an entry's bytes. Called without the cache's lock. */
typedef status *weights_fill(void *context, void *destination);

/* Finds the entry for `key`, or makes one of `bytes` and has it filled; of two threads that miss together,
 * one fills and the other waits. The key holds a tag for the kind of packing, the digests of the sources
 * and all else that the bytes depend on, and no uninitialised padding. The entry is read-only, and goes
 * with the last reference on its buffer. */
status *weights_cache_acquire(struct weights_cache *cache, const void *key, size_t key_bytes, size_t bytes,
                              weights_fill *fill, void *context, struct buffer **out_buffer);

/* The same for bytes that are already in a buffer from buffer_new(), which no other thread uses. On a miss
 * the entry keeps a reference on it, and it is charged as weights from then on. */
status *weights_cache_adopt(struct weights_cache *cache, const void *key, size_t key_bytes,
                            struct buffer *filled, struct buffer **out_buffer);

/* A reference on the entry of this key, or NULL. */
struct buffer *weights_cache_acquire_existing(struct weights_cache *cache, const void *key, size_t key_bytes);
