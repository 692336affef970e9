/* Threads for work that would block the loop. */
#pragma once

#include "daemon/loop/loop.h"

#include <stdatomic.h>

enum offload_lane {
    OFFLOAD_QUICK, /* Takes milliseconds and computes no tensor: parsing, printing, scanning, freeing. */
    OFFLOAD_BULK,  /* The same, when it takes longer: a body of many megabytes. */
    OFFLOAD_LOAD,  /* Reads or loads a model. It takes a core of the budget, and may call the engine.
                    * One that blocks, as on a file that never answers, gives up its core and its place. */
    OFFLOAD_LANE_COUNT,
};

/* In the caller's storage, which must last until `done` is called. */
struct work_item {
    void (*run)(struct work_item *work); /* On another thread. */
    void (*done)(
        struct work_item *work); /* Afterwards, on the loop. It may free or resubmit the work item. */
    const void *owner;           /* Optional. Owners take turns, so that none can hog a lane. */

    atomic_bool is_blocked; /* Read-only. It is a load, and has given up its place. */

    /* Private. */
    struct offload *offload;
    enum offload_lane lane;
    struct runner *last_of;
    uint64_t round;
    struct task task;
};

struct offload;
struct scheduler;

status *offload_new(struct loop *loop, struct scheduler *scheduler, int budget, struct offload **out_offload);

/* On the loop's thread, whose buffers are from then on unmapped elsewhere. */
void offload_take_unmapping(struct offload *offload);

/* Once it is idle. */
void offload_free(struct offload *offload);

/* One owner's work items in one lane start in order, and may overlap. */
void offload_submit(struct offload *offload, enum offload_lane lane, struct work_item *work);

/* Whether every work item's `done` has been called. */
bool offload_is_idle(const struct offload *offload);
