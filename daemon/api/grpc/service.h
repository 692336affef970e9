/* gRPC over HTTP/2. docs/developing/grpc.md describes it.
 *
 * A connection is a channel, and a call is one of its streams. Each message of a stream becomes an rpc, which
 * its method's handler answers. The replies leave in the order of the messages. */
#pragma once

#include "daemon/api/api.h"

struct grpc_service {
    const struct api *api;
    uint64_t calls[GRPC_CODE_COUNT]; /* Ended, by status. */

    /* Private: the health watches that have nothing to send. */
    struct list watches;
    struct timer watch_timer;
};

void grpc_service_init(struct grpc_service *service, const struct api *api);

/* A connection_accept, whose service is a struct grpc_service. */
status *grpc_accept(struct connection *connection, void *service);
