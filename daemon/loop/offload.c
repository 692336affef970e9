#include "daemon/loop/offload.h"

#include "daemon/host/openmp.h"
#include "daemon/host/thread.h"
#include "daemon/sched/scheduler.h"

enum {
    LANE_MAX_THREADS = 8
};

struct lane {
    struct offload *offload;
    bool is_compute;
    pthread_cond_t has_work;
    struct list items; /* By round. An owner has one work item in each. */
    uint64_t round;
    pthread_t threads[LANE_MAX_THREADS];
    int thread_count;
};

struct offload {
    struct loop *loop;
    struct scheduler *scheduler;
    size_t unfinished; /* The loop's own. */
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

static void *lane_main(void *argument)
{
    struct lane *lane = argument;
    struct offload *offload = lane->offload;
    struct work_item *work;

    if (lane->is_compute)
        openmp_thread_init(1);
    while ((work = wait_for_work(lane))) {
        if (lane->is_compute)
            scheduler_borrow_core(offload->scheduler);
        work->run(work);
        if (lane->is_compute)
            scheduler_return_core(offload->scheduler);
        loop_post(offload->loop, &work->task);
    }
    return NULL;
}

static status *start_lane(struct lane *lane, const char *name, int thread_count)
{
    for (; lane->thread_count < thread_count; lane->thread_count++)
        TRY(thread_start(name, lane_main, lane, &lane->threads[lane->thread_count]));
    return NULL;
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
    }
    TRY(start_lane(&offload->lanes[OFFLOAD_QUICK], "inferd-work", CLAMP(budget / 4, 2, LANE_MAX_THREADS)));
    TRY(start_lane(&offload->lanes[OFFLOAD_BULK], "inferd-bulk", CLAMP(budget / 4, 1, LANE_MAX_THREADS)));
    TRY(start_lane(&offload->lanes[OFFLOAD_LOAD], "inferd-load", CLAMP(budget / 4, 2, LANE_MAX_THREADS / 2)));
    *out_offload = TAKE(offload);
    return NULL;
}

void offload_free(struct offload *offload)
{
    pthread_mutex_lock(&offload->lock);
    offload->is_stopping = true;
    pthread_mutex_unlock(&offload->lock);
    for (int index = 0; index < OFFLOAD_LANE_COUNT; index++) {
        struct lane *lane = &offload->lanes[index];

        pthread_cond_broadcast(&lane->has_work);
        for (int i = 0; i < lane->thread_count; i++)
            pthread_join(lane->threads[i], NULL);
        pthread_cond_destroy(&lane->has_work);
    }
    pthread_mutex_destroy(&offload->lock);
    free(offload);
}

static void finish_work(struct task *task)
{
    struct work_item *work = CONTAINER_OF(task, struct work_item, task);

    work->offload->unfinished--;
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
    offload->unfinished++;
    pthread_mutex_lock(&offload->lock);
    enqueue(&offload->lanes[lane], work);
    pthread_mutex_unlock(&offload->lock);
    pthread_cond_signal(&offload->lanes[lane].has_work);
}

bool offload_is_idle(const struct offload *offload)
{
    return offload->unfinished == 0;
}
