/* Buffers in memory that one client maps too: memfds sealed against resizing, with a spare page at the end.
 * A client keeps its mapping after it releases a buffer, so each buffer is only ever reused within the pool
 * of that client's connection. The client can write to the bytes at any moment. Any thread. */
#pragma once

#include "mem/buffer.h"

#include <stdint.h>

enum {
    /* In all pools together. Each is a mapping, and the kernel's default allows a process 65,530 of those,
     * generated code included. */
    SHARED_MAX_BUFFERS = 32768,
};

/* Whoever answers for a pool's buffers, idle ones included. Both calls are made once for each buffer. */
struct shared_owner {
    status *(*charge)(void *context, size_t bytes);
    void (*release)(void *context, size_t bytes);
    void *context;
    const void *group; /* Owners whose limits are one. When it refuses, the idle buffers of them all go. */
};

struct shared_pool;

status *shared_pool_new(const struct shared_owner *owner, struct shared_pool **out_pool);

/* Frees the idle buffers. The others last until their last reference, and the client's mappings stay valid.
 */
void shared_pool_close(struct shared_pool *pool);

/* At least `bytes`, which hold zeros or what this pool's client has seen before. */
status *shared_pool_acquire(struct shared_pool *pool, size_t bytes, bool zeroed, struct buffer **out_buffer);

/* The same for a slab, whose descriptor the client keeps. Slabs and other buffers never stand in for each
 * other. */
status *shared_pool_acquire_slab(struct shared_pool *pool, size_t bytes, struct buffer **out_buffer);

/* Takes the numbers of buffers that the client was given and that are gone. Returns how many it wrote. */
size_t shared_pool_take_retired(struct shared_pool *pool, uint64_t *out_numbers, size_t capacity);

/* Of its buffers, idle or not. */
size_t shared_pool_bytes(const struct shared_pool *pool);

bool buffer_is_shared(const struct buffer *buffer);

/* Not 0, and never used again in its pool. */
uint64_t shared_buffer_number(const struct buffer *buffer);

/* The descriptor of a buffer that its client has yet to be given, or -1. It stays the buffer's. */
int shared_buffer_descriptor(const struct buffer *buffer);

/* Says that the descriptor is on its way to the client, and that the sender closes it. */
void shared_buffer_mark_sent(struct buffer *buffer);

/* The buffer will not be reused, and its bytes are left as they are. */
void shared_buffer_discard(struct buffer *buffer);

/* Frees the idle buffers of every pool. */
void shared_trim(void);
