#include "daemon/api/grpc/stream.h"

#include "daemon/api/grpc/methods.h"
#include "daemon/api/requests.h"
#include "daemon/api/triton/inference.h"

/* A client resets a stream at its own deadline, which comes a little before ours. Work that is this close to
 * its deadline is left to reach it, so that it counts as late and not as cancelled. */
#define DEADLINE_SKEW_NS (25 * NS_PER_MS)

/* A client that goes on sending after its call has ended is told to stop. HAProxy drops a status that such a
 * reset follows at once. */
#define STREAM_LINGER_NS (500 * NS_PER_MS)

static bool is_nearly_late(const struct stream *stream)
{
    return stream->deadline_ns && clock_now_ns() > stream->deadline_ns - DEADLINE_SKEW_NS;
}

static void abandon_rpcs(struct stream *stream)
{
    bool lets_expire = is_nearly_late(stream);

    LIST_FOR_EACH_SAFE(struct rpc, rpc, &stream->rpcs, link)
        rpc_abandon(rpc, lets_expire);
}

void stream_wake(struct stream *stream)
{
    list_remove(&stream->due_link);
    list_append(&stream->channel->due, &stream->due_link);
    channel_wake(stream->channel);
}

void stream_end_take(struct stream *stream, status *outcome)
{
    if (stream->is_ending) {
        status_free(outcome);
        return;
    }
    stream->is_ending = true;
    stream->outcome = outcome;
    stream_wake(stream);
}

static bool runs_model(const struct stream *stream)
{
    return stream->method != METHOD_COUNT && methods[stream->method].runs_model;
}

void stream_begin_message(struct stream *stream)
{
    if (stream->method != METHOD_MODEL_STREAM_INFER)
        return;

    struct request_record before = stream->record;

    record_begin(&stream->record, before.protocol, before.peer, clock_now_ns());
    record_read_header(&stream->record, "x-request-id", before.header_id);
    record_read_header(&stream->record, "traceparent", before.traceparent);
    stream->owes_log_line = true;
}

static void log_unstarted(struct stream *stream, enum status_code outcome)
{
    if (stream->owes_log_line && runs_model(stream))
        request_log_add(&stream->channel->api->calls->log, &stream->record, outcome);
    stream->owes_log_line = false;
}

void stream_refuse_take(struct stream *stream, status *failure)
{
    log_unstarted(stream, status_code(failure));
    stream_end_take(stream, runs_model(stream) ? in_tritons_words(failure) : failure);
}

/* Trailers cannot follow half a message, or pass a reply that the client leaves unread. */
static void reset(struct stream *stream)
{
    if (!stream->has_ended)
        stream->channel->service->calls[grpc_code_of(status_code(stream->outcome))]++;
    stream->has_ended = true;
    nghttp2_submit_rst_stream(stream->channel->session, NGHTTP2_FLAG_NONE, stream->id, NGHTTP2_CANCEL);
}

void stream_abort_take(struct stream *stream, status *failure)
{
    const struct rpc *first = LIST_FIRST(&stream->rpcs, struct rpc, link);

    log_unstarted(stream, status_code(failure));
    status_free(stream->outcome);
    stream->outcome = failure;
    stream->is_ending = true;
    if (first && first->reply.read_bytes > 0)
        reset(stream);
    abandon_rpcs(stream);
    stream_wake(stream);
}

/* ---- Time limits ---- */

static void expire(struct timer *timer)
{
    stream_abort_take(CONTAINER_OF(timer, struct stream, deadline),
                      in_tritons_words(status_new(STATUS_DEADLINE_EXCEEDED, "the call's deadline passed")));
}

static void stop_sender(struct timer *timer)
{
    struct stream *stream = CONTAINER_OF(timer, struct stream, deadline);

    nghttp2_submit_rst_stream(stream->channel->session, NGHTTP2_FLAG_NONE, stream->id, NGHTTP2_NO_ERROR);
    channel_wake(stream->channel);
}

void stream_linger(struct stream *stream)
{
    stream->deadline.fire = stop_sender;
    timer_start(stream->channel->api->loop, &stream->deadline, clock_now_ns() + STREAM_LINGER_NS);
}

