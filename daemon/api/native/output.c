/* Frames on their way to a client. A small one goes straight from the stack to the socket. */
#include "daemon/api/native/client.h"
#include "mem/unmap.h"

#include <errno.h>
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>

#define BACKED_UP_BYTES MIB

/* Frames up to this size are not charged, so that a shortage of memory can always be reported. */
#define SMALL_FRAME_BYTES (40 * KIB)

#define FIRST_RETRY_NS NS_PER_MS
#define LAST_RETRY_NS (500 * NS_PER_MS)

enum {
    /* The kernel counts descriptors that wait in any socket against their sender, which is the daemon. */
    MAX_UNREAD_DESCRIPTORS = 64,
    RETIRED_IN_A_NOTICE = 512,
};

/* A part of a frame that is sent from a tensor. The frame's own pages there are never touched. */
struct loan {
    size_t offset_bytes;
    size_t bytes;
    const char *data;
    struct buffer *buffer;
};

struct queued_frame {
    struct list link;
    char *data;
    size_t bytes;
    size_t sent_bytes;
    struct loan *loans; /* Those that are still to be sent, the next one last. */
    size_t loan_count;
    size_t lent_bytes; /* Of all, which the budget has been charged for as tensors. */
    size_t fd_count;
    int fds[];
};

static void retry(struct timer *timer)
{
    struct native_client *client = CONTAINER_OF(timer, struct native_client, output.retry);

    output_flush(client);
    client_changed(client);
}

void output_init(struct native_client *client)
{
    list_init(&client->output.frames);
    client->output.retry.fire = retry;
}

static status *charge(struct native_client *client, size_t bytes, size_t lent_bytes)
{
    if (bytes <= SMALL_FRAME_BYTES)
        return NULL;
    TRY(client->output.bytes ? process_charge(client->peer->process, QUOTA_MESSAGE_BYTES, bytes)
                             : process_charge_reply(client->peer->process, bytes));

    status *failure = budget_charge(MEMORY_MESSAGES, bytes - lent_bytes);
    if (failure)
        process_release(client->peer->process, QUOTA_MESSAGE_BYTES, bytes);
    return failure;
}

static void frame_free(struct native_client *client, struct queued_frame *frame)
{
    if (frame->bytes > SMALL_FRAME_BYTES) {
        process_release(client->peer->process, QUOTA_MESSAGE_BYTES, frame->bytes);
        budget_release(MEMORY_MESSAGES, frame->bytes - frame->lent_bytes);
    }
    for (size_t i = 0; i < frame->loan_count; i++)
        buffer_unref(frame->loans[i].buffer);
    free(frame->loans);
    descriptors_close(frame->fds, frame->fd_count);
    client->output.bytes -= frame->bytes;
    client->output.queued_descriptors -= frame->fd_count;
    list_remove(&frame->link);
    unmap(MAPPING_HEAP, frame, frame->bytes);
}

void output_fini(struct native_client *client)
{
    timer_stop(&client->output.retry);
    LIST_FOR_EACH_SAFE(struct queued_frame, frame, &client->output.frames, link)
        frame_free(client, frame);
}

bool output_is_backed_up(const struct native_client *client)
{
    return client->output.bytes > BACKED_UP_BYTES || client->output.queued_descriptors > 0;
}

static void retry_later(struct native_client *client)
{
    struct native_output *output = &client->output;

    output->retry_after_ns = CLAMP(2 * output->retry_after_ns, FIRST_RETRY_NS, LAST_RETRY_NS);
    timer_start(client->api->loop, &output->retry, clock_now_ns() + output->retry_after_ns);
}

static bool may_send_descriptors(struct native_client *client)
{
    int unread_bytes = 0;

    if (ioctl(client->connection->fd, SIOCOUTQ, &unread_bytes) != 0 || unread_bytes == 0)
        client->output.unread_descriptors = 0;
    return client->output.unread_descriptors < MAX_UNREAD_DESCRIPTORS;
}

/* Returns the bytes that went, and has closed the descriptors if any did. */
static size_t send_some(struct native_client *client, const char *data, size_t bytes, const int *fds,
                        size_t fd_count)
{
    if (fd_count > 0 && !may_send_descriptors(client)) {
        retry_later(client);
        return 0;
    }

    ssize_t sent = descriptors_send(client->connection->fd, data, bytes, fds, fd_count, 0);
    if (sent > 0) {
        connection_note_progress(client->connection, (size_t)sent);
        descriptors_close(fds, fd_count);
        client->output.unread_descriptors += fd_count;
        client->output.retry_after_ns = 0;
        return (size_t)sent;
    }
    if (errno == ETOOMANYREFS || errno == ENOBUFS || errno == ENOMEM)
        retry_later(client);
    else if (errno != EAGAIN)
        client_close(client);
    return 0;
}

/* The bytes from `sent_bytes` on that lie together. */
static const char *next_stretch(struct queued_frame *frame, size_t *out_bytes)
{
    const struct loan *loan = frame->loan_count ? &frame->loans[frame->loan_count - 1] : NULL;

    if (!loan || frame->sent_bytes < loan->offset_bytes) {
        *out_bytes = (loan ? loan->offset_bytes : frame->bytes) - frame->sent_bytes;
        return frame->data + frame->sent_bytes;
    }
    *out_bytes = loan->offset_bytes + loan->bytes - frame->sent_bytes;
    if (*out_bytes > 0)
        return loan->data + (frame->sent_bytes - loan->offset_bytes);
    buffer_unref(loan->buffer);
    frame->loan_count--;
    return next_stretch(frame, out_bytes);
}

