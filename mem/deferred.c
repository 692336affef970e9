#include "mem/deferred.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

struct deferred_buffer {
    struct buffer buffer; /* First, as buffer_destroy() frees it. Its link is in the list of the unread. */
    struct deferral *deferral;
    const struct filler *filler;
    max_align_t context[];
};

static _Thread_local struct deferral *current;

static void drop_blank(struct deferral *deferral)
{
    if (deferral->blank)
        munmap(TAKE(deferral->blank), deferral->blank_bytes);
}

void deferral_fini(struct deferral *deferral)
{
    drop_blank(deferral);
    status_free(deferral->failure);
    *deferral = (struct deferral){ 0 };
}

void deferral_enter(struct deferral *deferral)
{
    if (deferral && !deferral->unread.next)
        list_init(&deferral->unread);
    current = deferral;
}

status *deferral_check(void)
{
    return current && current->failure ? status_clone(current->failure) : NULL;
}

status *deferral_complete(void)
{
    while (!list_is_empty(&current->unread))
        buffer_fetch(LIST_FIRST(&current->unread, struct buffer, link));
    return deferral_check();
}

static void end_deferring(struct deferred_buffer *deferred)
{
    list_remove(&deferred->buffer.link);
    if (deferred->filler->release)
        deferred->filler->release(deferred->context);
}

static void release_unfilled(struct buffer *buffer)
{
    if (!buffer->data)
        end_deferring(CONTAINER_OF(buffer, struct deferred_buffer, buffer));
    free(buffer);
}

static status *fill(struct deferred_buffer *deferred)
{
    struct buffer *buffer = &deferred->buffer;
    SCOPED(free) struct buffer *storage = NULL;

    TRY(buffer_new(MEMORY_MODEL, buffer->bytes, &storage));
    buffer->data = storage->data;
    buffer->release = storage->release;
    return deferred->filler->fill(deferred->context, buffer->data, buffer->bytes);
}

void *buffer_fetch(struct buffer *buffer)
{
    struct deferred_buffer *deferred = CONTAINER_OF(buffer, struct deferred_buffer, buffer);
    struct deferral *deferral = deferred->deferral;
    status *failure = deferral->failure ? NULL : fill(deferred);

    /* A filler can read other deferred buffers, whose failure then came first. */
    if (deferral->failure)
        status_free(failure);
    else
        deferral->failure = failure;
    if (!buffer->data)
        buffer->data = deferral->blank;
    end_deferring(deferred);
    return buffer->data;
}

/* Now, while a failure can still be reported. */
static status *reserve_blank(struct deferral *deferral, size_t bytes)
{
    if (bytes <= deferral->blank_bytes)
        return NULL;

    void *blank =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (blank == MAP_FAILED)
        return status_from_errno(errno, "cannot reserve addresses for a tensor");
    drop_blank(deferral);
    deferral->blank = blank;
    deferral->blank_bytes = bytes;
    return NULL;
}

static status *defer(size_t bytes, const struct filler *filler, const void *context, size_t context_bytes,
                     struct buffer **out_buffer)
{
    struct deferred_buffer *deferred;

    TRY(deferral_check());
    TRY(reserve_blank(current, bytes + BUFFER_SLACK_BYTES));
    TRY_ALLOC(deferred = malloc(sizeof *deferred + context_bytes));
    buffer_init(&deferred->buffer, MEMORY_MODEL, NULL, bytes, release_unfilled);
    deferred->deferral = current;
    deferred->filler = filler;
    memcpy(deferred->context, context, context_bytes);
    list_append(&current->unread, &deferred->buffer.link);
    *out_buffer = &deferred->buffer;
    return NULL;
}

static status *fill_at_once(size_t bytes, const struct filler *filler, void *context,
                            struct buffer **out_buffer)
{
    SCOPED(buffer_unref) struct buffer *buffer = NULL;

    TRY(buffer_new(MEMORY_MODEL, bytes, &buffer));
    TRY(filler->fill(context, buffer->data, bytes));
    *out_buffer = TAKE(buffer);
    return NULL;
}

status *buffer_new_deferred(size_t bytes, const struct filler *filler, void *context, size_t context_bytes,
                            struct buffer **out_buffer)
{
    status *failure = current ? defer(bytes, filler, context, context_bytes, out_buffer)
                              : fill_at_once(bytes, filler, context, out_buffer);

    if ((failure || !current) && filler->release)
        filler->release(context);
    return failure;
}
