/* From a frame to its handler, and the handlers that need only a few lines. */
#include "base/version.h"
#include "daemon/api/native/handlers.h"
#include "daemon/api/native/sessions.h"
#include "daemon/host/closer.h"
#include "daemon/metrics/stats.h"
#include "daemon/repository/repository.h"

#include <inttypes.h>

status *client_find_entry(struct native_client *client, const struct native_message *message,
                          struct model_entry **out_entry)
{
    struct session *session;

    if (message->session) {
        TRY(session_find(client, message->session, &session));
        *out_entry = session->entry;
        return NULL;
    }
    REQUIRE(message->name, "the request names no model");
    return registry_find(client->api->registry, client->peer, message->name,
                         message->version ? (int64_t)message->version : MODEL_VERSION_LATEST, out_entry);
}

static status *handle_hello(struct native_client *client, struct native_frame *frame)
{
    struct native_message reply = { .protocol = MIN(frame->message.protocol, NATIVE_PROTOCOL),
                                    .text = release_version };

    if (frame->message.protocol < NATIVE_OLDEST_PROTOCOL)
        return UNSUPPORTED("the daemon speaks protocol %d, and the client only %" PRIu64,
                           NATIVE_OLDEST_PROTOCOL, frame->message.protocol);
    client->is_greeted = true;
    client->takes_packed_values = reply.protocol > NATIVE_OLDEST_PROTOCOL;
    output_reply(client, frame->message.header.id, &reply);
    return NULL;
}

static status *check_model_ready(struct native_client *client, const struct native_message *message)
{
    struct model_entry *entry;

    TRY(client_find_entry(client, message, &entry));
    return model_entry_check_ready(entry);
}

static status *handle_ready(struct native_client *client, struct native_frame *frame)
{
    if (client->api->is_stopping)
        return status_new(STATUS_UNAVAILABLE, "the daemon is shutting down");
    if (frame->message.name || frame->message.session)
        TRY(check_model_ready(client, &frame->message));
    else
        TRY(repository_check_ready(client->api->repository));
    output_reply(client, frame->message.header.id, NULL);
    return NULL;
}

static status *handle_stats(struct native_client *client, struct native_frame *frame)
{
    SCOPED_FINI(text_fini) struct text json = { 0 };

    stats_append_json(client->api->stats, client->peer, &json);
    TRY(text_status(&json));
    output_reply(client, frame->message.header.id, &(struct native_message){ .json = json.data });
    return NULL;
}

static status *handle_cancel(struct native_client *client, struct native_frame *frame)
{
    struct native_request *request = request_find(client, frame->message.header.id);

    if (request && request->cancel)
        request->cancel(request);
    return NULL;
}

static status *release_handles(struct native_client *client, const struct native_message *message)
{
    status *discarded =
        handles_release(&client->handles, message->discard.items, message->discard.count, true);
    status *released =
        handles_release(&client->handles, message->release.items, message->release.count, false);

    if (!discarded)
        return released;
    status_free(released);
    return discarded;
}

static status *handle_release(struct native_client *client, struct native_frame *frame)
{
    TRY(release_handles(client, &frame->message));
    output_reply(client, frame->message.header.id, NULL);
    return NULL;
}

static const struct route {
    native_handler *handle;
    bool starts_work; /* So it is refused while the daemon drains. */
    bool has_no_reply;
    bool runs_model;
    bool may_repeat; /* When its handler fails it has done nothing, so it can wait for memory. */
} routes[] = {
    [NATIVE_HELLO] = { handle_hello },
    [NATIVE_READY] = { handle_ready },
    [NATIVE_LIST] = { handle_list },
    [NATIVE_INFO] = { handle_info_or_dump, .starts_work = true },
    [NATIVE_STATS] = { handle_stats },
    [NATIVE_LOAD] = { handle_load, .starts_work = true },
    [NATIVE_FILES] = { handle_files, .has_no_reply = true },
    [NATIVE_UNLOAD] = { handle_unload },
    [NATIVE_INFER] = { handle_infer, .starts_work = true, .runs_model = true, .may_repeat = true },
    [NATIVE_CANCEL] = { handle_cancel, .has_no_reply = true },
    [NATIVE_TENSOR_CREATE] = { handle_tensor_create, .may_repeat = true },
    [NATIVE_TENSOR_RESHAPE] = { handle_tensor_reshape },
    [NATIVE_RELEASE] = { handle_release },
    [NATIVE_DUMP] = { handle_info_or_dump, .starts_work = true },
    [NATIVE_EMBED] = { handle_text, .starts_work = true, .runs_model = true },
    [NATIVE_RERANK] = { handle_text, .starts_work = true, .runs_model = true },
};

static const struct route *route_find(enum native_type type)
{
    return (size_t)type < ARRAY_COUNT(routes) && routes[type].handle ? &routes[type] : NULL;
}

static status *handle(struct native_client *client, const struct route *route, struct native_frame *frame)
{
    enum native_type type = frame->message.header.type;

    /* libinferd waits for the answer to neither, and may then be idle for as long as it likes. */
    client->connection->may_leave_unread =
        (type == NATIVE_RELEASE || type == NATIVE_CANCEL) && !client->output.bytes;
    if (type != NATIVE_RELEASE)
        status_free(release_handles(client, &frame->message));
    if (!route)
        return UNSUPPORTED("the daemon knows no request of type %d", (int)type);
    REQUIRE(client->is_greeted || type == NATIVE_HELLO, "a connection starts with HELLO");
    if (client->is_draining && route->starts_work)
        return status_new(STATUS_UNAVAILABLE, "the daemon is shutting down");
    return route->handle(client, frame);
}

static status *take_descriptors(struct native_client *client, const struct native_header *header,
                                int *out_fds)
{
    if (header->descriptor_count > NATIVE_MAX_FILES)
        return TOO_LARGE("a request carries at most %d descriptors, not %zu", NATIVE_MAX_FILES,
                         header->descriptor_count);
    return descriptor_queue_take(&client->input.descriptors, header->descriptor_count, out_fds);
}

static void log_refusal(const struct native_client *client, const struct native_frame *frame,
                        const status *failure)
{
    struct request_record record;

    frame_begin_record(frame, client->peer, &record);
    request_log_add(&client->api->calls->log, &record, status_code(failure));
}

bool dispatch_frame(struct native_client *client, const struct native_header *header, const char *bytes,
                    struct buffer *buffer)
{
    const struct route *route = route_find(header->type);
    struct native_frame frame;

    frame.bytes = bytes;
    frame.buffer = buffer;
    frame.arrived_ns = clock_now_ns();

    status *failure = client->connection->refusal ? status_clone(client->connection->refusal)
                                                  : take_descriptors(client, header, frame.fds);
    if (failure) {
        client_refuse_take(client, header->id, failure);
        return true;
    }
    failure = native_decode(bytes, header->frame_bytes, &frame.message);
    bool is_decoded = !failure;
    if (is_decoded)
        failure = handle(client, route, &frame);

    bool waits = route && route->may_repeat && !buffer && !header->descriptor_count &&
                 connection_awaits_room(client->connection, failure);
    if (is_decoded && failure && !waits && route && route->runs_model)
        log_refusal(client, &frame, failure);
    native_message_fini(&frame.message);
    closer_close(frame.fds, header->descriptor_count);
    if (waits) {
        status_free(failure);
        return false;
    }
    /* Its id is another request's, which must get just one reply. */
    if (failure && route && route->has_no_reply)
        client_refuse_take(client, 0, failure);
    else if (failure)
        output_fail_take(client, header->id, failure);
    return true;
}
