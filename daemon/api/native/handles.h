/* A connection's names for tensors in the memory that it shares with the daemon. */
#pragma once

#include "base/table.h"
#include "daemon/access/process.h"
#include "daemon/loop/offload.h"
#include "mem/shared.h"
#include "proto/native/native.h"

struct extent;

struct handles {
    struct process *process; /* Borrowed. */
    struct table table;
    uint64_t last_number;
    struct shared_pool *pool; /* NULL until handles_open_pool(). */
};

void handles_init(struct handles *handles, struct process *process);

/* Much memory is freed a moment later, off the loop. */
void handles_fini(struct handles *handles, struct offload *offload);

/* Does nothing if it is open. */
status *handles_open_pool(struct handles *handles);

/* An uninitialised or zeroed tensor from the open pool. Any thread. */
status *handles_allocate(const struct handles *handles, enum dtype dtype, const struct shape *shape,
                         bool zeroed, struct view *out_view);

/* Gives a shared view a new handle, and describes it for a reply. If `buffer_bytes` is set there, the reply
 * must bring the buffer's descriptor. */
status *handles_add(struct handles *handles, const struct view *view, struct native_tensor *out_tensor);

/* The same for an extent of a slab. */
status *handles_add_extent(struct handles *handles, struct extent *extent, struct native_tensor *out_tensor);

status *handles_acquire_extent(const struct handles *handles, uint64_t number, struct extent **out_extent);

/* Borrowed. */
status *handles_find(const struct handles *handles, uint64_t number, const struct view **out_view);

/* A reference to the tensor, or the part of it, that a request names. */
status *handles_resolve(const struct handles *handles, const struct native_tensor *tensor,
                        struct view *out_view);

/* Releases all those that are handles, and fails if one is not. */
status *handles_release(struct handles *handles, const uint64_t *numbers, size_t count, bool discard);
