/* Cuts a client's bytes into frames. All clients read into one buffer, so an idle one holds no memory. */
#include "daemon/api/native/client.h"
#include "mem/pool.h"

#include <errno.h>
#include <string.h>

/* One client's pipelined frames hold up the others for at most about this long. */
#define TURN_NS (2 * NS_PER_MS)

static _Alignas(NATIVE_ALIGNMENT) char scratch[64 * KIB];

static void stalled(struct timer *timer)
{
    struct native_client *client = CONTAINER_OF(timer, struct native_client, input.stall);

    client_refuse_take(client, 0,
                       status_new(STATUS_DEADLINE_EXCEEDED,
                                  "a frame must arrive within %d s of its first byte",
                                  (int)(CONNECTION_TIMEOUT_NS / NS_PER_S)));
}

static void resume(struct timer *timer)
{
    struct native_client *client = CONTAINER_OF(timer, struct native_client, input.resume);

    input_serve(client);
    client_changed(client);
}

void input_init(struct native_client *client)
{
    client->input.stall.fire = stalled;
    client->input.resume.fire = resume;
}

void input_set_active(struct native_client *client, bool is_active)
{
    struct native_input *input = &client->input;
    bool is_mid_frame = input->missing_bytes || (input->leftover_bytes && !input->has_whole_frame);

    if (!is_active || !is_mid_frame)
        timer_stop(&input->stall);
    else if (!timer_is_active(&input->stall))
        timer_start(client->api->loop, &input->stall, clock_now_ns() + CONNECTION_TIMEOUT_NS);
    if (!is_active || !input->has_whole_frame)
        timer_stop(&input->resume);
    else if (!timer_is_active(&input->resume))
        timer_start(client->api->loop, &input->resume,
                    clock_now_ns() + (input->awaits_room ? CONNECTION_RETRY_NS : 0));
}

static struct buffer *take_large(struct native_client *client)
{
    if (client->input.large)
        process_release(client->peer->process, QUOTA_MESSAGE_BYTES, client->input.header.frame_bytes);
    return TAKE(client->input.large);
}

void input_fini(struct native_client *client)
{
    struct native_input *input = &client->input;

    buffer_unref(take_large(client));
    free(input->leftover);
    descriptor_queue_fini(&input->descriptors);
    process_release(client->peer->process, QUOTA_DESCRIPTORS, input->charged_descriptors);
}

/* Returns 0 when nothing came, and closes the client if nothing more will. */
static size_t receive(struct native_client *client, void *room, size_t bytes)
{
    ssize_t received =
        descriptors_receive(client->connection->fd, room, bytes, &client->input.descriptors, 0);

    if (received > 0)
        connection_note_progress(client->connection, (size_t)received);
    else if (received < 0 && errno == EPROTO)
        client_refuse_take(client, 0, INVALID("more descriptors came than the frames announce"));
    else if (received == 0 || errno != EAGAIN)
        client_close(client);
    return received > 0 ? (size_t)received : 0;
}

static status *allocate_large(struct native_client *client, size_t bytes)
{
    TRY(process_charge(client->peer->process, QUOTA_MESSAGE_BYTES, bytes));

    status *failure = pool_acquire(MEMORY_MESSAGES, bytes, &client->input.large);
    if (failure)
        process_release(client->peer->process, QUOTA_MESSAGE_BYTES, bytes);
    return failure;
}

/* False if it waits for memory. */
static bool begin_large(struct native_client *client, const struct native_header *header, const char *start,
                        size_t bytes)
{
    struct native_input *input = &client->input;
    status *failure = allocate_large(client, header->frame_bytes);

    if (connection_awaits_room(client->connection, failure)) {
        status_free(failure);
        return false;
    }
    input->header = *header;
    input->missing_bytes = header->frame_bytes - bytes;
    if (failure) {
        descriptor_queue_fini(&input->descriptors);
        output_fail_take(client, header->id, failure);
    } else {
        memcpy(input->large->data, start, bytes);
    }
    return true;
}

