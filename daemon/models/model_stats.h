/* What a model has served. Plain counters that only grow, apart from `in_flight`. */
#pragma once

#include "base/status.h"

#include <stdint.h>

enum {
    HISTOGRAM_BUCKETS = 48
};

/* Bucket i counts the values above the bound of bucket i - 1, up to its own; the last has no bound. */
struct histogram {
    uint64_t buckets[HISTOGRAM_BUCKETS];
    uint64_t count;
    uint64_t sum;
};

/* 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on, in `unit`s: every second one is a power of two. */
uint64_t histogram_bound(size_t bucket, uint64_t unit);
void histogram_record(struct histogram *histogram, uint64_t value, uint64_t unit);

/* Interpolated within its bucket; 0 when the histogram is empty. */
uint64_t histogram_quantile(const struct histogram *histogram, double quantile, uint64_t unit);

enum {
    TIME_UNIT_NS = 10000, /* So the last bound of a time is about two minutes. */
    BATCH_UNIT = 1,
};

struct model_stats {
    uint64_t outcomes[STATUS_CODE_COUNT]; /* Requests by their code; STATUS_OK counts the successes. */
    uint64_t failed_ns;                   /* From arrival to the failure, summed. */
    uint64_t rows;                        /* The first dimension of each success's first input, summed. */
    double batches;                       /* Each success adds its part of the batch that it ran in. */
    size_t in_flight;
    int64_t last_request_unix_ms;
    /* Of successes. */
    struct histogram queue_ns;
    struct histogram compute_ns;
    struct histogram latency_ns; /* The two together. */
    struct histogram batch_size; /* How many requests ran together. */
};

uint64_t model_stats_requests(const struct model_stats *stats);
