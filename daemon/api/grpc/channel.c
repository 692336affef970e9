/* Moves bytes between the socket and nghttp2. A client that does not read is not read from, so it cannot make
 * frames pile up. A turn of the loop reads, starts and sends a bounded amount. What is left over goes on when
 * the socket is next reported writable, which is at once unless the client has stopped reading. */
#include "daemon/api/grpc/frames.h"
#include "daemon/api/grpc/stream.h"
#include "daemon/api/requests.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#define CHUNK_BYTES (64 * KIB)
#define BYTES_PER_TURN MIB
/* Only the streams' windows hold a client back. If this one could, streams that wait would block the rest. */
#define CONNECTION_WINDOW_BYTES (64 * MIB)

enum {
    MAX_STREAMS = 1024,
    STARTS_PER_TURN = 64,
};

static void on_ready(uv_poll_t *poll, int error, int events);

static void watch(struct channel *channel, int events)
{
    if (events != channel->events)
        uv_poll_start(&channel->poll, events, on_ready);
    channel->events = events;
}

static void allow(struct channel *channel, int64_t duration_ns)
{
    timer_start(channel->api->loop, &channel->timer, clock_now_ns() + duration_ns);
}

void channel_wake(struct channel *channel)
{
    loop_defer(channel->api->loop, &channel->turn);
}

/* ---- The end ---- */

static void on_closed(uv_handle_t *handle)
{
    struct channel *channel = CONTAINER_OF(handle, struct channel, poll);

    connection_free(channel->connection);
    free(channel);
}

static void end_session(struct channel *channel)
{
    timer_stop(&channel->timer);
    timer_stop(&channel->farewell);
    timer_stop(&channel->pause);
    LIST_FOR_EACH_SAFE(struct stream, stream, &channel->streams, link)
        stream_free(stream);
    nghttp2_session_del(TAKE(channel->session));
    text_fini(&channel->unsent);
}

static void hang_up(struct channel *channel)
{
    if (channel->phase >= CHANNEL_ABANDONED)
        return;
    channel->phase = CHANNEL_ABANDONED;
    watch(channel, 0);
    end_session(channel);
    channel_wake(channel);
}

static void linger(struct channel *channel)
{
    channel->phase = CHANNEL_LINGERING;
    end_session(channel);
    shutdown(channel->connection->fd, SHUT_WR);
    allow(channel, channel->is_draining ? DRAIN_GRACE_NS : LINGER_NS);
    watch(channel, UV_READABLE);
}

void channel_leave(struct channel *channel)
{
    if (channel->is_leaving)
        return;
    channel->is_leaving = true;
    nghttp2_submit_goaway(channel->session, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(channel->session), NGHTTP2_NO_ERROR, NULL,
                          0);
    LIST_FOR_EACH(struct stream, stream, &channel->streams, link)
        intake_resume(stream);
    channel_wake(channel);
}

/* ---- Sending ---- */

static bool send_unsent(struct channel *channel)
{
    struct text *unsent = &channel->unsent;
    ssize_t sent = send(channel->connection->fd, unsent->data, unsent->length, MSG_NOSIGNAL);

    if (sent < 0)
        return errno == EAGAIN || errno == EINTR;
    memmove(unsent->data, unsent->data + sent, unsent->length - (size_t)sent);
    text_truncate(unsent, unsent->length - (size_t)sent);
    timer_stop(&channel->timer);
    return true;
}

/* nghttp2 gives a frame at a time, and each write costs the client a wake-up. */
static bool gather_frames(struct channel *channel)
{
    while (channel->unsent.length < CHUNK_BYTES) {
        const uint8_t *frame;
        ssize_t bytes = nghttp2_session_mem_send(channel->session, &frame);

        if (bytes <= 0)
            return bytes == 0;
        text_append(&channel->unsent, frame, (size_t)bytes);
        if (channel->unsent.failed)
            return false;
    }
    return true;
}

/* False if the connection is broken. */
static bool send_frames(struct channel *channel)
{
    for (size_t total = 0; total < BYTES_PER_TURN;) {
        if (!gather_frames(channel))
            return false;
        if (channel->unsent.length == 0) {
            text_fini(&channel->unsent);
            break;
        }
        total += channel->unsent.length;
        if (!send_unsent(channel))
            return false;
        if (channel->unsent.length)
            break;
    }
    return true;
}

