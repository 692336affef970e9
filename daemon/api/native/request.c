#include "daemon/api/native/client.h"
#include "mem/pool.h"

#include <string.h>

status *request_new(struct native_client *client, const struct native_header *header, size_t bytes,
                    size_t held_bytes, struct native_request **out_call)
{
    SCOPED(free) struct native_request *request = calloc(1, bytes);

    TRY_ALLOC(request);
    TRY(process_charge(client->peer->process, QUOTA_MESSAGE_BYTES, bytes + held_bytes));
    request->client = client;
    request->id = header->id;
    request->type = header->type;
    request->charged_bytes = bytes + held_bytes;
    list_append(&client->requests, &request->link);
    *out_call = TAKE(request);
    return NULL;
}

static void end(struct native_request *request, enum status_code outcome)
{
    request_log_add(&request->client->api->calls->log, &request->record, outcome);
    process_release(request->client->peer->process, QUOTA_MESSAGE_BYTES, request->charged_bytes);
    list_remove(&request->link);
    client_changed(request->client);
    free(request);
}

void request_free(struct native_request *request)
{
    end(request, STATUS_OK);
}

void request_finish_take(struct native_request *request, status *failure)
{
    enum status_code outcome = status_code(failure);

    /* A reply that cannot be sent closes the client, which cancels its calls. */
    request->cancel = NULL;
    if (failure)
        output_fail_take(request->client, request->id, failure);
    else
        output_reply(request->client, request->id, NULL);
    end(request, outcome);
}

status *frame_keep(const struct native_frame *frame, struct buffer **out_buffer)
{
    size_t bytes = frame->message.header.frame_bytes;

    *out_buffer = buffer_ref(frame->buffer);
    if (*out_buffer)
        return NULL;
    TRY(pool_acquire(MEMORY_MESSAGES, bytes, out_buffer));
    memcpy((*out_buffer)->data, frame->bytes, bytes);
    return NULL;
}

void frame_begin_record(const struct native_frame *frame, const struct peer *peer,
                        struct request_record *record)
{
    record_begin(record, "native", peer, frame->arrived_ns);
    record_set_model(record, frame->message.name);
}

void frame_set_terms(const struct native_frame *frame, struct native_request *request, struct call *call)
{
    frame_begin_record(frame, request->client->peer, &request->record);
    call->record = &request->record;
    call->priority = (int)frame->message.priority;
    call->arrived_ns = frame->arrived_ns;
    call->deadline_ns =
        frame->message.timeout_ns ? frame->arrived_ns + (int64_t)frame->message.timeout_ns : 0;
}

struct native_request *request_find(const struct native_client *client, uint64_t id)
{
    LIST_FOR_EACH(struct native_request, request, &client->requests, link)
        if (request->id == id)
            return request;
    return NULL;
}
