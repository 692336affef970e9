/* A stream's way out: headers, the replies in their order, and trailers. A call that ends before it has sent
 * anything is one HEADERS frame. */
#include "daemon/api/grpc/methods.h"
#include "daemon/api/grpc/stream.h"

#include <stdio.h>
#include <string.h>

/* nghttp2 copies the fields when they are submitted. */
struct fields {
    nghttp2_nv items[8];
    size_t count;
    struct record_text id;
    struct record_text timing;
    char code[4];
    struct grpc_error_text error;
};

static void add(struct fields *fields, const char *name, const char *value)
{
    if (*value)
        fields->items[fields->count++] = (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name),
                                                       strlen(value), NGHTTP2_NV_FLAG_NONE };
}

/* A value that never comes again would only push others out of HPACK's table. */
static void add_unique(struct fields *fields, const char *name, const char *value)
{
    add(fields, name, value);
    if (*value)
        fields->items[fields->count - 1].flags = NGHTTP2_NV_FLAG_NO_INDEX;
}

static void add_headers(struct fields *fields, const struct stream *stream)
{
    bool is_foreign = stream->has_headers && !(stream->is_post && stream->is_grpc) &&
                      status_code(stream->outcome) == STATUS_INVALID_ARGUMENT;

    add(fields, ":status", is_foreign ? "415" : "200");
    add(fields, "content-type", "application/grpc");
    add(fields, "grpc-accept-encoding", "identity,deflate,gzip");
    if (stream->method != METHOD_MODEL_INFER)
        return;
    fields->id = record_id_header(&stream->record);
    fields->timing = record_timing_header(&stream->record);
    add_unique(fields, "x-request-id", fields->id.text);
    add_unique(fields, "server-timing", fields->timing.text);
}

static void add_trailers(struct fields *fields, struct stream *stream)
{
    enum status_code outcome = status_code(stream->outcome);
    enum grpc_code code = stream->lacks_key && outcome == STATUS_PERMISSION_DENIED ? GRPC_UNAUTHENTICATED
                                                                                   : grpc_code_of(outcome);

    stream->has_ended = true;
    stream->channel->service->calls[code]++;
    timer_stop(&stream->deadline);
    snprintf(fields->code, sizeof fields->code, "%d", code);
    add(fields, "grpc-status", fields->code);
    if (!stream->outcome)
        return;
    log_debug("a gRPC call failed: %s", status_message(stream->outcome));
    grpc_escape_error(status_message(stream->outcome), &fields->error);
    add_unique(fields, "grpc-message", fields->error.text);
}

/* The reply whose turn it is, if it is ready. A failure ends the call when its turn comes. */
static struct rpc *next_reply(struct stream *stream)
{
    struct rpc *rpc = LIST_FIRST(&stream->rpcs, struct rpc, link);

    if (!rpc || !rpc->is_ready)
        return NULL;
    if (!rpc->failure)
        return rpc;
    stream_abort_take(stream, TAKE(rpc->failure));
    return NULL;
}

static bool is_complete(const struct stream *stream)
{
    return stream->is_ending && list_is_empty(&stream->rpcs);
}

static ssize_t read_replies(nghttp2_session *session, int32_t id, uint8_t *out, size_t capacity,
                            uint32_t *flags, nghttp2_data_source *source, void *channel)
{
    struct stream *stream = source->ptr;
    size_t bytes = 0;

    if (stream->has_ended)
        return NGHTTP2_ERR_DEFERRED;
    for (struct rpc *rpc; (rpc = next_reply(stream)) && bytes < capacity;) {
        bytes += message_read(&rpc->reply, out + bytes, capacity - bytes);
        if (rpc->reply.read_bytes == message_bytes(&rpc->reply)) {
            timer_stop(&stream->output_pace.timer);
            rpc_sent(rpc);
        }
    }
    stream->output_pace.passed_bytes += bytes;
    if (bytes > 0)
        connection_note_progress(stream->channel->connection, bytes);
    if (!is_complete(stream)) {
        stream_pace(stream);
        return bytes > 0 ? (ssize_t)bytes : NGHTTP2_ERR_DEFERRED;
    }

    struct fields fields;

    fields.count = 0;
    add_trailers(&fields, stream);
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    if (nghttp2_submit_trailer(session, id, fields.items, fields.count) != 0)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    return (ssize_t)bytes;
}

/* A streaming client may wait for the headers before it sends anything. */
static bool has_something_to_say(struct stream *stream)
{
    return next_reply(stream) || is_complete(stream) ||
           (stream->has_headers && schema_methods[stream->method].streams_replies);
}

static int begin_response(struct stream *stream)
{
    const nghttp2_data_provider replies = { { .ptr = stream }, read_replies };
    struct fields fields;

    fields.count = 0;
    stream->has_responded = true;
    add_headers(&fields, stream);
    if (is_complete(stream))
        add_trailers(&fields, stream);
    return nghttp2_submit_response(stream->channel->session, stream->id, fields.items, fields.count,
                                   stream->has_ended ? NULL : &replies);
}

void stream_respond(struct stream *stream)
{
    nghttp2_session *session = stream->channel->session;
    int error = 0;

    if (stream->is_ending)
        intake_discard(stream);
    if (stream->has_ended)
        return;
    if (stream->has_responded)
        error = nghttp2_session_resume_data(session, stream->id);
    else if (has_something_to_say(stream))
        error = begin_response(stream);
    if (nghttp2_is_fatal(error))
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream->id, NGHTTP2_INTERNAL_ERROR);
}
