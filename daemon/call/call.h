/* One use of a model, whatever protocol brought it. A call waits for its model, fans out into runs, and
 * ends once. An inference has one run, a list of texts one for each, and a question about the model none.
 *
 * Only a few runs exist at a time, so a long call neither fills the queue nor takes memory for all of them.
 * The deadline and cancellation cover every run, the first failure ends the call, and the model's
 * statistics count it once. */
#pragma once

#include "daemon/call/request_log.h"
#include "daemon/sched/job.h"

/* What all calls share. */
struct calls {
    struct loop *loop;
    struct scheduler *scheduler;
    int threads;
    void (*on_run_freed)(void *context); /* Optional. A worker's run has let go of its buffers. */
    void *context;
    struct request_log log;

    size_t active; /* Started, and not yet done. */
    uint64_t completed;
    uint64_t failed;
    /* The sums over all sessions and over all private names, which outlast their entries. */
    struct model_stats sessions;
    struct model_stats private_models;
};

struct call;

/* All but `digest` run on the loop, and only `done` is required. The call puts the model's name before their
 * failures. */
struct call_ops {
    /* The model is found. This may change `run_count`. */
    status *(*begin)(struct call *call);
    /* Fills zeroed options. Indices ascend, but one comes again if the queue had no room for its run. The
     * views need last only until the next callback. Without this, the call only finds the model, and is not
     * counted. */
    status *(*prepare)(struct call *call, size_t index, struct run_options *out_options);
    /* The one that is not on the loop: it follows a run that succeeds, on the thread that ended it, while the
     * outputs are in that core's cache. It may touch only what belongs to this run. */
    status *(*digest)(struct call *call, size_t index, const struct run *run);
    /* For each run that succeeds, in any order, until the call fails. The run is freed afterwards. */
    status *(*collect)(struct call *call, size_t index, const struct run *run);
    /* Owns `failure`, and may free the call. Never called from within a function of this header. */
    void (*done)(struct call *call, status *failure);
};

/* Private. */
struct call_run {
    struct call *call;
    size_t index;
    int64_t rows;
    bool is_scheduled;
    struct job job;
    struct task task;
    struct list link;
};

/* In the caller's storage. */
struct call {
    /* May be changed before the start. */
    int priority;                  /* 1 to 9, or 0 for the model's default. The user's cap applies. */
    int64_t arrived_ns;            /* By clock_now_ns(), as the deadline is. Queue time counts from here. */
    int64_t deadline_ns;           /* 0 for none. */
    size_t run_count;              /* 1 at first. */
    struct request_record *record; /* Optional. It gets the model and the times just before `done`. */

    /* Read-only. */
    struct served_model *served; /* From `begin` until call_fini(); NULL if it was not found. */
    int64_t queue_ns;            /* These two are up to date in `collect` and `done`. */
    int64_t compute_ns;
    size_t batch_size; /* The largest that any of its runs was in. */

    /* Private. */
    const struct call_ops *ops;
    struct calls *calls;
    const struct peer *peer;
    bool is_active;
    bool is_paused;
    enum status_code stop;
    status *failure;
    struct model_entry *counted_in;
    struct model_wait wait;
    struct timer deadline;
    struct task end;
    struct list runs;
    size_t live_runs;
    size_t started_runs;
    int64_t load_began_ns;
    int64_t load_wait_ns;
    int64_t memory_wait_ns;
    int64_t rows;
    double batches;
    struct shape shapes[RECENT_SHAPES]; /* Of the first inputs of the latest run. */
    size_t shape_count;
    struct call_run first_run; /* So that a call of one run allocates none. */
};

/* The call arrives now. `peer` is borrowed until `done`. */
void call_init(struct call *call, struct calls *calls, const struct peer *peer, const struct call_ops *ops);

/* After `done`, or without a start. Harmless on zeroed storage. */
void call_fini(struct call *call);

/* Each of these starts the call, and `done` follows. The first two wait while the model loads. `version`
 * is as in registry_find(), and `takes_any_version` as in struct model_wait. */
void call_start(struct call *call, const struct registry *registry, const char *name, int64_t version);
void call_start_at(struct call *call, struct model_entry *entry, bool takes_any_version);
void call_start_on(struct call *call, struct served_model *served);

/* For a callback that hands work to another thread, such as making the next inputs. Until call_resume_take(),
 * which no callback may call, no further run is prepared and `done` is not called. A failure ends the call.
 */
void call_pause(struct call *call);
void call_resume_take(struct call *call, status *failure);

/* Stops the work at its next step. `done` still follows, with STATUS_CANCELLED unless it was too late.
 * Harmless at any other time, and on zeroed storage. */
void call_cancel(struct call *call);

/* For a request that fails before it can become a call: counts it, and puts the model's name in front. */
status *calls_refuse(struct calls *calls, struct model_entry *entry, status *failure);
