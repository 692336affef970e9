#include "mem/pool.h"

#include "mem/claim.h"

#include <pthread.h>

enum {
    SMALLEST_CLASS_BYTES = 256,
    CLASSES_PER_DOUBLING = 4,
    CLASS_COUNT = 64 * CLASSES_PER_DOUBLING,
    /* A request may take an idle buffer up to this many classes larger than its own, so that a stream of
     * varied sizes keeps a few buffers warm and not one of every class. */
    LARGER_CLASSES = 4,
    /* A workspace is soon given back, so any idle buffer up to this size is better than fresh pages. */
    SMALL_WORKSPACE_BYTES = 4 << 20,
    /* Bounds the bookkeeping of a pool full of tiny buffers. */
    MAX_IDLE_ENTRIES = 4096,
};

static void reclaim(struct reclaimer *reclaimer, size_t wanted_bytes);

static struct {
    pthread_mutex_t lock;
    struct list idle[CLASS_COUNT]; /* Most recently used first. */
    uint64_t last_used[CLASS_COUNT];
    uint64_t clock;
    atomic_size_t limit_bytes;
    struct pool_stats stats;
    struct reclaimer reclaimer;
} pool = { .lock = PTHREAD_MUTEX_INITIALIZER, .limit_bytes = 256 * MIB, .reclaimer = { reclaim } };

__attribute__((constructor)) static void pool_init(void)
{
    for (int size_class = 0; size_class < CLASS_COUNT; size_class++)
        list_init(&pool.idle[size_class]);
    budget_add_reclaimer(&pool.reclaimer);
}

static int floor_log2(size_t value)
{
    return 63 - __builtin_clzll(value);
}

size_t pool_class_bytes(size_t bytes)
{
    if (bytes > SIZE_MAX / 4)
        return bytes;
    bytes = MAX(bytes, SMALLEST_CLASS_BYTES);
    return align_up(bytes, ((size_t)1 << floor_log2(bytes)) / CLASSES_PER_DOUBLING);
}

static int class_of(size_t class_bytes)
{
    int doubling = floor_log2(class_bytes);

    return doubling * CLASSES_PER_DOUBLING + (int)(class_bytes >> (doubling - 2)) % CLASSES_PER_DOUBLING;
}

static void unlink_idle(struct buffer *buffer)
{
    list_remove(&buffer->link);
    pool.stats.entries--;
    pool.stats.bytes -= buffer->bytes;
}

static struct buffer *stalest(void)
{
    int oldest = -1;

    for (int size_class = 0; size_class < CLASS_COUNT; size_class++) {
        if (!list_is_empty(&pool.idle[size_class]) &&
            (oldest < 0 || pool.last_used[size_class] < pool.last_used[oldest]))
            oldest = size_class;
    }
    return LIST_LAST(&pool.idle[oldest], struct buffer, link);
}

/* Called with the lock, and unlocks before it frees, since unmapping is slow. */
static void shrink_and_unlock(size_t kept_bytes)
{
    struct list evicted = LIST_INITIALIZER(evicted);

    while (pool.stats.bytes > kept_bytes || pool.stats.entries > MAX_IDLE_ENTRIES) {
        struct buffer *buffer = stalest();

        unlink_idle(buffer);
        list_append(&evicted, &buffer->link);
        pool.stats.evictions++;
    }
    pthread_mutex_unlock(&pool.lock);
    LIST_FOR_EACH_SAFE(struct buffer, buffer, &evicted, link)
        buffer_destroy(buffer);
}

static void recycle(struct buffer *buffer)
{
    int size_class = class_of(buffer->bytes);

    pthread_mutex_lock(&pool.lock);
    if (buffer->bytes > pool.limit_bytes) {
        pthread_mutex_unlock(&pool.lock);
        buffer_destroy(buffer);
        return;
    }
    budget_transfer(buffer->use, MEMORY_POOLED, buffer->bytes);
    buffer->use = MEMORY_POOLED;
    list_prepend(&pool.idle[size_class], &buffer->link);
    pool.last_used[size_class] = ++pool.clock;
    pool.stats.entries++;
    pool.stats.bytes += buffer->bytes;
    shrink_and_unlock(pool.limit_bytes);
}

static struct buffer *take_idle(enum memory_use use, size_t class_bytes)
{
    int first = class_of(class_bytes);
    int last = MAX(first + LARGER_CLASSES, use == MEMORY_WORKSPACE ? class_of(SMALL_WORKSPACE_BYTES) : 0);
    struct buffer *buffer = NULL;

    pthread_mutex_lock(&pool.lock);
    for (int size_class = first; !buffer && size_class <= MIN(last, CLASS_COUNT - 1); size_class++)
        buffer = LIST_FIRST(&pool.idle[size_class], struct buffer, link);
    if (buffer && !budget_admits(use, buffer->bytes))
        buffer = NULL;
    if (buffer) {
        unlink_idle(buffer);
        pool.stats.hits++;
    } else {
        pool.stats.misses++;
    }
    pthread_mutex_unlock(&pool.lock);
    return buffer;
}

status *pool_acquire(enum memory_use use, size_t bytes, struct buffer **out_buffer)
{
    size_t class_bytes = pool_class_bytes(bytes);
    struct buffer *buffer = take_idle(use, class_bytes);

    if (buffer) {
        budget_transfer(MEMORY_POOLED, use, buffer->bytes);
        buffer_init(buffer, use, buffer->data, buffer->bytes, recycle);
    } else if (class_bytes <= pool.limit_bytes && budget_admits(use, class_bytes) &&
               status_consume(buffer_new(use, class_bytes, &buffer))) {
        buffer->release = recycle;
    } else {
        /* Too large to keep, or the budget has no room for the rounding. */
        TRY(buffer_new(use, bytes, &buffer));
    }
    *out_buffer = buffer;
    return NULL;
}

static void reclaim(struct reclaimer *reclaimer, size_t wanted_bytes)
{
    pthread_mutex_lock(&pool.lock);
    shrink_and_unlock(pool.stats.bytes - MIN(wanted_bytes, pool.stats.bytes));
}

void pool_set_limit(size_t limit_bytes)
{
    pthread_mutex_lock(&pool.lock);
    pool.limit_bytes = limit_bytes;
    shrink_and_unlock(limit_bytes);
}

void pool_trim(void)
{
    reclaim(&pool.reclaimer, SIZE_MAX);
}

struct pool_stats pool_stats(void)
{
    pthread_mutex_lock(&pool.lock);
    struct pool_stats stats = pool.stats;
    pthread_mutex_unlock(&pool.lock);
    return stats;
}
