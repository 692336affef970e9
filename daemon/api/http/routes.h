/* What each path means, and who may ask for it. Private to daemon/http. */
#pragma once

#include "daemon/api/http/exchange.h"

#define ROUTE_MAX_PLAIN_BODY_BYTES (64 * KIB)

/* Calls exchange_finish_take(), at once or later. */
typedef void route_handler(struct exchange *exchange);

struct route {
    llhttp_method_t method;
    /* After the leading slash. "@" is a model's name, with an optional /versions/N; "*" is any one segment.
     */
    const char *pattern;
    route_handler *handle;
    bool is_health; /* Needs no key. */
    bool takes_tensors;
};

/* Sets the exchange's route, model, version and trust from its head. */
status *route_request(struct exchange *exchange);

route_handler serve_live, serve_ready, serve_model_ready;                      /* health.c */
route_handler serve_server_metadata, serve_model_metadata, serve_model_config; /* metadata.c */
route_handler serve_infer;                                                     /* infer.c */
route_handler serve_statistics, serve_metrics;                                 /* statistics.c */
route_handler serve_index, serve_load, serve_unload;                           /* control.c */
