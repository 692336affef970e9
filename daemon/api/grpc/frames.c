#include "daemon/api/grpc/frames.h"

#include "daemon/api/grpc/stream.h"

enum {
    HEADER_OVERHEAD_BYTES = 32, /* As HTTP/2 counts a header list's size. */
    /* A few compressed bytes can stand for many headers. So far past the limit, they are not even read. */
    UNREAD_HEADERS_FACTOR = 4,
};

static struct stream *stream_of(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

static bool opens_call(const nghttp2_frame *frame)
{
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static bool ends_stream(const nghttp2_frame *frame)
{
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *channel)
{
    if (!opens_call(frame))
        return 0;

    struct stream *stream = stream_new(channel, frame->hd.stream_id);

    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    nghttp2_session_set_stream_user_data(session, stream->id, stream);
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_bytes, const uint8_t *value, size_t value_bytes, uint8_t flags,
                     void *channel)
{
    struct stream *stream = stream_of(session, frame->hd.stream_id);

    if (!stream)
        return 0;
    stream->header_bytes += name_bytes + value_bytes + HEADER_OVERHEAD_BYTES;
    if (stream->header_bytes > UNREAD_HEADERS_FACTOR * CHANNEL_MAX_HEADER_BYTES)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (opens_call(frame) && stream->header_bytes <= CHANNEL_MAX_HEADER_BYTES)
        headers_read(stream, (const char *)name, (const char *)value);
    return 0;
}

static int on_frame_received(nghttp2_session *session, const nghttp2_frame *frame, void *channel)
{
    struct stream *stream = stream_of(session, frame->hd.stream_id);

    if (stream && opens_call(frame))
        headers_end(stream);
    if (stream && ends_stream(frame))
        intake_close(stream);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data, size_t bytes,
                   void *channel)
{
    struct stream *stream = stream_of(session, id);

    if (stream)
        intake_add(stream, data, bytes);
    return nghttp2_session_consume_connection(session, bytes) == 0 ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *channel)
{
    struct stream *stream = ends_stream(frame) ? stream_of(session, frame->hd.stream_id) : NULL;

    if (stream && !stream->intake.is_closed)
        stream_linger(stream);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t error, void *channel)
{
    struct stream *stream = stream_of(session, id);

    nghttp2_session_set_stream_user_data(session, id, NULL);
    if (stream)
        stream_free(stream);
    return 0;
}

void frames_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
}
