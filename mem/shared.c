#include "mem/shared.h"

#include "base/text.h"
#include "mem/claim.h"
#include "mem/pool.h"
#include "mem/unmap.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#define POOL_IDLE_BYTES (256 * MIB)
#define ALL_IDLE_BYTES GIB
/* Clearing more would hold up the caller, while a new memfd is zero for free. */
#define MAX_CLEARED_BYTES (4 * MIB)

enum {
    POOL_IDLE_BUFFERS = 256,
    ALL_IDLE_BUFFERS = SHARED_MAX_BUFFERS / 4,
};

struct idle_list {
    struct list buffers; /* Most recently used first. */
    size_t count;
    size_t bytes;
};

struct shared_pool {
    struct shared_owner owner;
    struct idle_list idle;
    struct list retired;
    atomic_bool has_retired;
    bool is_closed;
    size_t references; /* Its opener's, and one for each buffer that is mapped. */
    atomic_size_t bytes;
    uint64_t last_number;
};

struct shared_buffer {
    struct buffer buffer; /* Its link is in the list of all idle buffers. */
    struct shared_pool *pool;
    uint64_t number;
    int fd;
    bool is_slab;
    atomic_bool is_discarded;
    struct list pool_link;
};

static void reclaim(struct reclaimer *reclaimer, size_t wanted_bytes);

/* One lock serves all pools, since a shortage of memory reaches into each of them. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct idle_list all_idle = { LIST_INITIALIZER(all_idle.buffers) };
static atomic_size_t mapped_buffers;

__attribute__((constructor)) static void register_reclaimer(void)
{
    static struct reclaimer reclaimer = { reclaim };

    budget_add_reclaimer(&reclaimer);
}

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static struct shared_buffer *shared_of(const struct buffer *buffer)
{
    return CONTAINER_OF(buffer, struct shared_buffer, buffer);
}

static void unlock_and_unref(struct shared_pool *pool)
{
    bool is_last = --pool->references == 0;

    pthread_mutex_unlock(&lock);
    if (is_last)
        free(pool);
}

static void destroy(struct shared_buffer *shared, enum mapping_kind kind)
{
    struct shared_pool *pool = shared->pool;
    size_t bytes = shared->buffer.bytes;

    /* First, so that the pages go with the mapping. */
    if (shared->fd >= 0)
        close(shared->fd);
    unmap(kind, shared->buffer.data, bytes + page_bytes());
    mapped_buffers--;
    pool->bytes -= bytes;
    budget_release(shared->buffer.use, bytes);
    pool->owner.release(pool->owner.context, bytes);

    pthread_mutex_lock(&lock);
    if (shared->fd < 0 && !pool->is_closed) {
        list_append(&pool->retired, &shared->pool_link);
        pool->has_retired = true;
    } else {
        free(shared);
    }
    unlock_and_unref(pool);
}

static void unlink_idle(struct shared_buffer *shared)
{
    list_remove(&shared->buffer.link);
    list_remove(&shared->pool_link);
    all_idle.count--;
    all_idle.bytes -= shared->buffer.bytes;
    shared->pool->idle.count--;
    shared->pool->idle.bytes -= shared->buffer.bytes;
}

static void unlock_and_free(struct list *evicted)
{
    pthread_mutex_unlock(&lock);
    LIST_FOR_EACH_SAFE(struct shared_buffer, shared, evicted, pool_link) {
        /* An idle client's mapping would keep the pages alive. */
        destroy(shared, MAPPING_WIPED);
    }
}

/* Called with the lock, and releases it. Brings `pool`, or all pools for NULL, within these bounds. */
static void evict_and_unlock(struct shared_pool *pool, size_t kept_buffers, size_t kept_bytes)
{
    const struct idle_list *idle = pool ? &pool->idle : &all_idle;
    struct list evicted = LIST_INITIALIZER(evicted);

    while (idle->count > kept_buffers || idle->bytes > kept_bytes) {
        struct shared_buffer *shared = pool ? LIST_LAST(&idle->buffers, struct shared_buffer, pool_link)
                                            : LIST_LAST(&idle->buffers, struct shared_buffer, buffer.link);

        unlink_idle(shared);
        list_append(&evicted, &shared->pool_link);
    }
    unlock_and_free(&evicted);
}

