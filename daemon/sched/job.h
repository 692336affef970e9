/* A run, as the scheduler sees it. */
#pragma once

#include "daemon/access/activity.h"
#include "daemon/sched/cost.h"
#include "engine/engine.h"
#include "mem/claim.h"

enum {
    PRIORITY_HIGHEST = 1,
    PRIORITY_DEFAULT = 5,
    PRIORITY_LOWEST = 9,
};

enum job_place {
    JOB_OUTSIDE,
    JOB_QUEUED,
    JOB_RUNNING,
    JOB_PARKED, /* Until memory is freed. */
    JOB_FINISHED,
};

struct job {
    /* The submitter's. */
    struct run *run;
    struct cost_table *costs; /* Of the run's model; jobs that share it may be merged. */
    int priority;
    int64_t deadline_ns; /* 0 for none. */
    uint64_t user;
    uint64_t process;
    size_t input_bytes;
    size_t user_max_jobs;
    size_t user_max_bytes;
    /* On any thread, without the scheduler's lock. The job is the submitter's again, to be retired. */
    void (*finished)(struct job *job);
    int sharers; /* See run_sharers(). 0 counts as 1. */
    /* How many other jobs its request has in hand. So many of its process's later jobs may overtake it. */
    size_t backlog;
    struct claim claim;        /* The one that the run was made under, or zeroes. */
    uint64_t likeness;         /* As in cost.h. Without one, the job is never shed. */
    struct activity *activity; /* Optional. It gets the core time as that is spent. */

    /* The outcome. */
    status *failure; /* The submitter frees it. */
    int64_t compute_ns;
    int64_t parked_ns;
    size_t batch_size; /* The most jobs that ran together with it, itself included. */

    /* The scheduler's; zero on submission. */
    enum job_place place;
    enum status_code stop; /* Set to end it early. */
    struct share *share;
    struct worker *worker;
    uint64_t company; /* Names the batch that it started in; 0 until then. */
    int64_t estimate_ns;
    double team_speed; /* How many single threads the team is worth to it. */
    int64_t cost_ns;
    int64_t shortest_ns; /* The least that it can be expected to cost; 0 if nothing is known. */
    size_t wanted_bytes; /* Its claim's, when it was last parked. */
    int64_t first_parked_ns;
    int64_t last_parked_ns;
    uint64_t memory_epoch;
    struct list link;
};
