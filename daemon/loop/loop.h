/* libuv's loop, with tasks and timers that live in the caller's storage and need no closing. */
#pragma once

#include "base/list.h"
#include "base/status.h"

#include <uv.h>

struct loop;

status *loop_new(struct loop **out_loop);

/* Once every other handle has been closed. It runs the tasks and close callbacks that remain. */
void loop_free(struct loop *loop);

uv_loop_t *loop_uv(struct loop *loop);

/* Runs the loop until `is_over`, which is asked every millisecond, at a moment when no task is deferred. */
void loop_run_until(struct loop *loop, bool (*is_over)(void *context), void *context);

/* Zeroed storage with `run` set is a task that is not queued. `run` may free it or queue it again. */
struct task {
    void (*run)(struct task *task);
    struct list link;
};

/* Runs the task before the loop next waits, at no system call's cost. A queued task stays as it is. */
void loop_defer(struct loop *loop, struct task *task);

/* Takes back a deferred task, if it is still queued. */
void task_cancel(struct task *task);

/* Like loop_defer(), from any thread. The task must not be queued, and cannot be taken back. */
void loop_post(struct loop *loop, struct task *task);

/* Zeroed storage with `fire` set is a timer that is not active. `fire` may free it or start it again. */
struct timer {
    void (*fire)(struct timer *timer);
    int64_t due_ns;
    struct list link;
};

/* Fires once, about a millisecond after clock_now_ns() passes `due_ns`. Starting it again moves it. */
void timer_start(struct loop *loop, struct timer *timer, int64_t due_ns);
void timer_stop(struct timer *timer);
bool timer_is_active(const struct timer *timer);