static void reclaim(struct reclaimer *reclaimer, size_t wanted_bytes)
{
    pthread_mutex_lock(&lock);
    evict_and_unlock(NULL, SIZE_MAX, all_idle.bytes - MIN(wanted_bytes, all_idle.bytes));
}

void shared_trim(void)
{
    reclaim(NULL, SIZE_MAX);
}

static void recycle(struct buffer *buffer)
{
    struct shared_buffer *shared = shared_of(buffer);
    struct shared_pool *pool = shared->pool;

    pthread_mutex_lock(&lock);
    if (pool->is_closed || shared->is_discarded || shared->fd >= 0) {
        pthread_mutex_unlock(&lock);
        destroy(shared, MAPPING_PLAIN);
        return;
    }
    budget_transfer(MEMORY_SHARED, MEMORY_POOLED, buffer->bytes);
    buffer->use = MEMORY_POOLED;
    list_prepend(&all_idle.buffers, &buffer->link);
    list_prepend(&pool->idle.buffers, &shared->pool_link);
    all_idle.count++;
    all_idle.bytes += buffer->bytes;
    pool->idle.count++;
    pool->idle.bytes += buffer->bytes;
    if (pool->idle.count > POOL_IDLE_BUFFERS || pool->idle.bytes > POOL_IDLE_BYTES)
        evict_and_unlock(pool, POOL_IDLE_BUFFERS, POOL_IDLE_BYTES);
    else
        evict_and_unlock(NULL, ALL_IDLE_BUFFERS, ALL_IDLE_BYTES);
}

status *shared_pool_new(const struct shared_owner *owner, struct shared_pool **out_pool)
{
    struct shared_pool *pool = calloc(1, sizeof *pool);

    TRY_ALLOC(pool);
    pool->owner = *owner;
    pool->references = 1;
    list_init(&pool->idle.buffers);
    list_init(&pool->retired);
    *out_pool = pool;
    return NULL;
}

void shared_pool_close(struct shared_pool *pool)
{
    pthread_mutex_lock(&lock);
    pool->is_closed = true;
    evict_and_unlock(pool, 0, 0);
    pthread_mutex_lock(&lock);
    LIST_FOR_EACH_SAFE(struct shared_buffer, shared, &pool->retired, pool_link)
        free(shared);
    unlock_and_unref(pool);
}

/* The tightest fit that wastes at most half of itself. */
static struct buffer *take_idle(struct shared_pool *pool, size_t bytes, bool is_slab)
{
    struct shared_buffer *best = NULL;

    pthread_mutex_lock(&lock);
    LIST_FOR_EACH(struct shared_buffer, shared, &pool->idle.buffers, pool_link) {
        size_t offered = shared->buffer.bytes;

        if (shared->is_slab == is_slab && offered >= bytes && offered / 2 <= bytes &&
            (!best || offered < best->buffer.bytes))
            best = shared;
    }
    if (best && !budget_admits(MEMORY_SHARED, best->buffer.bytes))
        best = NULL;
    if (best)
        unlink_idle(best);
    pthread_mutex_unlock(&lock);
    return best ? &best->buffer : NULL;
}