static void input_time_out(struct timer *timer)
{
    struct stream *stream = CONTAINER_OF(timer, struct stream, input_pace.timer);

    if (stream->intake.lacks_memory)
        stream_refuse_take(stream, status_new(STATUS_OVERLOADED, "the message waited too long for memory "
                                                                 "(see http_body_timeout and memory_limit)"));
    else
        stream_refuse_take(stream,
                           status_new(STATUS_DEADLINE_EXCEEDED, "the request's %s too slowly",
                                      stream->has_headers ? "message (see http_body_timeout) arrives"
                                                          : "headers (see http_header_timeout) arrive"));
}

static void output_time_out(struct timer *timer)
{
    struct stream *stream = CONTAINER_OF(timer, struct stream, output_pace.timer);

    stream_abort_take(stream, status_new(STATUS_DEADLINE_EXCEEDED, "the reply is read too slowly"));
    reset(stream);
}

static bool expects_input(const struct stream *stream)
{
    const struct intake *intake = &stream->intake;

    if (stream->is_ending || !stream->has_headers)
        return !stream->is_ending;
    if (!list_is_empty(&stream->waiting_link))
        return intake->lacks_memory;
    return intake->prefix_bytes > 0 || !schema_methods[stream->method].streams_requests;
}

static bool has_output(const struct stream *stream)
{
    const struct rpc *first = LIST_FIRST(&stream->rpcs, struct rpc, link);

    return first ? first->is_ready : stream->is_ending;
}

static void keep_pace(struct loop *loop, struct pace *pace, bool applies, int64_t limit_ns)
{
    if (!applies) {
        timer_stop(&pace->timer);
    } else if (!timer_is_active(&pace->timer) || pace->passed_bytes >= PACE_BYTES) {
        pace->passed_bytes = 0;
        timer_start(loop, &pace->timer, clock_now_ns() + limit_ns);
    }
}

void stream_pace(struct stream *stream)
{
    const struct api *api = stream->channel->api;
    int64_t body_ns = api->config->http_body_timeout_ns;

    keep_pace(api->loop, &stream->input_pace, expects_input(stream),
              stream->has_headers ? body_ns : api->config->http_header_timeout_ns);
    keep_pace(api->loop, &stream->output_pace, has_output(stream), body_ns);
}

bool stream_waits_for_client(const struct stream *stream)
{
    return (stream->intake.prefix_bytes > 0 && list_is_empty(&stream->waiting_link)) || has_output(stream);
}

/* ---- Life ---- */

struct stream *stream_new(struct channel *channel, int32_t id)
{
    struct stream *stream = calloc(1, sizeof *stream);

    if (!stream)
        return NULL;
    stream->channel = channel;
    stream->id = id;
    stream->method = METHOD_COUNT;
    stream->owes_log_line = true;
    stream->deadline.fire = expire;
    stream->input_pace.timer.fire = input_time_out;
    stream->output_pace.timer.fire = output_time_out;
    record_begin(&stream->record, "grpc", &channel->connection->peer, clock_now_ns());
    list_init(&stream->rpcs);
    list_init(&stream->due_link);
    list_init(&stream->waiting_link);
    list_append(&channel->streams, &stream->link);
    stream_wake(stream);
    return stream;
}

void stream_free(struct stream *stream)
{
    enum status_code cause = is_nearly_late(stream) ? STATUS_DEADLINE_EXCEEDED : STATUS_CANCELLED;

    log_unstarted(stream, cause);
    if (!stream->has_ended)
        stream->channel->service->calls[grpc_code_of(cause)]++;
    if (stream->is_charged)
        process_release(stream->channel->connection->peer.process, QUOTA_GRPC_CALLS, 1);
    intake_discard(stream);
    abandon_rpcs(stream);
    timer_stop(&stream->deadline);
    timer_stop(&stream->input_pace.timer);
    timer_stop(&stream->output_pace.timer);
    list_remove(&stream->link);
    list_remove(&stream->due_link);
    status_free(stream->rejection);
    status_free(stream->outcome);
    free(stream);
}
