/* One gRPC call. Private to daemon/api/grpc. Only nghttp2's closing of a stream, or the end of its channel,
 * frees it. */
#pragma once

#include "daemon/api/grpc/channel.h"
#include "daemon/api/grpc/rpc.h"
#include "daemon/api/requests.h"

/* A time limit on a client that should be sending, or reading. Each message and each MiB renews it. */
struct pace {
    struct timer timer;
    size_t passed_bytes;
};

struct intake {
    uint8_t prefix[GRPC_PREFIX_BYTES];
    size_t prefix_bytes;  /* Of the next message, or of the one that is arriving. */
    struct rpc *arriving; /* Has room for the whole message. */
    size_t missing_bytes;
    bool lacks_memory;
    struct payload backlog; /* What came before there was room for it; at most a window. */
    size_t backlog_charge_bytes;
    size_t started;
    bool is_closed; /* The client has sent everything. */
};

struct stream {
    struct channel *channel;
    int32_t id;

    /* From its headers. */
    size_t header_bytes;
    bool has_headers;
    bool is_charged;
    bool is_post;
    bool is_grpc;
    bool may_compress;
    enum method method;
    struct bearer bearer;
    status *rejection;
    int64_t deadline_ns;
    struct request_record record; /* Of its latest request. */
    bool owes_log_line;           /* That request has begun, and no handler has it yet. */

    struct intake intake;
    struct list rpcs; /* Started, and not yet sent. */
    size_t rpc_count;

    bool is_ending; /* It takes no more messages, and ends with `outcome` once `rpcs` is empty. */
    status *outcome;
    bool lacks_key;
    bool has_responded;
    bool has_ended;

    struct timer deadline; /* Once it has ended, for its lingering. */
    struct pace input_pace;
    struct pace output_pace;
    struct list link;
    struct list due_link;
    struct list waiting_link;
};

/* stream.c. NULL without memory. */
struct stream *stream_new(struct channel *channel, int32_t id);
void stream_free(struct stream *stream);

/* Says that it has changed. */
void stream_wake(struct stream *stream);

/* The first byte of a message has come. */
void stream_begin_message(struct stream *stream);

/* Ends it after the requests in hand. `outcome` may be NULL, and only the first counts. */
void stream_end_take(struct stream *stream, status *outcome);

/* The same over a request that cannot be served, which is logged. */
void stream_refuse_take(struct stream *stream, status *failure);

/* Ends it now, and cancels the requests in hand. */
void stream_abort_take(struct stream *stream, status *failure);

/* Its status has been sent before all of its request has come. */
void stream_linger(struct stream *stream);

/* Starts and stops its time limits, by what it waits for. */
void stream_pace(struct stream *stream);
bool stream_waits_for_client(const struct stream *stream);

/* headers.c */
void headers_read(struct stream *stream, const char *name, const char *value);
void headers_end(struct stream *stream);

/* By the key now in force, since a stream can outlive a reload. */
status *headers_check_key(struct stream *stream, bool *out_is_trusted);

/* intake.c */
void intake_add(struct stream *stream, const uint8_t *data, size_t bytes);
void intake_close(struct stream *stream);
void intake_resume(struct stream *stream);
void intake_discard(struct stream *stream);

/* response.c. Hands nghttp2 what has become ready. */
void stream_respond(struct stream *stream);