static status *map_new_file(size_t bytes, int *out_fd, void **out_data)
{
    size_t file_bytes = bytes + page_bytes();
    SCOPED(close) int fd = memfd_create("inferd-tensor", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0 || ftruncate(fd, (off_t)file_bytes) != 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return status_from_errno(errno, "cannot create %s of shared memory", bytes_text(bytes).text);
    *out_data = mmap(NULL, file_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (*out_data == MAP_FAILED)
        return status_from_errno(errno, "cannot map %s of shared memory", bytes_text(bytes).text);
    *out_fd = TAKE_FD(fd);
    return NULL;
}

static status *charge_and_map(size_t bytes, int *out_fd, void **out_data)
{
    if (mapped_buffers >= SHARED_MAX_BUFFERS)
        return status_new(STATUS_OVERLOADED, "the limit of %d shared buffers is reached", SHARED_MAX_BUFFERS);
    TRY(budget_charge(MEMORY_SHARED, bytes));

    status *failure = map_new_file(bytes, out_fd, out_data);
    if (failure)
        budget_release(MEMORY_SHARED, bytes);
    return failure;
}

static status *create(struct shared_pool *pool, size_t bytes, struct buffer **out_buffer)
{
    SCOPED(free) struct shared_buffer *shared = calloc(1, sizeof *shared);
    void *data = NULL;

    TRY_ALLOC(shared);
    TRY(pool->owner.charge(pool->owner.context, bytes));
    status *failure = charge_and_map(bytes, &shared->fd, &data);
    if (failure) {
        pool->owner.release(pool->owner.context, bytes);
        return failure;
    }
    mapped_buffers++;
    pool->bytes += bytes;
    buffer_count_allocation(MEMORY_SHARED, bytes);
    buffer_init(&shared->buffer, MEMORY_SHARED, data, bytes, recycle);
    shared->pool = pool;
    pthread_mutex_lock(&lock);
    pool->references++;
    shared->number = ++pool->last_number;
    pthread_mutex_unlock(&lock);
    *out_buffer = &TAKE(shared)->buffer;
    return NULL;
}

/* Those of one group count against its limits, whichever of its pools they wait in. */
static void evict_idle_of(const void *group)
{
    struct list evicted = LIST_INITIALIZER(evicted);

    pthread_mutex_lock(&lock);
    LIST_FOR_EACH_SAFE(struct shared_buffer, shared, &all_idle.buffers, buffer.link) {
        if (shared->pool->owner.group == group) {
            unlink_idle(shared);
            list_append(&evicted, &shared->pool_link);
        }
    }
    unlock_and_free(&evicted);
}

static status *acquire(struct shared_pool *pool, size_t bytes, bool zeroed, bool is_slab,
                       struct buffer **out_buffer)
{
    size_t exact_bytes = align_up(MAX(bytes, 1), page_bytes());
    struct buffer *buffer =
        zeroed && bytes > MAX_CLEARED_BYTES ? NULL : take_idle(pool, exact_bytes, is_slab);

    if (buffer) {
        budget_transfer(MEMORY_POOLED, MEMORY_SHARED, buffer->bytes);
        buffer_init(buffer, MEMORY_SHARED, buffer->data, buffer->bytes, recycle);
        if (zeroed)
            memset(buffer->data, 0, bytes);
        *out_buffer = buffer;
        return NULL;
    }
    if (status_consume(create(pool, align_up(pool_class_bytes(exact_bytes), page_bytes()), out_buffer)))
        return NULL;
    evict_idle_of(pool->owner.group);
    return create(pool, exact_bytes, out_buffer);
}

status *shared_pool_acquire(struct shared_pool *pool, size_t bytes, bool zeroed, struct buffer **out_buffer)
{
    return acquire(pool, bytes, zeroed, false, out_buffer);
}

status *shared_pool_acquire_slab(struct shared_pool *pool, size_t bytes, struct buffer **out_buffer)
{
    TRY(acquire(pool, bytes, false, true, out_buffer));
    shared_of(*out_buffer)->is_slab = true;
    return NULL;
}

size_t shared_pool_take_retired(struct shared_pool *pool, uint64_t *out_numbers, size_t capacity)
{
    size_t count = 0;

    if (!pool->has_retired)
        return 0;
    pthread_mutex_lock(&lock);
    LIST_FOR_EACH_SAFE(struct shared_buffer, shared, &pool->retired, pool_link) {
        if (count == capacity)
            break;
        out_numbers[count++] = shared->number;
        list_remove(&shared->pool_link);
        free(shared);
    }
    pool->has_retired = !list_is_empty(&pool->retired);
    pthread_mutex_unlock(&lock);
    return count;
}

size_t shared_pool_bytes(const struct shared_pool *pool)
{
    return pool->bytes;
}

bool buffer_is_shared(const struct buffer *buffer)
{
    return buffer->release == recycle;
}

uint64_t shared_buffer_number(const struct buffer *buffer)
{
    return shared_of(buffer)->number;
}

int shared_buffer_descriptor(const struct buffer *buffer)
{
    return shared_of(buffer)->fd;
}

void shared_buffer_mark_sent(struct buffer *buffer)
{
    shared_of(buffer)->fd = -1;
}

void shared_buffer_discard(struct buffer *buffer)
{
    shared_of(buffer)->is_discarded = true;
}
