/* Cuts a stream's bytes into messages, and ties flow control to memory.
 *
 * A message is admitted once its length is known: its whole size is charged, and its bytes go straight to
 * their place. Only admitted bytes reopen the stream's window. A message that does not fit waits for the
 * connection's earlier requests to end, and meanwhile the client can send no more than that window, which
 * goes to a backlog. With no such request to wait for, it fares as over HTTP: the connection pauses if others
 * are about to make room, and otherwise the message is refused. */
#include "daemon/api/grpc/methods.h"
#include "daemon/api/grpc/stream.h"
#include "daemon/api/requests.h"

#include <string.h>

/* A length is only a claim, so a long message must first show this much. nghttp2 always leaves half a window
 * open. */
#define EARNEST_BYTES (STREAM_WINDOW_BYTES / 4)

enum {
    STREAM_MAX_RPCS = 256
};

static struct process *process_of(const struct stream *stream)
{
    return stream->channel->connection->peer.process;
}

static void drop_backlog(struct stream *stream)
{
    payload_fini(&stream->intake.backlog);
    process_release(process_of(stream), QUOTA_MESSAGE_BYTES, stream->intake.backlog_charge_bytes);
    stream->intake.backlog_charge_bytes = 0;
}

static bool pause_for_room(struct channel *channel, const status *refusal)
{
    if (!connection_awaits_room(channel->connection, refusal))
        return false;
    timer_start(channel->api->loop, &channel->pause, clock_now_ns() + CONNECTION_RETRY_NS);
    return true;
}

/* The bytes have been read already, so a connection that pauses may overdraw its quota to keep them. */
static status *charge_backlog(struct stream *stream, size_t bytes)
{
    status *failure = process_charge(process_of(stream), QUOTA_MESSAGE_BYTES, bytes);

    if (!failure || !pause_for_room(stream->channel, failure))
        return failure;
    status_free(failure);
    return process_charge_reply(process_of(stream), bytes);
}

static status *add_to_backlog(struct stream *stream, const uint8_t *data, size_t bytes)
{
    struct intake *intake = &stream->intake;
    struct payload *backlog = &intake->backlog;

    if (bytes > payload_room(backlog)) {
        size_t wanted_bytes = MIN(2 * (backlog->length + bytes), backlog->length + bytes + EARNEST_BYTES);
        size_t more_bytes = wanted_bytes - MIN(intake->backlog_charge_bytes, wanted_bytes);
        struct payload larger = { 0 };

        TRY(charge_backlog(stream, more_bytes));
        intake->backlog_charge_bytes += more_bytes;
        TRY(payload_reserve(&larger, wanted_bytes));
        payload_append(&larger, payload_data(backlog), backlog->length);
        payload_fini(backlog);
        *backlog = larger;
    }
    payload_append(backlog, data, bytes);
    return NULL;
}

static status *wait_for_others(struct stream *stream, bool lacks_memory)
{
    stream->intake.lacks_memory = lacks_memory;
    list_append(&stream->channel->waiting, &stream->waiting_link);
    return NULL;
}

static status *check_prefix(const struct stream *stream, struct grpc_prefix *out_prefix)
{
    const struct channel *channel = stream->channel;

    TRY(grpc_read_prefix(stream->intake.prefix, out_prefix));
    REQUIRE(stream->intake.started == 0 || schema_methods[stream->method].streams_requests,
            "%s takes one message, and a second came", schema_methods[stream->method].name);
    REQUIRE(stream->may_compress || !out_prefix->is_compressed,
            "the message is compressed, but grpc-encoding does not say how");
    TRY(request_check_bytes(channel->api, &channel->connection->peer, "message", out_prefix->bytes));
    if (out_prefix->bytes > REQUEST_MAX_PLAIN_BYTES && !methods[stream->method].runs_model)
        return TOO_LARGE("the message is over this method's limit of %s",
                         bytes_text(REQUEST_MAX_PLAIN_BYTES).text);
    return NULL;
}

/* Succeeds without `arriving` if the message must wait. `bytes_at_hand` follow its prefix. */
static status *admit(struct stream *stream, size_t bytes_at_hand)
{
    struct channel *channel = stream->channel;
    struct intake *intake = &stream->intake;
    struct grpc_prefix prefix;
    bool is_trusted;

    TRY(check_prefix(stream, &prefix));
    if (prefix.bytes > STREAM_WINDOW_BYTES && bytes_at_hand < EARNEST_BYTES)
        return NULL;
    channel->should_resume |= channel->starts_left == 0;
    if (channel->starts_left == 0 || stream->rpc_count == STREAM_MAX_RPCS)
        return wait_for_others(stream, false);

    /* Half of the quota is left for the replies, and for the backlogs. */
    bool can_wait = channel->inference_count > 0 && methods[stream->method].runs_model;

    if (can_wait &&
        channel->held_bytes + prefix.bytes > process_limit(process_of(stream), QUOTA_MESSAGE_BYTES) / 2)
        return wait_for_others(stream, true);
    TRY(headers_check_key(stream, &is_trusted));

    /* A backlog that holds nothing else is about to go. Counting it too would bar the largest messages. */
    size_t paid_bytes = bytes_at_hand <= prefix.bytes ? MIN(intake->backlog_charge_bytes, prefix.bytes) : 0;
    status *failure = rpc_new(stream, prefix, paid_bytes, is_trusted, &intake->arriving);

    if (status_code(failure) == STATUS_OVERLOADED && (can_wait || pause_for_room(channel, failure))) {
        status_free(failure);
        return wait_for_others(stream, true);
    }
    TRY(failure);
    intake->backlog_charge_bytes -= paid_bytes;
    channel->starts_left--;
    intake->missing_bytes = prefix.bytes;
    if (intake->lacks_memory)
        timer_stop(&stream->input_pace.timer);
    intake->lacks_memory = false;
    return NULL;
}

