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
    struct list chores; /* By round. An owner has one chore in each. */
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

static struct chore *wait_for_chore(struct lane *lane)
{
    struct offload *offload = lane->offload;

    pthread_mutex_lock(&offload->lock);
    while (list_is_empty(&lane->chores) && !offload->is_stopping)
        pthread_cond_wait(&lane->has_work, &offload->lock);
    struct chore *chore = LIST_FIRST(&lane->chores, struct chore, task.link);
    if (chore) {
        list_remove(&chore->task.link);
        lane->round = chore->round;
    }
    pthread_mutex_unlock(&offload->lock);
    return chore;
}

static void *lane_main(void *argument)
{
    struct lane *lane = argument;
    struct offload *offload = lane->offload;
    struct chore *chore;

    if (lane->is_compute)
        openmp_thread_init(1);
    while ((chore = wait_for_chore(lane))) {
        if (lane->is_compute)
            scheduler_borrow_core(offload->scheduler);
        chore->work(chore);
        if (lane->is_compute)
            scheduler_return_core(offload->scheduler);
        loop_post(offload->loop, &chore->task);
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
        list_init(&lane->chores);
    }
    TRY(start_lane(&offload->lanes[OFFLOAD_QUICK], "inferd-chore", CLAMP(budget / 4, 2, LANE_MAX_THREADS)));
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

static void finish_chore(struct task *task)
{
    struct chore *chore = CONTAINER_OF(task, struct chore, task);

    chore->offload->unfinished--;
    chore->done(chore);
}

static void enqueue(struct lane *lane, struct chore *chore)
{
    struct list *position = lane->chores.previous;

    while (position != &lane->chores &&
           CONTAINER_OF(position, struct chore, task.link)->owner != chore->owner)
        position = position->previous;
    chore->round = 1 + (position == &lane->chores ? lane->round
                                                  : CONTAINER_OF(position, struct chore, task.link)->round);
    do
        position = position->next;
    while (position != &lane->chores &&
           CONTAINER_OF(position, struct chore, task.link)->round <= chore->round);
    list_insert_before(position, &chore->task.link);
}

void offload_submit(struct offload *offload, enum offload_lane lane, struct chore *chore)
{
    chore->offload = offload;
    chore->task.run = finish_chore;
    offload->unfinished++;
    pthread_mutex_lock(&offload->lock);
    enqueue(&offload->lanes[lane], chore);
    pthread_mutex_unlock(&offload->lock);
    pthread_cond_signal(&offload->lanes[lane].has_work);
}

bool offload_is_idle(const struct offload *offload)
{
    return offload->unfinished == 0;
}
