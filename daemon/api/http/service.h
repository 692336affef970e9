/* The HTTP API: KServe's Open Inference Protocol and /metrics. docs/http.md describes it. */
#pragma once

#include "daemon/net/connection.h"

enum {
    HTTP_STATUS_LIMIT = 600
};

struct http_service {
    uint64_t replies[HTTP_STATUS_LIMIT]; /* By status. */
};

status *http_service_new(struct server *server, struct http_service **out_service);

/* After its last connection. Accepts NULL. */
void http_service_free(struct http_service *service);

/* A connection_accept. */
status *http_accept(struct connection *connection);
