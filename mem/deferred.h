/* Buffers of a load that take no memory until they are first read, by buffer_data() or view_data(). Weights
 * that the caches hold already are then read one at a time and dropped, or never read.
 *
 * A read cannot report a failure. So a buffer that cannot be filled reads as arbitrary bytes, and its
 * deferral keeps the failure. Whoever is about to publish anything made from such bytes calls
 * deferral_check() first. */
#pragma once

#include "mem/buffer.h"

/* Those of one load, for one thread at a time. Start from zeroes. It outlives its unread buffers. */
struct deferral {
    /* Private. */
    struct list unread;
    status *failure;
    void *blank; /* Untouched pages, as many as the largest buffer has. */
    size_t blank_bytes;
};

void deferral_fini(struct deferral *deferral);

/* Makes it this thread's, or none for NULL. */
void deferral_enter(struct deferral *deferral);

/* The first failure of this thread's deferral, if it has one. */
status *deferral_check(void);

/* Fills those of this thread's deferral that are still unread and in use, and checks. */
status *deferral_complete(void);

struct filler {
    status *(*fill)(void *context, void *destination, size_t bytes);
    void (*release)(void *context); /* Optional. Follows the filling, or the buffer's end without one. */
};

/* In this thread's deferral, or filled at once if there is none. It is charged as MEMORY_MODEL once it is
 * filled. It keeps a copy of `context`, and `release` follows a failure too. */
status *buffer_new_deferred(size_t bytes, const struct filler *filler, void *context, size_t context_bytes,
                            struct buffer **out_buffer);
