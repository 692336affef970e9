/* Owns the budget of cores, and decides which runs advance, together with which, and how wide. It knows no
 * protocol and no event loop. Any thread. docs/operating/scheduling.md describes the policy. */
#pragma once

#include "daemon/sched/job.h"

struct scheduler;

struct scheduler_limits {
    size_t max_jobs; /* Of all users together. */
    size_t max_bytes;
};

/* Starts `budget` workers. The first has a team of `team_width` threads, which is the budget or 1. */
status *scheduler_new(int budget, int team_width, struct scheduler **out_scheduler);

/* Once every job has been retired. */
void scheduler_free(struct scheduler *scheduler);

void scheduler_set_limits(struct scheduler *scheduler, struct scheduler_limits limits);

/* Fails with STATUS_OVERLOADED past a bound on the queues. Otherwise `finished` follows, perhaps at once. */
status *scheduler_submit(struct scheduler *scheduler, struct job *job);

/* Ends a job at its next step, with STATUS_CANCELLED or STATUS_DEADLINE_EXCEEDED, unless it has finished. */
void scheduler_stop(struct scheduler *scheduler, struct job *job, enum status_code reason);

/* Says that a finished job's run has been freed, so that its memory can serve others. */
void scheduler_retire(struct scheduler *scheduler, struct job *job);

/* A job that waits for memory while nothing runs fails at once, unless it is given this long for memory from
 * elsewhere. */
void scheduler_set_patience(struct scheduler *scheduler, int64_t patience_ns);

/* Takes one core out of the budget for a load, and waits the few milliseconds until it is free. The last
 * core is shared instead, so that serving never stops, and so is one of a large team's. */
void scheduler_borrow_core(struct scheduler *scheduler);
void scheduler_return_core(struct scheduler *scheduler);

struct scheduler_stats {
    size_t queued;
    size_t running;
    size_t waiting_for_memory;
    size_t input_bytes; /* Of all three. */
    size_t unretired;   /* Finished, and not yet retired. */
    int busy_threads;
    int peak_busy_threads;
    uint64_t team_turns;
    uint64_t single_turns;
    uint64_t preemptions;
    uint64_t shed;           /* Not started, since they could not have finished in time. */
    int64_t longest_step_ns; /* The longest that a worker has now been inside one step. */
};

struct scheduler_stats scheduler_stats(struct scheduler *scheduler);
