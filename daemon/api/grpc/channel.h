/* An HTTP/2 connection. Private to daemon/api/grpc. */
#pragma once

#include "daemon/api/grpc/service.h"

#include <nghttp2/nghttp2.h>

/* What a client may send on a stream before the daemon has made room for it. An image fits, so it costs no
 * round trip. */
#define STREAM_WINDOW_BYTES MIB
#define CHANNEL_MAX_HEADER_BYTES (32 * KIB)

enum channel_phase {
    CHANNEL_OPEN,
    CHANNEL_LINGERING, /* All is sent, and the client has yet to close. */
    CHANNEL_ABANDONED, /* The client is gone, and handlers have yet to finish. */
    CHANNEL_CLOSED,
};

struct channel {
    struct grpc_service *service;
    const struct api *api;
    struct connection *connection;
    nghttp2_session *session; /* While it is open. */
    bool is_leaving;          /* It has said that it takes no more calls. */

    struct list streams;
    struct list due;     /* Streams that may have something to send. */
    struct list waiting; /* Streams whose next message waits for other requests to end. */
    bool should_resume;  /* Those may now be able to go on. */
    struct timer pause;  /* Active while a message waits for other connections' memory. Nothing is read. */
    size_t starts_left;  /* How many more requests may start in this turn of the loop. */

    size_t rpc_count;
    size_t inference_count;
    size_t unread_count;      /* Of replies. */
    atomic_size_t held_bytes; /* By its rpcs. */

    /* Private. */
    enum channel_phase phase;
    bool is_draining;
    uv_poll_t poll;
    int events;
    struct task turn;
    struct timer timer;
    struct timer farewell;
    struct text unsent; /* What the socket did not take. */
    bool was_blocked;
};

/* Has it look at its streams and send, before the loop next waits. */
void channel_wake(struct channel *channel);

/* Takes no more calls, and ends once those in hand have. */
void channel_leave(struct channel *channel);
