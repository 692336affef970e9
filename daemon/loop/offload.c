#include "daemon/loop/offload.h"

#include "base/clock.h"
#include "daemon/host/openmp.h"
#include "daemon/host/thread.h"
#include "daemon/sched/scheduler.h"
#include "mem/unmap.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A load is blocked if its thread has had next to no CPU time for this long, and is not waiting for a core.
 */
#define BLOCKED_AFTER_NS (200 * NS_PER_MS)
#define BLOCKED_CPU_NS (BLOCKED_AFTER_NS / 100)

enum {
    LANE_MAX_THREADS = 8
};

struct lane {
    struct offload *offload;
    bool is_compute;
    pthread_cond_t has_work;
    struct list items; /* By round. An owner has one work item in each. */
    uint64_t round;
    const char *name;
    struct list runners;
};

struct runner {
    struct lane *lane;
    pthread_t thread;
    pid_t thread_id;
    struct work_item *on_core; /* If that blocks, the runner loses the core and ends with the item. */
    int64_t seen_cpu_ns;
    struct list link;
};

struct offload {
    struct loop *loop;
    struct scheduler *scheduler;
    size_t unfinished; /* The loop's own. */
    size_t unfinished_loads;
    struct timer watch;
    struct work_item unmapping;
    bool is_unmapping;
    pthread_mutex_t lock;
    bool is_stopping;
    struct lane lanes[OFFLOAD_LANE_COUNT];
};

static struct work_item *wait_for_work(struct lane *lane)
{
    struct offload *offload = lane->offload;

    pthread_mutex_lock(&offload->lock);
    while (list_is_empty(&lane->items) && !offload->is_stopping)
        pthread_cond_wait(&lane->has_work, &offload->lock);
    struct work_item *work = LIST_FIRST(&lane->items, struct work_item, task.link);
    if (work) {
        list_remove(&work->task.link);
        lane->round = work->round;
    }
    pthread_mutex_unlock(&offload->lock);
    return work;
}

/* Returns the one before. */
static struct work_item *put_on_core(struct runner *runner, struct work_item *work)
{
    pthread_mutex_lock(&runner->lane->offload->lock);
    struct work_item *before = runner->on_core;
    runner->on_core = work;
    runner->seen_cpu_ns = -BLOCKED_CPU_NS;
    pthread_mutex_unlock(&runner->lane->offload->lock);
    return before;
}

/* False if the runner was replaced meanwhile. */
static bool run_on_core(struct runner *runner, struct work_item *work)
{
    struct scheduler *scheduler = runner->lane->offload->scheduler;

    scheduler_borrow_core(scheduler);
    put_on_core(runner, work);
    work->run(work);
    if (!put_on_core(runner, NULL))
        return false;
    scheduler_return_core(scheduler);
    return true;
}

static void *lane_main(void *argument)
{
    struct runner *runner = argument;
    struct lane *lane = runner->lane;
    struct work_item *work;

    runner->thread_id = (pid_t)syscall(SYS_gettid); /* glibc 2.28 has no gettid(). */
    if (lane->is_compute)
        openmp_thread_init(1);
    for (bool stays = true; stays && (work = wait_for_work(lane));) {
        if (lane->is_compute)
            stays = run_on_core(runner, work);
        else
            work->run(work);
        work->last_of = stays ? NULL : runner;
        loop_post(lane->offload->loop, &work->task);
    }
    return NULL;
}

static status *add_runner(struct lane *lane)
{
    SCOPED(free) struct runner *runner = calloc(1, sizeof *runner);

    TRY_ALLOC(runner);
    runner->lane = lane;
    TRY(thread_start(lane->name, lane_main, runner, &runner->thread));
    list_append(&lane->runners, &TAKE(runner)->link);
    return NULL;
}

static void runner_free(struct runner *runner)
{
    pthread_join(runner->thread, NULL);
    list_remove(&runner->link);
    free(runner);
}

static status *start_lane(struct lane *lane, const char *name, int thread_count)
{
    lane->name = name;
    for (int i = 0; i < thread_count; i++)
        TRY(add_runner(lane));
    return NULL;
}

