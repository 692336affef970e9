/* The HTTP transport. Other folders bring the routes. docs/developing/http.md describes it. */
#pragma once

#include "daemon/api/api.h"

struct http_service {
    const struct api *api;
    /* Ends with NULL. The first match wins, and the first table words the errors of a request without one. */
    const struct route_table *const *tables;
    uint64_t replies[HTTP_STATUS_LIMIT]; /* By status. */
};

/* A connection_accept, whose service is a struct http_service. */
status *http_accept(struct connection *connection, void *service);
