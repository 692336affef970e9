/* Large blocks straight from the kernel, so that freeing one returns its memory at once. Blocks of one
 * use lie side by side in huge pages, which spares streamed weights most of their TLB misses and a load
 * most of its page faults. Any thread. Nothing is charged here. */
#pragma once

#include "mem/budget.h"

/* Page-aligned, or NULL. */
void *pages_map(enum memory_use use, size_t bytes);
void pages_unmap(void *block, size_t bytes);

/* Gives back the unused ends of the huge pages that are being filled. */
void pages_trim(void);

enum {
    RECYCLER_SPANS = 16
};

/* While one is active, the blocks that its thread frees serve that thread's next ones. A load frees each
 * weight as it packs it, and getting fresh pages from the kernel takes longer than the packing. */
struct page_recycler {
    struct page_span {
        char *start;
        size_t bytes;
    } spans[RECYCLER_SPANS];
};

void page_recycler_init(struct page_recycler *recycler);
void page_recycler_fini(struct page_recycler *recycler);
