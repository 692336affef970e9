#include "mem/unmap.h"

#include "base/arithmetic.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Smaller blocks stay in the heap, and cost no system call. Mappings of any size can come by the thousand. */
#define SLOW_HEAP_FROM_BYTES MIB

/* The kernel holds the lock on the address space meanwhile, which every page fault and mmap() waits for. */
#define PIECE_BYTES (8 * MIB)

struct mapping {
    enum mapping_kind kind;
    char *start;
    size_t bytes;
    struct mapping *next;
};

static _Thread_local void (*helper)(void *context);
static _Thread_local void *helper_context;

static _Atomic(struct mapping *) pending;
static atomic_size_t pending_bytes;
static pthread_mutex_t finishing = PTHREAD_MUTEX_INITIALIZER;

static void unmap_now(const struct mapping *mapping)
{
    if (mapping->kind == MAPPING_HEAP) {
        free(mapping->start);
        return;
    }
    for (size_t done = 0; done < mapping->bytes; done += PIECE_BYTES) {
        size_t bytes = MIN(mapping->bytes - done, PIECE_BYTES);

        if (mapping->kind == MAPPING_WIPED)
            madvise(mapping->start + done, bytes, MADV_REMOVE);
        munmap(mapping->start + done, bytes);
    }
}

void unmap(enum mapping_kind kind, void *start, size_t bytes)
{
    bool is_slow = kind != MAPPING_HEAP || bytes >= SLOW_HEAP_FROM_BYTES;
    struct mapping *later = helper && is_slow ? malloc(sizeof *later) : NULL;

    if (!later) {
        unmap_now(&(struct mapping){ kind, start, bytes });
        return;
    }
    *later = (struct mapping){ kind, start, bytes, pending };
    pending_bytes += bytes;
    while (!atomic_compare_exchange_weak(&pending, &later->next, later))
        continue;
    helper(helper_context);
}

void unmap_set_helper(void (*call_helper)(void *context), void *context)
{
    helper = call_helper;
    helper_context = context;
}

size_t unmap_pending_bytes(void)
{
    return pending_bytes;
}

void unmap_finish(void)
{
    if (helper)
        return;
    pthread_mutex_lock(&finishing);
    for (struct mapping *mapping = atomic_exchange(&pending, NULL), *next; mapping; mapping = next) {
        next = mapping->next;
        unmap_now(mapping);
        pending_bytes -= mapping->bytes;
        free(mapping);
    }
    pthread_mutex_unlock(&finishing);
}