static bool has_stood_still(struct runner *runner)
{
    int64_t before_ns = runner->seen_cpu_ns;
    struct timespec used;
    clockid_t clock;

    if (pthread_getcpuclockid(runner->thread, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return false;
    runner->seen_cpu_ns = used.tv_sec * NS_PER_S + used.tv_nsec;
    return runner->seen_cpu_ns - before_ns < BLOCKED_CPU_NS;
}

static bool is_runnable(const struct runner *runner)
{
    char path[64];
    char line[64] = "";

    snprintf(path, sizeof path, "/proc/self/task/%d/stat", (int)runner->thread_id);
    SCOPED(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, line, sizeof line - 1) > 0 && strstr(line, ") R ");
}

/* Each user's limit on loads bounds the threads that stay behind. */
static void replace_blocked(struct timer *timer)
{
    struct offload *offload = CONTAINER_OF(timer, struct offload, watch);
    struct lane *lane = &offload->lanes[OFFLOAD_LOAD];
    int freed_cores = 0;

    pthread_mutex_lock(&offload->lock);
    LIST_FOR_EACH(struct runner, runner, &lane->runners, link) {
        if (runner->on_core && has_stood_still(runner) && !is_runnable(runner) &&
            status_consume(add_runner(lane))) {
            TAKE(runner->on_core)->is_blocked = true;
            freed_cores++;
        }
    }
    pthread_mutex_unlock(&offload->lock);
    for (; freed_cores > 0; freed_cores--)
        scheduler_return_core(offload->scheduler);
    if (offload->unfinished_loads > 0)
        timer_start(offload->loop, timer, clock_now_ns() + BLOCKED_AFTER_NS);
}

static void unmap_off_loop(void *context)
{
    struct offload *offload = context;

    if (!offload->is_unmapping)
        offload_submit(offload, OFFLOAD_QUICK, &offload->unmapping);
    offload->is_unmapping = true;
}

static void unmap_pending(struct work_item *work)
{
    unmap_finish();
}

static void unmapped(struct work_item *work)
{
    work->offload->is_unmapping = false;
    if (unmap_pending_bytes() > 0)
        unmap_off_loop(work->offload);
}

DEFINE_SCOPED(struct offload *, offload_free)

status *offload_new(struct loop *loop, struct scheduler *scheduler, int budget, struct offload **out_offload)
{
    SCOPED(offload_free) struct offload *offload = calloc(1, sizeof *offload);

    TRY_ALLOC(offload);
    offload->loop = loop;
    offload->scheduler = scheduler;
    pthread_mutex_init(&offload->lock, NULL);
    for (int index = 0; index < OFFLOAD_LANE_COUNT; index++) {
        struct lane *lane = &offload->lanes[index];

        lane->offload = offload;
        lane->is_compute = index == OFFLOAD_LOAD;
        pthread_cond_init(&lane->has_work, NULL);
        list_init(&lane->items);
        list_init(&lane->runners);
    }
    TRY(start_lane(&offload->lanes[OFFLOAD_QUICK], "inferd-work", CLAMP(budget / 4, 2, LANE_MAX_THREADS)));
    TRY(start_lane(&offload->lanes[OFFLOAD_BULK], "inferd-bulk", CLAMP(budget / 4, 1, LANE_MAX_THREADS)));
    TRY(start_lane(&offload->lanes[OFFLOAD_LOAD], "inferd-load", CLAMP(budget / 4, 2, LANE_MAX_THREADS / 2)));
    offload->watch.fire = replace_blocked;
    offload->unmapping = (struct work_item){ .run = unmap_pending, .done = unmapped, .owner = offload };
    *out_offload = TAKE(offload);
    return NULL;
}

void offload_take_unmapping(struct offload *offload)
{
    unmap_set_helper(unmap_off_loop, offload);
}

static bool is_idle(void *offload)
{
    return offload_is_idle(offload);
}

void offload_free(struct offload *offload)
{
    unmap_set_helper(NULL, NULL);
    if (!is_idle(offload))
        loop_run_until(offload->loop, is_idle, offload);
    timer_stop(&offload->watch);
    pthread_mutex_lock(&offload->lock);
    offload->is_stopping = true;
    pthread_mutex_unlock(&offload->lock);
    for (int index = 0; index < OFFLOAD_LANE_COUNT; index++) {
        struct lane *lane = &offload->lanes[index];

        pthread_cond_broadcast(&lane->has_work);
        LIST_FOR_EACH_SAFE(struct runner, runner, &lane->runners, link)
            runner_free(runner);
        pthread_cond_destroy(&lane->has_work);
    }
    pthread_mutex_destroy(&offload->lock);
    free(offload);
}

static void finish_work(struct task *task)
{
    struct work_item *work = CONTAINER_OF(task, struct work_item, task);

    work->offload->unfinished--;
    work->offload->unfinished_loads -= work->lane == OFFLOAD_LOAD;
    if (work->last_of)
        runner_free(work->last_of);
    work->done(work);
}

static void enqueue(struct lane *lane, struct work_item *work)
{
    struct list *position = lane->items.previous;

    while (position != &lane->items &&
           CONTAINER_OF(position, struct work_item, task.link)->owner != work->owner)
        position = position->previous;
    work->round = 1 + (position == &lane->items ? lane->round
                                                : CONTAINER_OF(position, struct work_item, task.link)->round);
    do
        position = position->next;
    while (position != &lane->items &&
           CONTAINER_OF(position, struct work_item, task.link)->round <= work->round);
    list_insert_before(position, &work->task.link);
}

void offload_submit(struct offload *offload, enum offload_lane lane, struct work_item *work)
{
    work->offload = offload;
    work->task.run = finish_work;
    work->lane = lane;
    offload->unfinished++;
    offload->unfinished_loads += lane == OFFLOAD_LOAD;
    if (lane == OFFLOAD_LOAD && !timer_is_active(&offload->watch))
        timer_start(offload->loop, &offload->watch, clock_now_ns() + BLOCKED_AFTER_NS);
    pthread_mutex_lock(&offload->lock);
    enqueue(&offload->lanes[lane], work);
    pthread_mutex_unlock(&offload->lock);
    pthread_cond_signal(&offload->lanes[lane].has_work);
}

bool offload_is_idle(const struct offload *offload)
{
    return offload->unfinished == 0;
}
