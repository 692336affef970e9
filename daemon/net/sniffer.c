/* Tells a new connection's protocol by its first bytes. */
#include "daemon/net/connections.h"
#include "proto/native/native.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

/* HTTP/2 begins with a method that is reserved for it. */
#define HTTP2_START "PRI "
/* Bytes that were only peeked at keep a socket readable, so the wait for more of them is a pause. */
#define PAUSE_NS (20 * NS_PER_MS)

struct sniffer {
    uv_poll_t poll;
    struct timer pause;
    struct connection *connection;
    enum protocol protocol; /* Unknown if the connection is to end. */
};

static void sniffer_closed(uv_handle_t *handle)
{
    SCOPED(free) struct sniffer *sniffer = CONTAINER_OF(handle, struct sniffer, poll);

    if (sniffer->protocol == PROTOCOL_UNKNOWN)
        connection_free(sniffer->connection);
    else
        connection_hand_over(sniffer->connection, sniffer->protocol);
}

static void stop_sniffing(struct sniffer *sniffer)
{
    timer_stop(&sniffer->pause);
    if (!uv_is_closing((uv_handle_t *)&sniffer->poll))
        uv_close((uv_handle_t *)&sniffer->poll, sniffer_closed);
}

/* False if the connection is open, but has not said enough. */
static bool peek(struct sniffer *sniffer)
{
    char first[sizeof HTTP2_START - 1];
    ssize_t received = recv(sniffer->connection->fd, first, sizeof first, MSG_PEEK);

    if (received <= 0)
        return received == 0 || (errno != EAGAIN && errno != EINTR);
    if ((unsigned char)*first == NATIVE_MAGIC && !sniffer->connection->peer.is_remote)
        sniffer->protocol = PROTOCOL_NATIVE;
    else if (memcmp(first, HTTP2_START, (size_t)received) != 0)
        sniffer->protocol = PROTOCOL_HTTP;
    else if (received == sizeof first)
        sniffer->protocol = PROTOCOL_GRPC;
    return sniffer->protocol != PROTOCOL_UNKNOWN;
}

static void sniffer_readable(uv_poll_t *poll, int error, int events)
{
    struct sniffer *sniffer = CONTAINER_OF(poll, struct sniffer, poll);

    if (error || peek(sniffer) || (events & UV_DISCONNECT)) {
        stop_sniffing(sniffer);
        return;
    }
    uv_poll_stop(poll);
    timer_start(sniffer->connection->connections->loop, &sniffer->pause, clock_now_ns() + PAUSE_NS);
}

static void watch(struct timer *timer)
{
    uv_poll_start(&CONTAINER_OF(timer, struct sniffer, pause)->poll, UV_READABLE | UV_DISCONNECT,
                  sniffer_readable);
}

/* A request may be on its way over the network, and HTTP gives it a moment to arrive. */
static void drain_sniffer(struct connection *connection)
{
    struct sniffer *sniffer = connection->context;

    if (!peek(sniffer) && connection->peer.is_remote)
        sniffer->protocol = PROTOCOL_HTTP;
    stop_sniffing(sniffer);
}

static void abort_sniffer(struct connection *connection)
{
    struct sniffer *sniffer = connection->context;

    sniffer->protocol = PROTOCOL_UNKNOWN;
    stop_sniffing(sniffer);
}

void connection_sniff(struct connection *connection)
{
    struct sniffer *sniffer = calloc(1, sizeof *sniffer);

    if (!sniffer ||
        uv_poll_init(loop_uv(connection->connections->loop), &sniffer->poll, connection->fd) != 0) {
        free(sniffer);
        connection_free(connection);
        return;
    }
    sniffer->connection = connection;
    connection->context = sniffer;
    connection->drain = drain_sniffer;
    connection->abort = abort_sniffer;
    sniffer->pause.fire = watch;
    watch(&sniffer->pause);
}
