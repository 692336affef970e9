/* One HTTP request and its reply, as a route's handler sees them. */
#pragma once

#include "daemon/api/requests.h"
#include "daemon/json/json.h"
#include "proto/http/parser.h"
#include "proto/http/payload.h"

struct reply {
    int status;               /* 0 for 200. */
    const char *content_type; /* NULL for JSON. */
    const char *headers;      /* Optional; whole lines. */
    struct text body;
    struct view *tail; /* Binary tensors that follow the body. Zeroed views are skipped. */
    size_t tail_count;
};

struct exchange {
    const struct api *api;
    const struct peer *peer;
    const struct http_head *head;
    struct payload body;

    /* From the target. */
    const struct route *route;
    const struct route_table *table; /* Of the route, or of one that takes another method. */
    char model[MODEL_NAME_MAX_BYTES + 1];
    int64_t version;
    bool is_trusted; /* It brought the key, or needs none. */

    struct request_record record; /* Begun if the route runs a model. */
    struct reply reply;
    size_t charged_bytes;
    size_t reserved_bytes;

    /* A handler that replies later may set these. `cancel` says that the client is gone; the
     * handler still finishes the exchange, perhaps from within the call. */
    void (*cancel)(struct exchange *exchange);
    void *context;

    /* The connection's. */
    struct http_service *service;
    void (*send)(struct exchange *exchange);
};

/* Ends an exchange, whose handler must not touch it again: with its reply, or with `failure` as the
 * protocol's error. The failure's code selects the HTTP status unless the reply has one. */
void exchange_finish_take(struct exchange *exchange, status *failure);

/* Ends it with this body. */
void exchange_finish_json_take(struct exchange *exchange, cJSON *body);

/* These three hold until exchange_fini(), and a handler's work item may call them. The first two count bytes
 * in transit against the user's quota, and the third counts a reply's text against the memory budget. */
status *exchange_charge(struct exchange *exchange, size_t bytes);
status *exchange_charge_reply(struct exchange *exchange, size_t bytes);
status *exchange_reserve(struct exchange *exchange, size_t bytes);

void exchange_fini(struct exchange *exchange);

/* The largest body that the config and the user's quota allow. */
size_t exchange_max_body_bytes(const struct exchange *exchange);

size_t reply_tail_bytes(const struct reply *reply);
