/* One timed run of a workload, from one thread. */
#pragma once

#include "client/inferctl/bench/tally.h"
#include "client/inferctl/bench/workload.h"

struct trial_settings {
    /* Poisson arrivals a second, whose latency counts from when they were due. With 0 the loop is closed:
     * each client sends its next request when the last has ended. */
    double rate;
    size_t clients; /* In an open loop, the most connections; they open as they are needed. */
    int64_t duration_ns;
    int64_t timeout_ns; /* 0 for none. */
    bool shows_progress;
};

struct trial {
    struct trial_settings settings;
    double seconds; /* Until the last request had ended. */
    status *first_failures[STATUS_CODE_COUNT];
    struct tally total;
    struct tally by_subject[];
};

/* An interrupt ends it early, with what it has seen. */
status *trial_run(const struct workload *workload, const struct trial_settings *settings,
                  struct trial **out_trial);
void trial_free(struct trial *trial);
DEFINE_SCOPED(struct trial *, trial_free)
