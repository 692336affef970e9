#include "mem/pages.h"

#include "mem/unmap.h"

#include <pthread.h>
#include <sys/mman.h>

#define HUGE_PAGE_BYTES (2 * MIB)
#define REGION_BYTES (32 * MIB)
/* What a recycler holds is charged to nobody, so it comes out of the budget's headroom. */
#define MAX_RECYCLED_BYTES (32 * MIB)

/* The unused end of the region that each use is filling. Uses stay apart because freeing a block splits
 * the huge page that its neighbours live in. */
static struct page_span regions[MEMORY_USE_COUNT];

static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;

static _Thread_local struct page_recycler *active;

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

static void drop_region(struct page_span *region)
{
    if (region->bytes)
        munmap(region->start, region->bytes);
    *region = (struct page_span){ 0 };
}

static void *cut_block(struct page_span *span, size_t bytes)
{
    char *block = span->start;

    span->start += bytes;
    span->bytes -= bytes;
    return block;
}

static struct page_span *find_tightest(size_t bytes)
{
    struct page_span *tightest = NULL;

    for (struct page_span *span = active->spans; span < active->spans + RECYCLER_SPANS; span++) {
        if (span->bytes >= bytes && (!tightest || span->bytes < tightest->bytes))
            tightest = span;
    }
    return tightest;
}

/* Joins the block to its neighbours. It takes the place of the smallest span, which is usually empty. */
static void recycle(struct page_span freed)
{
    size_t held_bytes = freed.bytes;

    for (struct page_span *span = active->spans; span < active->spans + RECYCLER_SPANS; span++) {
        held_bytes += span->bytes;
        if (span->bytes &&
            (span->start + span->bytes == freed.start || freed.start + freed.bytes == span->start)) {
            freed = (struct page_span){ MIN(span->start, freed.start), span->bytes + freed.bytes };
            span->bytes = 0;
        }
    }
    struct page_span *place = held_bytes <= MAX_RECYCLED_BYTES ? find_tightest(0) : &freed;
    drop_region(place);
    *place = freed;
}

void *pages_map(enum memory_use use, size_t bytes)
{
    struct page_span *region = &regions[use];

    bytes = whole_pages(bytes);
    struct page_span *recycled = active ? find_tightest(bytes) : NULL;
    if (recycled)
        return cut_block(recycled, bytes);
    if (bytes > REGION_BYTES / 2)
        return map_aligned(bytes);

    pthread_mutex_lock(&regions_lock);
    if (region->bytes < bytes) {
        drop_region(region);
        region->start = map_aligned(REGION_BYTES);
        region->bytes = region->start ? REGION_BYTES : 0;
    }
    void *block = region->start ? cut_block(region, bytes) : NULL;
    pthread_mutex_unlock(&regions_lock);
    return block;
}

void pages_unmap(void *block, size_t bytes)
{
    if (active)
        recycle((struct page_span){ block, whole_pages(bytes) });
    else
        unmap(MAPPING_PLAIN, block, whole_pages(bytes));
}

void pages_trim(void)
{
    pthread_mutex_lock(&regions_lock);
    for (int use = 0; use < MEMORY_USE_COUNT; use++)
        drop_region(&regions[use]);
    pthread_mutex_unlock(&regions_lock);
}

void page_recycler_init(struct page_recycler *recycler)
{
    *recycler = (struct page_recycler){ 0 };
    active = recycler;
}

void page_recycler_fini(struct page_recycler *recycler)
{
    active = NULL;
    for (int index = 0; index < RECYCLER_SPANS; index++)
        drop_region(&recycler->spans[index]);
}
