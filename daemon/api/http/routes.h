/* What each path means, and who may ask for it. */
#pragma once

#include "daemon/api/http/exchange.h"

/* Calls exchange_finish_take(), at once or later. */
typedef void route_handler(struct exchange *exchange);

struct route {
    llhttp_method_t method;
    /* After the leading slash. "@" is a model's name, with an optional /versions/N; "*" is any one segment.
     */
    const char *pattern;
    route_handler *handle;
    bool is_health;        /* Needs no key. */
    bool takes_large_body; /* It runs a model, and is recorded. Others get REQUEST_MAX_PLAIN_BYTES. */
};

/* The routes of one API. */
struct route_table {
    const struct route *routes;
    size_t count;
    cJSON *(*describe_error)(const status *failure, int http_status); /* The body that its clients expect. */
};

/* Sets the exchange's route, table, model, version and trust from its head. */
status *route_request(struct exchange *exchange);
