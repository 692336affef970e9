/* An HTTP connection. It serves one request at a time, so pipelined replies keep their order, and a client
 * that does not read is not read from. Every phase but serving has a time limit. */
#include "daemon/api/http/receive.h"
#include "daemon/api/http/routes.h"
#include "daemon/api/http/sender.h"
#include "daemon/api/http/service.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#define READ_BYTES (16 * KIB)
#define READ_BYTES_PER_TURN MIB
#define READS_PER_TURN 16

enum phase {
    PHASE_READING,
    PHASE_SERVING,
    PHASE_WRITING,
    PHASE_LINGERING,
    PHASE_ABANDONED, /* The client is gone, and the handler has yet to finish. */
    PHASE_CLOSED,
};

struct channel {
    struct connection *connection;
    uv_poll_t poll;
    int events;
    enum phase phase;
    bool is_draining;
    bool keeps_alive;
    struct timer timer;
    struct timer retry;       /* Active while the body waits for memory. */
    size_t paced_until_bytes; /* The timer is next moved when this much of the message has passed. */

    struct http_parser parser;
    status *rejection; /* Of a request without a body, which can wait for the request's end. */
    struct exchange exchange;
    struct sender sender;
    struct text backlog; /* What was read past the end of the request. */
    struct task resumption;
};

static void on_ready(uv_poll_t *poll, int error, int events);

static const struct config *config_of(const struct channel *channel)
{
    return channel->exchange.api->config;
}

static void watch(struct channel *channel, int events)
{
    if (events != channel->events)
        uv_poll_start(&channel->poll, events, on_ready);
    channel->events = events;
}

static void allow(struct channel *channel, int64_t duration_ns)
{
    timer_start(channel->exchange.api->loop, &channel->timer, clock_now_ns() + duration_ns);
}

static void pace(struct channel *channel, size_t passed_bytes)
{
    if (passed_bytes < channel->paced_until_bytes)
        return;
    channel->paced_until_bytes = passed_bytes + PACE_BYTES;
    allow(channel, config_of(channel)->http_body_timeout_ns);
}

static void on_closed(uv_handle_t *handle)
{
    struct channel *channel = CONTAINER_OF(handle, struct channel, poll);

    exchange_fini(&channel->exchange);
    http_parser_fini(&channel->parser);
    status_free(channel->rejection);
    text_fini(&channel->backlog);
    connection_free(channel->connection);
    free(channel);
}

static void close_now(struct channel *channel)
{
    channel->phase = PHASE_CLOSED;
    timer_stop(&channel->timer);
    timer_stop(&channel->retry);
    task_cancel(&channel->resumption);
    uv_close((uv_handle_t *)&channel->poll, on_closed);
}

static void hang_up(struct channel *channel)
{
    if (channel->phase == PHASE_SERVING) {
        channel->phase = PHASE_ABANDONED;
        watch(channel, 0);
        if (channel->exchange.cancel)
            channel->exchange.cancel(&channel->exchange);
    } else if (channel->phase != PHASE_ABANDONED && channel->phase != PHASE_CLOSED) {
        close_now(channel);
    }
}

static void await_request(struct channel *channel, int64_t timeout_ns)
{
    http_parser_start(&channel->parser, HTTP_REQUEST);
    channel->sender = (struct sender){ 0 };
    channel->paced_until_bytes = 0;
    channel->phase = PHASE_READING;
    allow(channel, channel->is_draining ? DRAIN_GRACE_NS : timeout_ns);
    watch(channel, UV_READABLE);
    if (channel->backlog.length)
        loop_defer(channel->exchange.api->loop, &channel->resumption);
}

static void end_gracefully(struct channel *channel)
{
    char next;

    if (channel->parser.has_ended && recv(channel->connection->fd, &next, 1, MSG_PEEK) <= 0) {
        close_now(channel);
        return;
    }
    shutdown(channel->connection->fd, SHUT_WR);
    channel->phase = PHASE_LINGERING;
    allow(channel, channel->is_draining ? DRAIN_GRACE_NS : LINGER_NS);
    watch(channel, UV_READABLE);
}

