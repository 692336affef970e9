/* Accepted sockets. A connection is held here until its first bytes show its protocol;
 * they are only peeked at, so the protocol reads the stream from its start. */
#pragma once

#include "base/clock.h"
#include "daemon/access/peer.h"
#include "daemon/loop/loop.h"

/* How long a connection may stay silent before its first byte, or in the middle of a native frame. */
#define CONNECTION_TIMEOUT_NS (60 * NS_PER_S)

/* How soon to try again when connection_awaits_room() says so. */
#define CONNECTION_RETRY_NS (5 * NS_PER_MS)

enum protocol {
    PROTOCOL_UNKNOWN,
    PROTOCOL_NATIVE,
    PROTOCOL_HTTP,
    PROTOCOL_GRPC,
    PROTOCOL_COUNT,
};

struct connection {
    int fd; /* Non-blocking, with TCP_NODELAY where that applies. No libuv handle watches it yet. */
    struct peer peer;
    enum protocol protocol;
    /* Set when the connection is past a limit. The protocol answers its first request with this and ends
     * it; it is aborted if that takes more than a second or two. */
    status *refusal;

    /* The protocol sets these three when it takes the connection. */
    void *context;
    /* Finish the requests in hand, take no more, then end. Called at most once. */
    void (*drain)(struct connection *connection);
    /* Cancel the requests in hand and end as soon as they are done. It may be called again meanwhile. */
    void (*abort)(struct connection *connection);

    /* Optional. Whether memory is held for a request that has not arrived in full. */
    bool (*is_mid_request)(const struct connection *connection);
    /* Optional. The peer need not read what it has been sent until it next asks for something. */
    bool may_leave_unread;

    /* Private. */
    int64_t progress_ns;
    int64_t suspected_ns;  /* Since when each look has found it waiting for its peer, or 0. */
    int unread_bytes;      /* In its socket at that time. */
    size_t trickled_bytes; /* Of a request, since `progress_ns`. */
    int64_t first_refused_ns;
    int64_t last_refused_ns;
    struct connections *connections;
    bool is_admitted;
    struct timer timer;
    struct list link;
};

/* Takes a connection, and ends it in time with connection_free(). After a failure it is not taken. */
typedef status *connection_accept(struct connection *connection, void *service);

struct protocol_handler {
    connection_accept *accept;
    void *service;
};

/* As recv(), for a protocol that has no use for descriptors. */
ssize_t connection_receive(const struct connection *connection, void *room, size_t bytes);

/* To be called after each read, before the bytes are parsed, and after each write. A connection that makes no
 * progress in the middle of a request or a reply may be aborted when others need its memory. */
void connection_note_progress(struct connection *connection, size_t bytes);

/* After process_charge() or the budget has refused memory for a request. True if room is likely to be made:
 * then stop reading, and try again after CONNECTION_RETRY_NS. It turns false after a few seconds. */
bool connection_awaits_room(struct connection *connection, const status *refusal);

/* Closes `fd` too. */
void connection_free(struct connection *connection);

struct connections;

status *connections_new(const struct config *config, const struct access *access, struct loop *loop,
                        const struct protocol_handler handlers[PROTOCOL_COUNT],
                        struct connections **out_connections);

/* Once none is left. */
void connections_free(struct connections *connections);

/* Takes a socket fresh from accept(). */
void connections_add_take(struct connections *connections, int fd, bool is_remote);

/* After a reload, which may have granted rights or taken them away. */
void connections_review_rights(struct connections *connections);

void connections_drain(struct connections *connections);
void connections_abort(struct connections *connections);

struct connection_stats {
    size_t open;
    size_t open_by_protocol[PROTOCOL_COUNT];
    uint64_t accepted;
    uint64_t refused;
};

struct connection_stats connections_stats(const struct connections *connections);

/* If another connection or a load has been refused memory, aborts the stalled connections of the process that
 * holds most of it. */
void connections_end_stalled(struct connections *connections, bool load_is_short);
