/* One inference, whatever protocol brought it. */
#pragma once

#include "daemon/models/registry.h"
#include "daemon/sched/job.h"

/* In the caller's storage. Start from zeroes. */
struct request {
    /* Set before request_submit(). */
    int priority;        /* 1 to 9, or 0 for the model's default. The user's cap applies. */
    int64_t arrived_ns;  /* By clock_now_ns(), as the deadline is. Queue time counts from here; 0: on
                            submission. */
    int64_t deadline_ns; /* 0 for none. */
    /* Called once, on the loop, and never from within a function of this header. */
    void (*done)(struct request *request);

    /* From `done` until request_fini(). */
    status *failure; /* It names the model. NULL on success. */
    struct run *run; /* For run_output() and run_trace_json(), on any one thread. */
    struct served_model *served;
    int64_t queue_ns;
    int64_t compute_ns;
    size_t batch_size;

    /* Private. */
    struct job job;
    struct task task;
    struct alarm alarm;
    struct model_entry *counted_in;
    struct shape shapes[RECENT_SHAPES]; /* Of the first inputs. */
    size_t shape_count;
    int64_t rows;
    bool is_scheduled;
};

/* Checks the inputs and queues the run; it takes references to the model and the inputs. After a failure,
 * which names the model and is counted in its statistics, `done` is not called and nothing is held. */
status *request_submit(struct request *request, const struct peer *peer, struct served_model *served,
                       const struct run_options *options);

/* Stops the work at its next step. `done` still follows, with STATUS_CANCELLED unless it was too late.
 * Harmless at any other time. */
void request_cancel(struct request *request);

/* After `done`, or without a submission. Requests that wait for memory may be waiting for this. */
void request_fini(struct request *request);

/* For a request that fails before it can be submitted: counts it, and puts the model's name in front. */
status *request_refuse(struct served_model *served, status *failure);