static void write_reply(struct channel *channel)
{
    size_t sent_bytes = channel->sender.sent_bytes;
    enum sender_state state =
        sender_send(&channel->sender, &channel->exchange.reply, channel->connection->fd);

    connection_note_progress(channel->connection, channel->sender.sent_bytes - sent_bytes);
    if (state == SENDER_BROKEN) {
        close_now(channel);
    } else if (state == SENDER_BLOCKED) {
        pace(channel, channel->sender.sent_bytes);
        watch(channel, UV_WRITABLE);
    } else {
        exchange_fini(&channel->exchange);
        if (channel->keeps_alive)
            await_request(channel, config_of(channel)->http_idle_timeout_ns);
        else
            end_gracefully(channel);
    }
}

static void send_reply(struct exchange *exchange)
{
    struct channel *channel = CONTAINER_OF(exchange, struct channel, exchange);

    if (channel->phase == PHASE_ABANDONED) {
        close_now(channel);
        return;
    }
    exchange->service->replies[exchange->reply.status]++;
    channel->keeps_alive = channel->parser.has_ended && exchange->head->keeps_alive &&
                           !channel->is_draining && !channel->connection->refusal && !channel->backlog.failed;
    channel->paced_until_bytes = 0;
    channel->phase = PHASE_WRITING;
    sender_begin(&channel->sender, exchange, channel->keeps_alive);
    write_reply(channel);
}

static status *on_head(struct http_parser *parser)
{
    struct channel *channel = CONTAINER_OF(parser, struct channel, parser);
    struct connection *connection = channel->connection;
    status *failure =
        connection->refusal ? status_clone(connection->refusal) : receive_head(&channel->exchange);

    if (!parser->head.is_chunked && parser->head.content_bytes == 0) {
        channel->rejection = failure;
        return NULL;
    }
    TRY(failure);
    if (parser->head.expects_continue && !sender_invite_body(connection->fd))
        return status_new(STATUS_CANCELLED, "the client is gone");
    return NULL;
}

static status *on_body(struct http_parser *parser, const char *data, size_t bytes)
{
    return receive_body(&CONTAINER_OF(parser, struct channel, parser)->exchange, data, bytes);
}

static void serve_take(struct channel *channel, status *failure)
{
    channel->phase = PHASE_SERVING;
    timer_stop(&channel->timer);
    timer_stop(&channel->retry);
    if (failure)
        exchange_finish_take(&channel->exchange, failure);
    else
        channel->exchange.route->handle(&channel->exchange);
}

static void consume(struct channel *channel, const char *data, size_t bytes)
{
    struct http_parser *parser = &channel->parser;
    bool had_begun = parser->has_begun;
    size_t consumed;
    status *failure = http_parser_feed(parser, data, bytes, &consumed);

    if (failure) {
        channel->exchange.reply.status = channel->exchange.reply.status ?: parser->refusal_status;
        serve_take(channel, failure);
    } else if (parser->has_ended) {
        if (consumed < bytes)
            text_append(&channel->backlog, data + consumed, bytes - consumed);
        serve_take(channel, TAKE(channel->rejection));
    } else if (parser->has_head) {
        pace(channel, channel->exchange.body.length);
    } else if (parser->has_begun && !had_begun) {
        allow(channel, config_of(channel)->http_header_timeout_ns);
    }
}

static void resume(struct task *task)
{
    struct channel *channel = CONTAINER_OF(task, struct channel, resumption);
    SCOPED_FINI(text_fini) struct text backlog = channel->backlog;

    channel->backlog = (struct text){ 0 };
    consume(channel, backlog.data, backlog.length);
}

static void read_again(struct timer *timer)
{
    watch(CONTAINER_OF(timer, struct channel, retry), UV_READABLE);
}

/* Room for a body is made before the read, when the client can still be kept waiting for it. */
static bool has_room(struct channel *channel)
{
    status *failure = channel->parser.has_head ? receive_make_room(&channel->exchange, READ_BYTES) : NULL;

    if (!failure)
        return true;
    if (connection_awaits_room(channel->connection, failure)) {
        status_free(failure);
        watch(channel, 0);
        timer_start(channel->exchange.api->loop, &channel->retry, clock_now_ns() + CONNECTION_RETRY_NS);
    } else {
        serve_take(channel, failure);
    }
    return false;
}

