/* Giving memory back takes the kernel about a millisecond for 4 MiB, which the event loop cannot spare. A
 * thread that has a helper leaves large blocks pending, for other threads to finish. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum mapping_kind {
    MAPPING_PLAIN,
    MAPPING_WIPED, /* Of a shared file whose pages go too, though a client has them mapped. */
    MAPPING_HEAP,  /* From malloc(). */
};

void unmap(enum mapping_kind kind, void *start, size_t bytes);

/* For this thread alone. `call_helper` has another thread call unmap_finish(). NULL ends the help. */
void unmap_set_helper(void (*call_helper)(void *context), void *context);

size_t unmap_pending_bytes(void);

/* Returns once all that was pending is gone, or at once on a thread that has a helper. */
void unmap_finish(void);
