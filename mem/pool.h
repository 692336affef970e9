/* The process's pool of private buffers, so that a warm request touches no new page. It is bounded,
 * evicts what has been idle longest, and gives way when the budget is short. Any thread.
 *
 * A pooled buffer still holds its last user's bytes: send a client only what has been written since. */
#pragma once

#include "mem/buffer.h"

/* A buffer of at least `bytes`, which returns here with its last reference. */
status *pool_acquire(enum memory_use use, size_t bytes, struct buffer **out_buffer);

/* What pool_acquire() rounds `bytes` up to: at most a quarter more. */
size_t pool_class_bytes(size_t bytes);

/* Bounds the idle bytes. */
void pool_set_limit(size_t limit_bytes);

/* Frees every idle buffer. */
void pool_trim(void);

struct pool_stats {
    size_t entries;
    size_t bytes;
    uint64_t hits;
    uint64_t misses;
    uint64_t evictions;
};

struct pool_stats pool_stats(void);
