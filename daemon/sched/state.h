/* The scheduler's insides. Its one lock guards all of this, and is held across each function here. */
#pragma once

#include "daemon/sched/queue.h"

#include <pthread.h>
#include <semaphore.h>

enum {
    /* Workers beyond the budget. They run only in the place of one that is stuck in a long step. */
    STAND_INS = 2
};

struct worker {
    struct scheduler *scheduler;
    pthread_t thread;
    sem_t wake;
    bool is_asleep;
    bool is_stand_in;

    /* Its batch: jobs of one model and one priority. */
    int width; /* 0 without a batch. */
    int priority;
    struct job *jobs[RUN_MAX_MERGED];
    struct run *runs[RUN_MAX_MERGED];
    size_t count;
    uint64_t company;
    bool is_closed; /* It takes no late arrivals. */
    int64_t started_ns;
    int64_t accounted_ns;
    int64_t protected_until_ns;

    /* These two are also used without the lock. */
    _Atomic int64_t review_ns; /* When it next asks whether to go on; 0 for at the next step. */
    _Atomic int64_t step_started_ns;
};

struct scheduler {
    pthread_mutex_t lock;
    pthread_cond_t changed; /* A worker has started, or has given up its cores. */
    int budget;
    int team_width;
    double team_speed; /* How many single threads the team is worth at best. */
    struct worker *workers;
    int worker_count;
    bool is_stopping;

    struct queue queue;
    size_t running[PRIORITY_LOWEST + 1];
    int64_t crowding[PRIORITY_LOWEST + 1];       /* See policy_count_job(). */
    int64_t last_served_ns[PRIORITY_LOWEST + 1]; /* Or since when the priority has had work. */
    uint64_t last_company;

    bool is_spread; /* Workers run one wide, and the team rests. */
    int64_t sparse_since_ns;
    int64_t last_freed_ns; /* When a batch last gave up its cores. */
    int borrowed;
    int waking; /* Workers that have been woken and have not yet looked for work. */

    struct list parked;
    struct job *claimant; /* The most urgent job that has had to wait for memory, until it ends. */
    int64_t patience_ns;
    uint64_t memory_epoch; /* Counts the occasions on which memory may have come free. */
    size_t unretired;

    struct list finished; /* To be handed back once the lock is released. */
    struct scheduler_stats stats;
};

/* ---- policy.c: who runs, and how wide ---- */

enum verdict {
    VERDICT_GO_ON,
    VERDICT_COLLECT, /* One of its jobs is to stop. */
    VERDICT_TOP_UP,
    VERDICT_STEP_ASIDE,
    VERDICT_GO_LAST, /* Step aside, even for the same process's next job. */
};

/* The threads that serving may use now. */
int policy_capacity(const struct scheduler *scheduler);

/* With 1 when a job starts to compete for the cores, and with -1 when it stops. */
void policy_count_job(struct scheduler *scheduler, const struct job *job, int change);

/* Chooses between the team and single threads, and tells the workers that a change concerns. */
void policy_choose_width(struct scheduler *scheduler, int64_t now_ns);

bool policy_may_start(const struct worker *worker, int64_t now_ns);

/* Whether a stand-in should keep watch, since jobs wait for cores. */
bool policy_needs_watch(const struct scheduler *scheduler);

/* The priority to serve next, or 0 if nothing waits. */
int policy_next_priority(const struct worker *worker, int64_t now_ns, bool *out_was_starved);

/* The most jobs that one batch should hold, so that every core gets its part. */
size_t policy_batch_limit(const struct scheduler *scheduler, int priority);

enum verdict policy_review(const struct worker *worker, int64_t now_ns);

/* ---- batch.c: a worker's jobs ---- */

/* False if there is nothing for it to do. */
bool batch_start(struct worker *worker, int64_t now_ns);
void batch_top_up(struct worker *worker, int64_t now_ns);

/* Shares the time since the last call out among the jobs. */
void batch_account(struct worker *worker, int64_t now_ns);

/* Removes the jobs that have ended, are to stop, or need memory. */
void batch_collect(struct worker *worker, int64_t now_ns);

/* Queues what is left, and gives up the cores. */
void batch_end(struct worker *worker, bool goes_last);

/* ---- outcome.c: jobs that leave the queue and the workers ---- */

/* For a job that is in no list. */
void job_finish_take(struct scheduler *scheduler, struct job *job, status *failure);

/* Why the job should not go on, or STATUS_OK. */
enum status_code job_stop_reason(const struct job *job, int64_t now_ns);
void job_finish_stopped(struct scheduler *scheduler, struct job *job, enum status_code reason);

void job_park(struct scheduler *scheduler, struct job *job, int64_t now_ns);
void job_unpark(struct scheduler *scheduler, struct job *job);

/* What a job that is about to run must leave to one that waits ahead of it. */
size_t job_held_back_bytes(const struct scheduler *scheduler, const struct job *job);

/* Gives parked jobs another try, or fails one when waiting cannot help. */
void parked_review(struct scheduler *scheduler, int64_t now_ns);
