/* A call's headers are checked before any of its messages is kept. */
#include "daemon/api/grpc/methods.h"
#include "daemon/api/grpc/stream.h"
#include "daemon/api/requests.h"

#include <string.h>

static bool is(const char *text, const char *wanted)
{
    return strcmp(text, wanted) == 0;
}

static status *read_timeout(struct stream *stream, const char *value)
{
    int64_t timeout_ns;

    TRY(grpc_parse_timeout(value, &timeout_ns));
    stream->deadline_ns = stream->record.began_ns + timeout_ns;
    return NULL;
}

static status *read_header(struct stream *stream, const char *name, const char *value)
{
    if (is(name, ":path")) {
        stream->method = schema_find_method(value);
        return stream->method == METHOD_COUNT ? methods_refuse(value) : NULL;
    }
    if (is(name, "grpc-timeout"))
        return read_timeout(stream, value);
    if (is(name, "grpc-encoding")) {
        stream->may_compress = is(value, "gzip") || is(value, "deflate");
        if (!stream->may_compress && !is(value, "identity"))
            return UNSUPPORTED("grpc-encoding \"%.64s\" is not supported; use gzip or deflate", value);
    } else if (is(name, ":method")) {
        stream->is_post = is(value, "POST");
    } else if (is(name, "content-type")) {
        stream->is_grpc = grpc_is_content_type(value);
    } else if (is(name, "authorization")) {
        stream->bearer = request_read_bearer(value);
    } else {
        record_read_header(&stream->record, name, value);
    }
    return NULL;
}

void headers_read(struct stream *stream, const char *name, const char *value)
{
    status *failure = read_header(stream, name, value);

    if (stream->rejection)
        status_free(failure);
    else
        stream->rejection = failure;
}

status *headers_check_key(struct stream *stream, bool *out_is_trusted)
{
    const struct channel *channel = stream->channel;

    *out_is_trusted = request_is_trusted(channel->api, &channel->connection->peer, stream->bearer);
    if (*out_is_trusted || (stream->method != METHOD_COUNT && methods[stream->method].is_health))
        return NULL;
    stream->lacks_key = true;
    return status_new(STATUS_PERMISSION_DENIED,
                      "this method needs the metadata \"authorization: Bearer KEY\" with the daemon's key");
}

static status *check(struct stream *stream)
{
    const status *refusal = stream->channel->connection->refusal;
    bool is_trusted;

    if (refusal)
        return status_clone(refusal);
    if (stream->header_bytes > CHANNEL_MAX_HEADER_BYTES)
        return TOO_LARGE("the metadata are over the limit of %s", bytes_text(CHANNEL_MAX_HEADER_BYTES).text);
    REQUIRE(
        stream->is_post && stream->is_grpc,
        "HTTP/2 carries only gRPC, which is a POST of application/grpc; use HTTP/1.1 for the other routes");
    TRY(headers_check_key(stream, &is_trusted));
    REQUIRE(stream->rejection || stream->method != METHOD_COUNT, "the request has no path");
    TRY(TAKE(stream->rejection));
    TRY(process_charge(stream->channel->connection->peer.process, QUOTA_GRPC_CALLS, 1));
    stream->is_charged = true;
    return NULL;
}

void headers_end(struct stream *stream)
{
    struct channel *channel = stream->channel;
    status *failure = check(stream);

    stream->has_headers = true;
    timer_stop(&stream->input_pace.timer);
    stream_wake(stream);
    stream->owes_log_line &= failure || !schema_methods[stream->method].streams_requests;
    if (failure)
        stream_refuse_take(stream, failure);
    else if (stream->deadline_ns)
        timer_start(channel->api->loop, &stream->deadline, stream->deadline_ns);
    if (channel->connection->refusal)
        channel_leave(channel);
}
