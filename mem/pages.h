/* Large blocks straight from the kernel, so that freeing one returns its memory at once. Blocks of one
 * use lie side by side in huge pages, which spares streamed weights most of their TLB misses and a load
 * most of its page faults. Any thread. Nothing is charged here. */
#pragma once

#include "mem/budget.h"

/* Zeroed and page-aligned, or NULL. */
void *pages_map(enum memory_use use, size_t bytes);
void pages_unmap(void *block, size_t bytes);

/* Gives back the unused ends of the huge pages that are being filled. */
void pages_trim(void);