static void start(struct stream *stream)
{
    struct intake *intake = &stream->intake;

    intake->prefix_bytes = 0;
    intake->started++;
    stream->owes_log_line = false;
    timer_stop(&stream->input_pace.timer);
    rpc_start(TAKE(intake->arriving));
}

/* A stream could go on for ever, so a leaving channel ends it between two messages. */
static bool must_leave(const struct stream *stream)
{
    return stream->channel->is_leaving && schema_methods[stream->method].streams_requests &&
           stream->intake.prefix_bytes == 0 && !stream->intake.is_closed;
}

/* Takes bytes until a message must wait. */
static status *take(struct stream *stream, const uint8_t *data, size_t bytes, size_t *taken)
{
    struct intake *intake = &stream->intake;

    while (!stream->is_ending && list_is_empty(&stream->waiting_link)) {
        if (must_leave(stream)) {
            stream_end_take(stream, status_new(STATUS_UNAVAILABLE, "the daemon is draining"));
            break;
        }
        if (intake->prefix_bytes == 0 && *taken < bytes)
            stream_begin_message(stream);
        while (intake->prefix_bytes < GRPC_PREFIX_BYTES && *taken < bytes)
            intake->prefix[intake->prefix_bytes++] = data[(*taken)++];
        if (intake->prefix_bytes == GRPC_PREFIX_BYTES && !intake->arriving)
            TRY(admit(stream, bytes - *taken));
        if (!intake->arriving)
            break;

        size_t count = MIN(intake->missing_bytes, bytes - *taken);

        payload_append(&intake->arriving->request, data + *taken, count);
        *taken += count;
        intake->missing_bytes -= count;
        if (intake->missing_bytes > 0)
            break;
        start(stream);
    }
    return NULL;
}

static status *take_and_reopen(struct stream *stream, const uint8_t *data, size_t bytes, size_t *out_taken)
{
    *out_taken = 0;
    TRY(take(stream, data, bytes, out_taken));
    TRY_ALLOC(stream->intake.is_closed ||
              nghttp2_session_consume_stream(stream->channel->session, stream->id, *out_taken) == 0);
    return NULL;
}

static status *take_backlog(struct stream *stream)
{
    struct intake *intake = &stream->intake;
    struct payload *backlog = &intake->backlog;
    size_t taken;

    TRY(take_and_reopen(stream, (const uint8_t *)payload_data(backlog), backlog->length, &taken));
    backlog->offset_bytes += taken;
    backlog->length -= taken;
    if (backlog->length == 0)
        drop_backlog(stream);
    if (!intake->is_closed || stream->is_ending || !list_is_empty(&stream->waiting_link))
        return NULL;
    REQUIRE(intake->prefix_bytes == 0, "the request ends in the middle of a message");
    REQUIRE(intake->started > 0 || schema_methods[stream->method].streams_requests,
            "the request has no message");
    stream_end_take(stream, NULL);
    return NULL;
}

static status *receive(struct stream *stream, const uint8_t *data, size_t bytes)
{
    size_t taken = 0;

    if (stream->intake.backlog.length > 0) {
        TRY(add_to_backlog(stream, data, bytes));
        return take_backlog(stream);
    }
    TRY(take_and_reopen(stream, data, bytes, &taken));
    return taken < bytes && !stream->is_ending ? add_to_backlog(stream, data + taken, bytes - taken) : NULL;
}

static void settle_take(struct stream *stream, status *failure)
{
    if (failure)
        stream_refuse_take(stream, failure);
    stream_wake(stream);
}

void intake_add(struct stream *stream, const uint8_t *data, size_t bytes)
{
    if (stream->is_ending)
        return;
    connection_note_progress(stream->channel->connection, bytes);
    stream->input_pace.passed_bytes += bytes;
    settle_take(stream, receive(stream, data, bytes));
}

void intake_resume(struct stream *stream)
{
    if (stream->has_headers && !stream->is_ending)
        settle_take(stream, take_backlog(stream));
}

void intake_close(struct stream *stream)
{
    stream->intake.is_closed = true;
    intake_resume(stream);
}

void intake_discard(struct stream *stream)
{
    if (stream->intake.arriving)
        rpc_free(TAKE(stream->intake.arriving));
    stream->intake.prefix_bytes = 0;
    drop_backlog(stream);
    list_remove(&stream->waiting_link);
}
