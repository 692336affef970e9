#include "mem/pages.h"

#include <pthread.h>
#include <sys/mman.h>

#define HUGE_PAGE_BYTES (2 * MIB)
#define REGION_BYTES (32 * MIB)

/* The unused end of the region that each use is filling. Uses stay apart because freeing a block splits
 * the huge page that its neighbours live in. */
static struct region {
    char *start;
    size_t bytes;
} regions[MEMORY_USE_COUNT];

static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;

static size_t whole_pages(size_t bytes)
{
    return align_up(bytes, (size_t)getpagesize());
}

static char *map_aligned(size_t bytes)
{
    char *mapped =
        mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (mapped == MAP_FAILED)
        return NULL;
    size_t lead_bytes = -(uintptr_t)mapped & (HUGE_PAGE_BYTES - 1);
    if (lead_bytes)
        munmap(mapped, lead_bytes);
    munmap(mapped + lead_bytes + bytes, HUGE_PAGE_BYTES - lead_bytes);
    madvise(mapped + lead_bytes, bytes, MADV_HUGEPAGE);
    return mapped + lead_bytes;
}

static void drop_region(struct region *region)
{
    if (region->bytes)
        munmap(region->start, region->bytes);
    *region = (struct region){ 0 };
}

void *pages_map(enum memory_use use, size_t bytes)
{
    struct region *region = &regions[use];

    bytes = whole_pages(bytes);
    if (bytes > REGION_BYTES / 2)
        return map_aligned(bytes);

    pthread_mutex_lock(&regions_lock);
    if (region->bytes < bytes) {
        drop_region(region);
        region->start = map_aligned(REGION_BYTES);
        region->bytes = region->start ? REGION_BYTES : 0;
    }
    char *block = region->start;
    if (block) {
        region->start += bytes;
        region->bytes -= bytes;
    }
    pthread_mutex_unlock(&regions_lock);
    return block;
}

void pages_unmap(void *block, size_t bytes)
{
    munmap(block, whole_pages(bytes));
}

void pages_trim(void)
{
    pthread_mutex_lock(&regions_lock);
    for (int use = 0; use < MEMORY_USE_COUNT; use++)
        drop_region(&regions[use]);
    pthread_mutex_unlock(&regions_lock);
}
