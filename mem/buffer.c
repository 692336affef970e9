#include "mem/buffer.h"

#include "base/log.h"
#include "base/text.h"
#include "mem/pages.h"

#if defined(__SANITIZE_ADDRESS__) || defined(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
/* The sanitizer guards heap blocks only. */
#define MAPPED_FROM_BYTES (256 * MIB)
#define SLACK_BYTES 0
#else
#define MAPPED_FROM_BYTES (32 * KIB)
#define SLACK_BYTES BUFFER_SLACK_BYTES
#endif

static atomic_size_t live;
static atomic_size_t live_bytes;
static _Atomic uint64_t allocations;
static _Atomic uint64_t copied_bytes;

static bool is_counted(enum memory_use use)
{
    return use == MEMORY_WORKSPACE || use == MEMORY_TENSORS || use == MEMORY_SHARED;
}

static void *allocate(enum memory_use use, size_t bytes)
{
    if (bytes >= MAPPED_FROM_BYTES)
        return pages_map(use, bytes + BUFFER_SLACK_BYTES);
    return aligned_alloc(BUFFER_ALIGNMENT, align_up(MAX(bytes, 1) + SLACK_BYTES, BUFFER_ALIGNMENT));
}

status *buffer_new(enum memory_use use, size_t bytes, struct buffer **out_buffer)
{
    SCOPED(free) struct buffer *buffer = malloc(sizeof *buffer);

    TRY_ALLOC(buffer);
    TRY(budget_charge(use, bytes));
    void *data = allocate(use, bytes);
    if (!data) {
        budget_release(use, bytes);
        return status_new(STATUS_OVERLOADED, "out of memory: the system refused %s (%s)",
                          bytes_text(bytes).text, memory_use_name(use));
    }
    buffer_count_allocation(use, bytes);
    buffer_init(buffer, use, data, bytes, buffer_destroy);
    *out_buffer = TAKE(buffer);
    return NULL;
}

void buffer_init(struct buffer *buffer, enum memory_use use, void *data, size_t bytes,
                 void (*release)(struct buffer *buffer))
{
    *buffer =
        (struct buffer){ .data = data, .bytes = bytes, .use = use, .references = 1, .release = release };
    list_init(&buffer->link);
    if (is_counted(use)) {
        live++;
        live_bytes += bytes;
    }
}

void buffer_destroy(struct buffer *buffer)
{
    if (buffer->bytes >= MAPPED_FROM_BYTES)
        pages_unmap(buffer->data, buffer->bytes + BUFFER_SLACK_BYTES);
    else
        free(buffer->data);
    budget_release(buffer->use, buffer->bytes);
    free(buffer);
}

struct buffer *buffer_ref(struct buffer *buffer)
{
    if (buffer)
        atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
    return buffer;
}

void buffer_unref(struct buffer *buffer)
{
    if (!buffer || atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) != 1)
        return;
    if (is_counted(buffer->use)) {
        live--;
        live_bytes -= buffer->bytes;
    }
    buffer->release(buffer);
}

struct buffer_stats buffer_stats(void)
{
    return (struct buffer_stats){ live, live_bytes, allocations, copied_bytes };
}

void buffer_count_allocation(enum memory_use use, size_t bytes)
{
    if (is_counted(use))
        allocations++;
    /* A file has thousands of tensors, which live only until they are packed. */
    if (use != MEMORY_MODEL)
        log_debug("allocated %zu bytes for %s", bytes, memory_use_name(use));
}

void buffer_count_copy(size_t bytes)
{
    copied_bytes += bytes;
}
