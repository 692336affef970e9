/* The outcomes of many requests in constant memory. Zeroed storage has seen none. */
#pragma once

#include "base/status.h"

#include <stdint.h>

enum {
    TALLY_STEP_BITS = 7, /* So a bucket is under 1% wide. */
    TALLY_BUCKETS = (64 - TALLY_STEP_BITS) << TALLY_STEP_BITS,
};

struct tally {
    uint64_t outcomes[STATUS_CODE_COUNT]; /* STATUS_OK counts the answers. */
    /* Of the answers. */
    uint64_t buckets[TALLY_BUCKETS];
    int64_t min_ns;
    int64_t max_ns;
    double sum_ns;
};

void tally_record(struct tally *tally, enum status_code code, int64_t latency_ns);
uint64_t tally_errors(const struct tally *tally);

/* The latency that this share of the answers did not exceed; 0 without answers. */
int64_t tally_quantile(const struct tally *tally, double share);

/* How many answers took no longer than this. */
uint64_t tally_count_within(const struct tally *tally, int64_t latency_ns);