void output_flush(struct native_client *client)
{
    struct queued_frame *frame;

    while (!client->is_closed && (frame = LIST_FIRST(&client->output.frames, struct queued_frame, link))) {
        size_t bytes;
        const char *data = next_stretch(frame, &bytes);
        size_t sent = send_some(client, data, bytes, frame->fds, frame->fd_count);

        if (sent == 0)
            return;
        client->output.queued_descriptors -= frame->fd_count;
        frame->fd_count = 0;
        frame->sent_bytes += sent;
        if (sent < bytes)
            return;
        if (frame->sent_bytes == frame->bytes)
            frame_free(client, frame);
    }
}

static status *enqueue(struct native_client *client, size_t bytes, size_t lent_bytes, const int *fds,
                       size_t fd_count, struct queued_frame **out_frame)
{
    SCOPED(free) struct queued_frame *frame = malloc(sizeof *frame + fd_count * sizeof(int) + bytes);

    TRY_ALLOC(frame);
    TRY(charge(client, bytes, lent_bytes));
    *frame = (struct queued_frame){ .data = (char *)(frame->fds + fd_count),
                                    .bytes = bytes,
                                    .lent_bytes = lent_bytes,
                                    .fd_count = fd_count };
    for (size_t i = 0; i < fd_count; i++)
        frame->fds[i] = fds[i];
    list_append(&client->output.frames, &frame->link);
    client->connection->may_leave_unread = false;
    client->output.bytes += bytes;
    client->output.queued_descriptors += fd_count;
    client_changed(client);
    *out_frame = TAKE(frame);
    return NULL;
}

static void send_small(struct native_client *client, const struct native_message *message, size_t bytes)
{
    char encoded[SMALL_FRAME_BYTES];
    struct queued_frame *rest;

    native_encode(message, encoded, bytes);
    size_t sent = send_some(client, encoded, bytes, NULL, 0);
    if (sent == bytes)
        return;
    if (status_consume(enqueue(client, bytes - sent, 0, NULL, 0, &rest)))
        memcpy(rest->data, encoded + sent, bytes - sent);
    else
        client_close(client);
}

/* The inline tensors end the frame, each padded to the alignment. */
static void place_loans(struct queued_frame *frame, const struct native_tensors *tensors,
                        const struct view *const *lent, size_t lent_count)
{
    size_t offset_bytes = frame->bytes;

    for (const struct native_tensor *tensor = tensors->items + tensors->count; lent_count > 0;) {
        if ((--tensor)->place != NATIVE_PLACE_INLINE)
            continue;

        size_t bytes = shape_bytes(&tensor->shape, tensor->dtype);
        offset_bytes -= align_up(bytes, NATIVE_ALIGNMENT);
        if (tensor->data || bytes == 0)
            continue;

        const struct view *view = lent[--lent_count];
        frame->loans[frame->loan_count++] =
            (struct loan){ offset_bytes, bytes, view_data(view), buffer_ref(view->buffer) };
    }
}

static status *send_frame(struct native_client *client, const struct native_message *message, const int *fds,
                          const struct view *const *lent, size_t lent_count)
{
    SCOPED(free) struct loan *loans = NULL;
    size_t lent_bytes = 0;
    bool is_next = client->output.bytes == 0;
    struct queued_frame *frame;
    size_t bytes;

    TRY(native_measure(message, NATIVE_MAX_REPLY_BYTES, &bytes));
    if (is_next && bytes <= SMALL_FRAME_BYTES && message->header.descriptor_count == 0 && !lent_count) {
        send_small(client, message, bytes);
        return NULL;
    }
    for (size_t i = 0; i < lent_count; i++)
        lent_bytes += view_bytes(lent[i]);
    if (lent_count > 0)
        TRY_ALLOC(loans = calloc(lent_count, sizeof *loans));
    TRY(enqueue(client, bytes, lent_bytes, fds, message->header.descriptor_count, &frame));
    frame->loans = TAKE(loans);
    if (lent_count > 0)
        place_loans(frame, &message->tensors, lent, lent_count);
    native_encode(message, frame->data, bytes);
    if (is_next)
        output_flush(client);
    return NULL;
}

static void announce_retired(struct native_client *client)
{
    uint64_t numbers[RETIRED_IN_A_NOTICE];
    size_t count;

    while ((count = shared_pool_take_retired(client->handles.pool, numbers, RETIRED_IN_A_NOTICE))) {
        struct native_message notice = { .header.type = NATIVE_NOTICE, .retired = { numbers, count } };

        /* Without the notice, the client merely keeps an unused mapping. */
        status_free(send_frame(client, &notice, NULL, NULL, 0));
    }
}

status *output_send_lent(struct native_client *client, const struct native_message *message, const int *fds,
                         const struct view *const *lent, size_t lent_count)
{
    if (client->is_closed) {
        descriptors_close(fds, message->header.descriptor_count);
        return NULL;
    }
    if (client->handles.pool)
        announce_retired(client);
    return send_frame(client, message, fds, lent, lent_count);
}

status *output_send(struct native_client *client, const struct native_message *message, const int *fds)
{
    return output_send_lent(client, message, fds, NULL, 0);
}

void output_reply(struct native_client *client, uint64_t id, struct native_message *reply)
{
    struct native_message empty = { 0 };

    if (!reply)
        reply = &empty;
    reply->header = (struct native_header){ .type = NATIVE_REPLY, .id = id };

    status *failure = output_send(client, reply, NULL);
    if (failure)
        output_fail_take(client, id, failure);
}

void output_fail_take(struct native_client *client, uint64_t id, status *failure)
{
    struct native_message reply = {
        .header = { .type = NATIVE_REPLY, .code = status_code(failure), .id = id },
        .text = status_message(failure),
    };

    if (!status_consume(output_send(client, &reply, NULL)))
        client_close(client);
    status_free(failure);
}
