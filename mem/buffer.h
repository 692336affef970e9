/* Bytes counted by reference. References may be taken and dropped on any thread. */
#pragma once

#include "mem/budget.h"

#include <stdatomic.h>

enum {
    BUFFER_ALIGNMENT = 64,
    /* Readable bytes past the end of every buffer, in case a generated kernel loads a whole vector. */
    BUFFER_SLACK_BYTES = 64,
};

struct buffer {
    void *data; /* NULL while it is deferred: see buffer_data(). */
    size_t bytes;
    enum memory_use use;
    atomic_size_t references;
    /* Called with the last reference, on the thread that dropped it. */
    void (*release)(struct buffer *buffer);
    struct list link; /* For the pool that holds it while it is idle. */
};

/* Private, uninitialised, charged to the budget, and returned to the system with its last reference. */
status *buffer_new(enum memory_use use, size_t bytes, struct buffer **out_buffer);

/* Starts a buffer's life with one reference, in storage that the caller manages: a shared mapping, or an
 * idle buffer leaving a pool. Nothing is charged. */
void buffer_init(struct buffer *buffer, enum memory_use use, void *data, size_t bytes,
                 void (*release)(struct buffer *buffer));

/* The `release` of buffer_new(). */
void buffer_destroy(struct buffer *buffer);

/* Fills a deferred buffer (mem/deferred.h), and returns its data. */
void *buffer_fetch(struct buffer *buffer);

/* Only a model that is being loaded has deferred buffers, so other code may read `data` itself. */
static inline void *buffer_data(struct buffer *buffer)
{
    return buffer->data ? buffer->data : buffer_fetch(buffer);
}

/* Both accept NULL. */
struct buffer *buffer_ref(struct buffer *buffer);
void buffer_unref(struct buffer *buffer);
DEFINE_SCOPED(struct buffer *, buffer_unref)

/* Of workspaces and tensors, private or shared. */
struct buffer_stats {
    size_t live;
    size_t live_bytes;
    uint64_t allocations;  /* Taken from the system, and not from a pool. */
    uint64_t copied_bytes; /* Tensor data copied on its way between a client and the engine. */
};

struct buffer_stats buffer_stats(void);

/* Counts and logs an allocation; buffer_new() does so itself. */
void buffer_count_allocation(enum memory_use use, size_t bytes);
void buffer_count_copy(size_t bytes);