static void read_request(struct channel *channel)
{
    char scratch[READ_BYTES];

    for (size_t reads = 0, total = 0; reads < READS_PER_TURN && total < READ_BYTES_PER_TURN; reads++) {
        if (!has_room(channel))
            return;

        char *place = scratch;
        size_t wanted = MIN(receive_place(&channel->exchange, &place) ?: sizeof scratch, READ_BYTES_PER_TURN);
        ssize_t received = connection_receive(channel->connection, place, wanted);

        if (received < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        connection_note_progress(channel->connection, (size_t)MAX(received, 0));
        if (received == 0 && channel->parser.has_begun)
            serve_take(channel, INVALID("the connection was closed in the middle of the request"));
        else if (received <= 0)
            close_now(channel);
        else
            consume(channel, place, (size_t)received);
        if (received < (ssize_t)wanted || channel->phase != PHASE_READING || !channel->parser.has_begun)
            return;
        total += (size_t)received;
    }
}

static void discard_input(struct channel *channel)
{
    char scratch[4 * READ_BYTES];
    ssize_t received = connection_receive(channel->connection, scratch, sizeof scratch);

    if (received == 0 || (received < 0 && errno != EAGAIN && errno != EINTR))
        close_now(channel);
}

/* Narrows the watch step by step: past pipelined input to the end of the input, and past that to a reset. */
static void check_client(struct channel *channel)
{
    if (channel->events == UV_READABLE)
        watch(channel, UV_DISCONNECT);
    else if (channel->events == UV_DISCONNECT && sender_probe(&channel->sender, channel->connection->fd))
        watch(channel, UV_PRIORITIZED);
    else
        hang_up(channel);
}

static void on_ready(uv_poll_t *poll, int error, int events)
{
    struct channel *channel = CONTAINER_OF(poll, struct channel, poll);

    if (error)
        hang_up(channel);
    else if (channel->phase == PHASE_SERVING)
        check_client(channel);
    else if (channel->phase == PHASE_WRITING)
        write_reply(channel);
    else if (channel->phase == PHASE_LINGERING)
        discard_input(channel);
    else if (!channel->backlog.length)
        read_request(channel);
}

static void time_out(struct timer *timer)
{
    struct channel *channel = CONTAINER_OF(timer, struct channel, timer);

    if (channel->phase != PHASE_READING || !channel->parser.has_begun) {
        close_now(channel);
        return;
    }
    channel->exchange.reply.status = HTTP_STATUS_REQUEST_TIMEOUT;
    serve_take(channel, status_new(STATUS_DEADLINE_EXCEEDED, "the request's %s too slowly",
                                   channel->parser.has_head ? "body (see http_body_timeout) arrives"
                                                            : "headers (see http_header_timeout) arrive"));
}

static void drain(struct connection *connection)
{
    struct channel *channel = connection->context;

    channel->is_draining = true;
    if ((channel->phase == PHASE_READING && !channel->parser.has_begun) || channel->phase == PHASE_LINGERING)
        allow(channel, DRAIN_GRACE_NS);
}

static void abort_channel(struct connection *connection)
{
    hang_up(connection->context);
}

static bool is_mid_request(const struct connection *connection)
{
    const struct channel *channel = connection->context;

    return channel->phase == PHASE_READING && channel->exchange.charged_bytes > 0;
}

status *http_accept(struct connection *connection, void *service)
{
    const struct api *api = ((struct http_service *)service)->api;
    SCOPED(free) struct channel *channel = calloc(1, sizeof *channel);

    TRY_ALLOC(channel);

    int error = uv_poll_init(loop_uv(api->loop), &channel->poll, connection->fd);

    if (error)
        return status_from_errno(-error, "cannot watch the socket");
    channel->connection = connection;
    channel->timer.fire = time_out;
    channel->retry.fire = read_again;
    channel->resumption.run = resume;
    channel->parser.on_head = on_head;
    channel->parser.on_body = on_body;
    channel->exchange = (struct exchange){ .api = api,
                                           .peer = &connection->peer,
                                           .head = &channel->parser.head,
                                           .service = service,
                                           .send = send_reply };
    connection->context = channel;
    connection->drain = drain;
    connection->is_mid_request = is_mid_request;
    connection->abort = abort_channel;
    await_request(TAKE(channel), api->config->http_header_timeout_ns);
    return NULL;
}
