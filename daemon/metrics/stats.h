/* The daemon's counters at one moment. Those of each model are in its registry entry. */
#pragma once

#include "daemon/call/call.h"
#include "daemon/net/connection.h"
#include "daemon/sched/scheduler.h"
#include "mem/pool.h"
#include "proto/grpc/transport.h"

enum {
    HTTP_STATUS_LIMIT = 600
};

/* Where the counters are kept. */
struct stats_sources {
    const struct registry *registry;
    const struct calls *calls;
    const struct users *users;
    const struct connections *connections;
    const uint64_t *http_replies; /* By status, up to HTTP_STATUS_LIMIT. */
    const uint64_t *grpc_calls;   /* By status, up to GRPC_CODE_COUNT. */
    int64_t started_ns;
    int threads;
    const char *threads_source;
};

struct stats {
    int64_t uptime_ns;
    size_t resident_bytes;
    uint64_t requests_completed;
    uint64_t requests_failed;
    uint64_t request_log_dropped;
    int threads;
    const char *threads_source;
    struct engine_stats engine;
    struct buffer_stats buffers;
    struct pool_stats pool;
    struct budget_stats memory;
    struct scheduler_stats scheduler;
    struct connection_stats connections;
};

struct stats stats_take(const struct stats_sources *sources);

/* The JSON of the native stats call, with the models and the callers that `peer` may see. */
void stats_append_json(const struct stats_sources *sources, const struct peer *peer, struct text *out_json);
