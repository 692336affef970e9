/* One request message and its reply, as a method's handler sees them. */
#pragma once

#include "daemon/api/api.h"
#include "daemon/json/json.h"
#include "proto/grpc/message.h"
#include "proto/grpc/query.h"

struct rpc {
    const struct api *api;
    const struct peer *peer;
    enum method method;
    bool is_trusted;     /* It brought the key, or needs none. */
    int64_t deadline_ns; /* Of its call; 0 for none. */
    struct payload request;
    bool is_compressed;
    struct grpc_query query;      /* If the method `takes_query`. */
    struct request_record record; /* Begun if the method `runs_model`. */
    struct message reply;

    /* A handler that replies later may set these. `cancel` says that the client is gone; the handler still
     * finishes the rpc, perhaps from within the call. */
    void (*cancel)(struct rpc *rpc);
    void *context;
    bool heeds_deadline; /* It will end by `deadline_ns` even if it is not cancelled. */
    /* For a method with many replies: called once this one is sent, to make another. */
    void (*repeat)(struct rpc *rpc);

    /* The transport's. */
    struct channel *channel;
    struct stream *stream; /* NULL once the client is gone. */
    struct arena arena;
    size_t charged_bytes;
    bool is_sealed;
    bool is_ready;
    status *failure;
    struct list link;
};

/* Ends an rpc, whose handler must not touch it again: with its reply, or with `failure` as its call's status.
 */
void rpc_finish_take(struct rpc *rpc, status *failure);

/* Ends it with this document, encoded as the method's reply. */
void rpc_finish_json_take(struct rpc *rpc, cJSON *document);

/* Completes the reply, and charges it in place of the request. Finishing does so too; this is for a handler
 * that must know the outcome. After a failure the reply is empty again. */
status *rpc_seal(struct rpc *rpc);

/* Charges this much more until it is sealed, unless that is only a little. A work item may call it. */
status *rpc_hold(struct rpc *rpc, size_t bytes);

/* Replaces a compressed request with its content. A work item may call it. */
status *rpc_inflate(struct rpc *rpc, size_t max_bytes);

/* The rest is the transport's. A new rpc has room for the message that the prefix announces, and takes over a
 * charge of `paid_bytes` for it. */
status *rpc_new(struct stream *stream, struct grpc_prefix prefix, size_t paid_bytes, bool is_trusted,
                struct rpc **out_rpc);
void rpc_free(struct rpc *rpc);
void rpc_start(struct rpc *rpc);

/* Each of these may free it. */
void rpc_sent(struct rpc *rpc);
void rpc_abandon(struct rpc *rpc, bool lets_expire);
