/* Compiled kernels for all models, found by everything that defines one. It is bounded, and evicts the
 * entry that was used longest ago, also when the memory budget is short. Any thread. */
#pragma once

#include "engine/cache/stats.h"
#include "mem/buffer.h"

struct code_cache;

/* The head of a compiled object, which its maker embeds. */
struct code {
    atomic_size_t references;
    size_t bytes; /* Charged as MEMORY_CODE until the last reference goes. */
    void (*destroy)(struct code *code);
};

/* A `max_entries` of 0 selects the default. */
status *code_cache_new(size_t max_entries, struct code_cache **out_cache);
void code_cache_free(struct code_cache *cache);
struct cache_stats code_cache_stats(struct code_cache *cache);

/* Evicts every entry that is not being compiled. */
void code_cache_clear(struct code_cache *cache);

/* Makes the object that `key` defines, with `bytes` and `destroy` set. Called without the cache's lock. */
typedef status *code_compile(const void *key, struct code **out_code);

/* Finds the code for `key`, which has no uninitialised padding, or has it compiled; of two threads that
 * miss together, one compiles and the other waits. A hit allocates nothing. The code outlives its eviction
 * until code_unref(). */
status *code_cache_acquire(struct code_cache *cache, const void *key, size_t key_bytes, code_compile *compile,
                           struct code **out_code);

/* Accepts NULL. */
void code_unref(struct code *code);