static void await_client(struct channel *channel)
{
    const struct config *config = channel->api->config;
    bool is_blocked = channel->unsent.length > 0;
    bool wants_write = is_blocked || nghttp2_session_want_write(channel->session);

    if (!wants_write && !nghttp2_session_want_read(channel->session)) {
        linger(channel);
        return;
    }
    if (is_blocked != channel->was_blocked || (!is_blocked && !list_is_empty(&channel->streams)))
        timer_stop(&channel->timer);
    channel->was_blocked = is_blocked;
    if ((is_blocked || list_is_empty(&channel->streams)) && !timer_is_active(&channel->timer))
        allow(channel, is_blocked ? config->http_body_timeout_ns : config->http_idle_timeout_ns);
    watch(channel, (is_blocked || timer_is_active(&channel->pause) ? 0 : UV_READABLE) |
                       (wants_write || channel->should_resume ? UV_WRITABLE : 0));
}

static void respond(struct channel *channel)
{
    struct list visited = LIST_INITIALIZER(visited);
    struct stream *stream;

    while ((stream = LIST_FIRST(&channel->due, struct stream, due_link))) {
        list_remove(&stream->due_link);
        list_append(&visited, &stream->due_link);
        stream_respond(stream);
    }

    bool is_intact = send_frames(channel);

    /* Most streams have ended by now, and never need a timer. */
    while ((stream = LIST_FIRST(&visited, struct stream, due_link))) {
        list_remove(&stream->due_link);
        stream_pace(stream);
    }
    if (is_intact)
        await_client(channel);
    else
        hang_up(channel);
}

static void take_turn(struct task *task)
{
    struct channel *channel = CONTAINER_OF(task, struct channel, turn);

    if (channel->phase == CHANNEL_OPEN) {
        respond(channel);
    } else if (channel->phase == CHANNEL_ABANDONED && channel->rpc_count == 0) {
        channel->phase = CHANNEL_CLOSED;
        uv_close((uv_handle_t *)&channel->poll, on_closed);
    }
}

/* ---- Receiving ---- */

/* Each gets one try, in turn, and goes to the back if it must still wait. */
static void resume_waiting(struct channel *channel)
{
    const struct stream *last = LIST_LAST(&channel->waiting, struct stream, waiting_link);

    channel->should_resume = false;
    for (struct stream *stream = NULL; stream != last;) {
        if (channel->starts_left == 0) {
            channel->should_resume = true;
            return;
        }
        stream = LIST_FIRST(&channel->waiting, struct stream, waiting_link);
        list_remove(&stream->waiting_link);
        intake_resume(stream);
    }
}

/* False if the connection has ended, or cannot go on. nghttp2 itself answers most faults with a GOAWAY. */
static bool receive_frames(struct channel *channel)
{
    uint8_t chunk[CHUNK_BYTES];

    for (size_t total = 0; total < BYTES_PER_TURN && channel->starts_left > 0; total += sizeof chunk) {
        ssize_t received = connection_receive(channel->connection, chunk, sizeof chunk);

        if (received <= 0)
            return received < 0 && (errno == EAGAIN || errno == EINTR);

        ssize_t outcome =
            channel->session ? nghttp2_session_mem_recv(channel->session, chunk, (size_t)received) : 0;

        if (outcome < 0) {
            log_debug("ended an HTTP/2 connection: %s", nghttp2_strerror((int)outcome));
            return false;
        }
        if ((size_t)received < sizeof chunk || timer_is_active(&channel->pause))
            break;
    }
    return true;
}

static void on_ready(uv_poll_t *poll, int error, int events)
{
    struct channel *channel = CONTAINER_OF(poll, struct channel, poll);

    channel->starts_left = STARTS_PER_TURN;
    if (channel->should_resume && channel->phase == CHANNEL_OPEN)
        resume_waiting(channel);
    /* Reading has a share of its own, so that a cancellation gets past a long backlog. */
    channel->starts_left = MAX(channel->starts_left, 1);
    if (error || ((events & UV_READABLE) && !timer_is_active(&channel->pause) && !receive_frames(channel)))
        hang_up(channel);
    channel_wake(channel);
}

/* ---- Time limits and the connection's hooks ---- */

