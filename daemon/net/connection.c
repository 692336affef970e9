#include "base/clock.h"
#include "daemon/host/closer.h"
#include "daemon/host/interrupter.h"
#include "daemon/net/connections.h"
#include "proto/native/descriptors.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define REFUSAL_GRACE_NS (2 * NS_PER_S)

enum {
    /* Beyond this many that wait to be told why, a refused connection is just closed. */
    MAX_PENDING_REFUSALS = 64,
};

status *connections_new(const struct config *config, const struct access *access, struct loop *loop,
                        const struct protocol_handler handlers[PROTOCOL_COUNT],
                        struct connections **out_connections)
{
    struct connections *connections;
    struct rlimit files = { RLIM_INFINITY, RLIM_INFINITY };

    TRY(closer_start());
    TRY_ALLOC(connections = calloc(1, sizeof *connections));
    *connections = (struct connections){ .config = config, .access = access, .loop = loop };
    memcpy(connections->handlers, handlers, sizeof connections->handlers);
    list_init(&connections->all);
    descriptors_set_closer(closer_close);
    /* Loads and shared buffers need descriptors too. */
    getrlimit(RLIMIT_NOFILE, &files);
    connections->descriptor_room = files.rlim_cur - MIN(files.rlim_cur / 4, 4096);
    *out_connections = connections;
    return NULL;
}

void connections_free(struct connections *connections)
{
    free(connections);
}

ssize_t connection_receive(const struct connection *connection, void *room, size_t bytes)
{
    struct descriptor_queue surplus = { 0 };
    ssize_t received = descriptors_receive(connection->fd, room, bytes, &surplus, 0);

    descriptor_queue_fini(&surplus);
    return received;
}

/* Unread input can hold descriptors, which are closed with the socket. */
static void close_socket(int fd, bool is_remote)
{
    int unread_bytes = 0;

    if (!is_remote && shutdown(fd, SHUT_RD) == 0 && ioctl(fd, FIONREAD, &unread_bytes) == 0 &&
        unread_bytes > 0)
        interrupter_begin();
    close(fd);
    interrupter_end();
}

void connection_free(struct connection *connection)
{
    struct connections *connections = connection->connections;

    if (connection->is_admitted)
        process_release(connection->peer.process, QUOTA_CONNECTIONS, 1);
    else
        connections->pending_refusals--;
    connections->stats.open--;
    connections->stats.open_by_protocol[connection->protocol]--;
    timer_stop(&connection->timer);
    list_remove(&connection->link);
    close_socket(connection->fd, connection->peer.is_remote);
    status_free(connection->refusal);
    peer_fini(&connection->peer);
    free(connection);
}

void connection_hand_over(struct connection *connection, enum protocol protocol)
{
    struct connections *connections = connection->connections;

    connections->stats.open_by_protocol[connection->protocol]--;
    connections->stats.open_by_protocol[protocol]++;
    connection->protocol = protocol;
    if (connection->is_admitted)
        timer_stop(&connection->timer);

    const struct protocol_handler *handler = &connections->handlers[protocol];
    SCOPED(status_free) status *failure = handler->accept(connection, handler->service);
    if (failure) {
        log_warning("dropped a connection: %s", status_message(failure));
        connection_free(connection);
    } else if (connections->is_draining) {
        connection->drain(connection);
    }
}

static void expire(struct timer *timer)
{
    struct connection *connection = CONTAINER_OF(timer, struct connection, timer);

    connection->abort(connection);
}

static status *admit(struct connections *connections, struct connection *connection)
{
    size_t limit = connections->config->max_connections;
    size_t admitted = connections->stats.open - connections->pending_refusals;

    if (admitted >= limit)
        return status_new(STATUS_OVERLOADED, "the limit of %zu connections (max_connections) is reached",
                          limit);
    if (admitted >= connections->descriptor_room)
        return status_new(STATUS_OVERLOADED,
                          "the daemon's limit on open files (RLIMIT_NOFILE) allows only %zu connections",
                          connections->descriptor_room);
    return process_charge(connection->peer.process, QUOTA_CONNECTIONS, 1);
}

void connections_add_take(struct connections *connections, int fd, bool is_remote)
{
    struct connection *connection = calloc(1, sizeof *connection);

    if (!connection || !status_consume(peer_init(&connection->peer, connections->access, fd, is_remote))) {
        connections->stats.refused++;
        free(connection);
        close_socket(fd, is_remote);
        return;
    }
    connection->connections = connections;
    connection->fd = fd;
    connection->timer.fire = expire;
    connection->refusal = admit(connections, connection);
    connection->is_admitted = !connection->refusal;
    list_append(&connections->all, &connection->link);
    connections->stats.open++;
    connections->stats.open_by_protocol[PROTOCOL_UNKNOWN]++;
    connections->stats.accepted += connection->is_admitted;
    connections->stats.refused += !connection->is_admitted;
    if (!connection->is_admitted && ++connections->pending_refusals > MAX_PENDING_REFUSALS) {
        connection_free(connection);
        return;
    }

    int64_t silence_ns = is_remote ? connections->config->http_header_timeout_ns : CONNECTION_TIMEOUT_NS;

    timer_start(connections->loop, &connection->timer,
                clock_now_ns() + (connection->is_admitted ? silence_ns : REFUSAL_GRACE_NS));
    if (is_remote)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    connection_sniff(connection);
}

void connections_review_rights(struct connections *connections)
{
    LIST_FOR_EACH(struct connection, connection, &connections->all, link)
        peer_review(&connection->peer, connections->access, connection->fd);
}

void connections_drain(struct connections *connections)
{
    connections->is_draining = true;
    LIST_FOR_EACH_SAFE(struct connection, connection, &connections->all, link)
        connection->drain(connection);
}

void connections_abort(struct connections *connections)
{
    LIST_FOR_EACH_SAFE(struct connection, connection, &connections->all, link)
        connection->abort(connection);
}

struct connection_stats connections_stats(const struct connections *connections)
{
    return connections->stats;
}
