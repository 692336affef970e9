/* The daemon's counters at one moment. Those of each model are in its registry entry. */
#pragma once

#include "daemon/net/connection.h"
#include "daemon/sched/scheduler.h"
#include "mem/pool.h"

struct stats {
    int64_t uptime_ns;
    size_t resident_bytes;
    int threads;
    const char *threads_source;
    struct engine_stats engine;
    struct buffer_stats buffers;
    struct pool_stats pool;
    struct budget_stats memory;
    struct scheduler_stats scheduler;
    struct connection_stats connections;
};

struct stats stats_take(struct server *server);

/* The JSON of the native stats call, with the models that `peer` may see. */
void stats_append_json(struct server *server, const struct peer *peer, struct text *out_json);