static void time_out(struct timer *timer)
{
    struct channel *channel = CONTAINER_OF(timer, struct channel, timer);

    if (channel->phase == CHANNEL_OPEN && !channel->was_blocked && !channel->is_leaving)
        channel_leave(channel);
    else
        hang_up(channel);
}

static void try_again(struct timer *timer)
{
    struct channel *channel = CONTAINER_OF(timer, struct channel, pause);

    channel->should_resume = true;
    channel_wake(channel);
}

static void bid_farewell(struct timer *timer)
{
    channel_leave(CONTAINER_OF(timer, struct channel, farewell));
}

/* A first GOAWAY sends new calls elsewhere. Those already on their way get in before the second. */
static void drain(struct connection *connection)
{
    struct channel *channel = connection->context;

    channel->is_draining = true;
    if (channel->phase == CHANNEL_LINGERING)
        allow(channel, DRAIN_GRACE_NS);
    if (channel->phase != CHANNEL_OPEN)
        return;
    nghttp2_submit_shutdown_notice(channel->session);
    timer_start(channel->api->loop, &channel->farewell, clock_now_ns() + DRAIN_GRACE_NS);
    channel_wake(channel);
}

static void abort_channel(struct connection *connection)
{
    hang_up(connection->context);
}

/* A reply that flow control holds back counts too, since the socket's queue does not show it. */
static bool is_mid_request(const struct connection *connection)
{
    const struct channel *channel = connection->context;

    LIST_FOR_EACH(struct stream, stream, &channel->streams, link)
        if (stream_waits_for_client(stream))
            return true;
    return false;
}

/* ---- The start ---- */

DEFINE_SCOPED(nghttp2_option *, nghttp2_option_del)
DEFINE_SCOPED(nghttp2_session *, nghttp2_session_del)
DEFINE_SCOPED(nghttp2_session_callbacks *, nghttp2_session_callbacks_del)

/* nghttp2's limits on resets, CONTINUATION frames, settings and unread acknowledgements keep their defaults.
 */
static status *open_session(struct channel *channel, nghttp2_session **out_session)
{
    static const nghttp2_settings_entry settings[] = {
        { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS },
        { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW_BYTES },
        { NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, CHANNEL_MAX_HEADER_BYTES },
    };
    SCOPED(nghttp2_session_callbacks_del) nghttp2_session_callbacks *callbacks = NULL;
    SCOPED(nghttp2_option_del) nghttp2_option *options = NULL;
    nghttp2_session *session;

    TRY_ALLOC(nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0);
    frames_set_callbacks(callbacks);
    nghttp2_option_set_no_auto_window_update(options, true);
    nghttp2_option_set_no_closed_streams(options, true);
    TRY_ALLOC(nghttp2_session_server_new2(&session, callbacks, channel, options) == 0);
    *out_session = session;
    TRY_ALLOC(nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings, ARRAY_COUNT(settings)) == 0);
    TRY_ALLOC(nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW_BYTES) ==
              0);
    return NULL;
}

void grpc_service_init(struct grpc_service *service, const struct api *api)
{
    *service = (struct grpc_service){ .api = api };
    list_init(&service->watches);
}

status *grpc_accept(struct connection *connection, void *service)
{
    const struct api *api = ((struct grpc_service *)service)->api;
    SCOPED(free) struct channel *channel = calloc(1, sizeof *channel);
    SCOPED(nghttp2_session_del) nghttp2_session *session = NULL;

    TRY_ALLOC(channel);
    TRY(open_session(channel, &session));

    int error = uv_poll_init(loop_uv(api->loop), &channel->poll, connection->fd);

    if (error)
        return status_from_errno(-error, "cannot watch the socket");
    channel->service = service;
    channel->api = api;
    channel->connection = connection;
    channel->session = TAKE(session);
    list_init(&channel->streams);
    list_init(&channel->due);
    list_init(&channel->waiting);
    channel->turn.run = take_turn;
    channel->timer.fire = time_out;
    channel->pause.fire = try_again;
    channel->farewell.fire = bid_farewell;
    connection->context = channel;
    connection->drain = drain;
    connection->is_mid_request = is_mid_request;
    connection->abort = abort_channel;
    channel_wake(TAKE(channel));
    return NULL;
}