static size_t continue_large(struct native_client *client)
{
    struct native_input *input = &client->input;
    size_t offset_bytes = input->header.frame_bytes - input->missing_bytes;
    size_t received = input->large
                          ? receive(client, (char *)input->large->data + offset_bytes, input->missing_bytes)
                          : receive(client, scratch, MIN(input->missing_bytes, sizeof scratch));

    input->missing_bytes -= received;
    if (input->missing_bytes == 0) {
        SCOPED(buffer_unref) struct buffer *frame = take_large(client);

        timer_stop(&input->stall);
        if (frame)
            dispatch_frame(client, &input->header, frame->data, frame);
    }
    return received;
}

/* Handles frames from the start of the scratch buffer, and returns how many bytes it has used. */
static size_t handle_frames(struct native_client *client, size_t bytes)
{
    int64_t turn_end_ns = clock_now_ns() + TURN_NS;
    size_t used = 0;

    while (bytes - used >= NATIVE_HEADER_BYTES && !client->is_closed) {
        struct native_header header;
        status *failure = native_decode_header(scratch + used, NATIVE_MAX_REQUEST_BYTES, &header);

        if (failure) {
            client_refuse_take(client, header.id, failure);
            break;
        }
        if (header.frame_bytes > sizeof scratch) {
            client->input.awaits_room = !begin_large(client, &header, scratch + used, bytes - used);
            return client->input.awaits_room ? used : bytes;
        }
        if (header.frame_bytes > bytes - used)
            break;
        if (used > 0 && (output_is_backed_up(client) || clock_now_ns() > turn_end_ns)) {
            client->input.has_whole_frame = true;
            break;
        }
        timer_stop(&client->input.stall);
        client->input.awaits_room = !dispatch_frame(client, &header, scratch + used, NULL);
        if (client->input.awaits_room)
            break;
        used += header.frame_bytes;
    }
    return used;
}

static status *keep_leftover(struct native_input *input, const char *start, size_t bytes)
{
    free(TAKE(input->leftover));
    input->leftover_bytes = 0;
    if (bytes == 0)
        return NULL;
    TRY_ALLOC(input->leftover = malloc(bytes));
    memcpy(input->leftover, start, bytes);
    input->leftover_bytes = bytes;
    return NULL;
}

static size_t continue_small(struct native_client *client)
{
    struct native_input *input = &client->input;
    size_t kept = input->leftover_bytes;
    size_t received = input->has_whole_frame ? 0 : receive(client, scratch + kept, sizeof scratch - kept);

    if (!received && !input->has_whole_frame)
        return 0;
    if (kept)
        memcpy(scratch, input->leftover, kept);
    input->has_whole_frame = input->awaits_room = false;

    size_t used = handle_frames(client, kept + received);
    input->has_whole_frame |= input->awaits_room;

    status *failure = keep_leftover(input, scratch + used, kept + received - used);
    if (failure)
        client_refuse_take(client, 0, failure);
    return received + used;
}

/* Descriptors that are still here must belong to a frame that is too, and count against their sender. */
static status *account_for_descriptors(struct native_client *client)
{
    struct native_input *input = &client->input;
    size_t count = input->descriptors.count;

    if (!count && !input->descriptors.lost && !input->charged_descriptors)
        return NULL;
    process_release(client->peer->process, QUOTA_DESCRIPTORS, input->charged_descriptors);
    input->charged_descriptors = 0;
    REQUIRE(input->leftover_bytes || input->missing_bytes || (!count && !input->descriptors.lost),
            "descriptors came that no frame announces");
    TRY(process_charge(client->peer->process, QUOTA_DESCRIPTORS, count));
    input->charged_descriptors = count;
    return NULL;
}

bool input_serve(struct native_client *client)
{
    if (client->is_closed || output_is_backed_up(client))
        return false;

    size_t progress = client->input.missing_bytes ? continue_large(client) : continue_small(client);
    status *failure = client->is_closed ? NULL : account_for_descriptors(client);
    if (failure)
        client_refuse_take(client, 0, failure);
    return progress > 0;
}
