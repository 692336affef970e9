/* The daemon's counters in Prometheus' text format. docs/operating/metrics.md lists them. */
#pragma once

#include "daemon/metrics/stats.h"
#include "daemon/models/registry.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct model_metrics {
    const char *labels; /* model="...",version="..." */
    struct model_stats stats;
    bool is_loaded;
    bool has_failed_load;
    size_t weight_bytes;
};

/* A copy of the counters, so that printing hundreds of models need not hold up the loop. Start from zeroes.
 */
struct metrics {
    struct stats daemon;
    bool is_ready;
    uint64_t http_replies[HTTP_STATUS_LIMIT];
    uint64_t grpc_calls[GRPC_CODE_COUNT];
    /* The public ones, then a sum for all sessions and one for all private names, since any user can make up
     * names without end. */
    struct model_metrics *models;
    size_t model_count;
    size_t public_count;
    struct arena arena;
};

/* It needs metrics_fini() whatever the outcome. */
status *metrics_take(struct metrics *metrics, const struct stats_sources *sources, bool is_ready);
void metrics_fini(struct metrics *metrics);

/* Any thread. */
void metrics_print(const struct metrics *metrics, struct text *out_text);
