#include "daemon/sched/scheduler.h"

#include "base/clock.h"
#include "daemon/host/openmp.h"
#include "daemon/host/thread.h"
#include "daemon/sched/state.h"

#include <math.h>

/* How often a worker takes the lock to ask whether to go on. What cannot wait tells it directly. */
#define REVIEW_EVERY_NS NS_PER_MS

/* How often a stand-in looks for a worker that is stuck, and has the jobs that lack memory try again. */
#define WATCH_EVERY_NS (10 * NS_PER_MS)

/* A team of n threads is taken to be worth at most n to this power of single ones: 1.7 for 2, and 8 for 16.
 */
#define TEAM_SCALING 0.75

static struct worker *rouse(struct worker *worker)
{
    worker->is_asleep = false;
    worker->scheduler->waking += !worker->is_stand_in;
    return worker;
}

static struct worker *choose_sleeper(struct scheduler *scheduler, int64_t now_ns)
{
    struct worker *stand_ins = scheduler->workers + scheduler->budget;
    struct worker *end = scheduler->workers + scheduler->worker_count;
    bool was_starved;

    /* One at a time: each that finds work wakes the next. */
    if (scheduler->waking)
        return NULL;
    if (policy_next_priority(scheduler->workers, 0, &was_starved))
        for (struct worker *worker = scheduler->workers;
             worker < stand_ins && policy_may_start(worker, now_ns); worker++)
            if (worker->is_asleep)
                return rouse(worker);
    if (policy_needs_watch(scheduler) || !list_is_empty(&scheduler->parked))
        for (struct worker *worker = stand_ins; worker < end; worker++)
            if (worker->is_asleep)
                return rouse(worker);
    return NULL;
}

/* Acts on whatever has changed. Other threads are woken only after the unlock, or they would block on it. */
static void settle_and_unlock(struct scheduler *scheduler, int64_t now_ns)
{
    struct list finished = LIST_INITIALIZER(finished);

    parked_review(scheduler, now_ns);
    policy_choose_width(scheduler, now_ns);
    struct worker *sleeper = choose_sleeper(scheduler, now_ns);
    LIST_FOR_EACH_SAFE(struct job, job, &scheduler->finished, link) {
        list_remove(&job->link);
        list_append(&finished, &job->link);
    }
    pthread_mutex_unlock(&scheduler->lock);

    LIST_FOR_EACH_SAFE(struct job, job, &finished, link)
        job->finished(job);
    if (sleeper)
        sem_post(&sleeper->wake);
}

static bool should_yield(void *context)
{
    struct worker *worker = context;
    struct scheduler *scheduler = worker->scheduler;
    int64_t now_ns = clock_now_ns();

    atomic_store_explicit(&worker->step_started_ns, now_ns, memory_order_relaxed);
    if (now_ns < atomic_load_explicit(&worker->review_ns, memory_order_relaxed))
        return false;

    pthread_mutex_lock(&scheduler->lock);
    batch_account(worker, now_ns);
    policy_choose_width(scheduler, now_ns);
    bool yields = policy_review(worker, now_ns) != VERDICT_GO_ON;
    worker->review_ns = yields ? 0 : now_ns + REVIEW_EVERY_NS;
    settle_and_unlock(scheduler, now_ns);
    return yields;
}

/* Called with the lock, which it releases while it computes. Returns the time at which it ended. */
static int64_t work_on_batch(struct worker *worker, int64_t now_ns)
{
    struct scheduler *scheduler = worker->scheduler;
    struct run_turn turn = { worker->width, should_yield, worker };
    enum verdict verdict = VERDICT_GO_ON;

    while (worker->count > 0 && verdict != VERDICT_STEP_ASIDE && verdict != VERDICT_GO_LAST) {
        worker->review_ns = now_ns + REVIEW_EVERY_NS;
        worker->step_started_ns = now_ns;
        settle_and_unlock(scheduler, now_ns);
        run_advance(worker->runs, worker->count, &turn);
        pthread_mutex_lock(&scheduler->lock);

        size_t before = worker->count;
        now_ns = clock_now_ns();
        batch_account(worker, now_ns);
        batch_collect(worker, now_ns);
        /* Those left when one has ended are about to end too. */
        worker->is_closed |= worker->count < before;
        verdict = worker->count ? policy_review(worker, now_ns) : VERDICT_GO_ON;
        if (verdict == VERDICT_TOP_UP)
            batch_top_up(worker, now_ns);
    }
    worker->step_started_ns = 0;
    batch_end(worker, verdict == VERDICT_GO_LAST);
    return now_ns;
}

static void *worker_main(void *argument)
{
    struct worker *worker = argument;
    struct scheduler *scheduler = worker->scheduler;

    openmp_thread_init(worker == scheduler->workers ? scheduler->team_width : 1);
    pthread_mutex_lock(&scheduler->lock);
    scheduler->worker_count++;
    pthread_cond_broadcast(&scheduler->changed);
    while (!scheduler->is_stopping) {
        int64_t now_ns = clock_now_ns();

        while (batch_start(worker, now_ns))
            now_ns = work_on_batch(worker, now_ns);

        /* Watching on while anything runs spares a busy daemon a wake-up for each request. */
        bool watches =
            worker->is_stand_in && (scheduler->stats.busy_threads > 0 || !list_is_empty(&scheduler->parked));
        /* Memory also comes free where the scheduler does not see it. The last round of tries ends first. */
        scheduler->memory_epoch += watches && !policy_needs_watch(scheduler);
        worker->is_asleep = !watches;
        settle_and_unlock(scheduler, now_ns);
        if (watches)
            nanosleep(&(struct timespec){ .tv_nsec = WATCH_EVERY_NS }, NULL);
        while (!watches && sem_wait(&worker->wake) != 0)
            continue;
        pthread_mutex_lock(&scheduler->lock);
        scheduler->waking -= !worker->is_stand_in;
    }
    pthread_mutex_unlock(&scheduler->lock);
    return NULL;
}

/* Waits until it runs, so that the team exists before the daemon says that it is ready. */
static status *start_worker(struct scheduler *scheduler, int index)
{
    struct worker *worker = &scheduler->workers[index];

    worker->scheduler = scheduler;
    worker->is_stand_in = index >= scheduler->budget;
    sem_init(&worker->wake, 0, 0);
    TRY(thread_start(worker->is_stand_in ? "inferd-standin"
                     : index             ? "inferd-single"
                                         : "inferd-team",
                     worker_main, worker, &worker->thread));
    pthread_mutex_lock(&scheduler->lock);
    while (scheduler->worker_count <= index)
        pthread_cond_wait(&scheduler->changed, &scheduler->lock);
    pthread_mutex_unlock(&scheduler->lock);
    return NULL;
}

DEFINE_SCOPED(struct scheduler *, scheduler_free)

status *scheduler_new(int budget, int team_width, struct scheduler **out_scheduler)
{
    SCOPED(scheduler_free) struct scheduler *scheduler = calloc(1, sizeof *scheduler);

    TRY_ALLOC(scheduler);
    scheduler->budget = budget;
    scheduler->team_width = team_width;
    scheduler->team_speed = pow(team_width, TEAM_SCALING);
    pthread_mutex_init(&scheduler->lock, NULL);
    pthread_cond_init(&scheduler->changed, NULL);
    queue_init(&scheduler->queue);
    list_init(&scheduler->parked);
    list_init(&scheduler->finished);
    TRY_ALLOC(scheduler->workers = calloc((size_t)budget + STAND_INS, sizeof *scheduler->workers));
    for (int index = 0; index < budget + STAND_INS; index++)
        TRY(start_worker(scheduler, index));
    *out_scheduler = TAKE(scheduler);
    return NULL;
}

void scheduler_free(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    scheduler->is_stopping = true;
    pthread_mutex_unlock(&scheduler->lock);
    for (int i = 0; i < scheduler->worker_count; i++)
        sem_post(&scheduler->workers[i].wake);
    for (int i = 0; i < scheduler->worker_count; i++)
        pthread_join(scheduler->workers[i].thread, NULL);
    queue_fini(&scheduler->queue);
    pthread_cond_destroy(&scheduler->changed);
    pthread_mutex_destroy(&scheduler->lock);
    free(scheduler->workers);
    free(scheduler);
}

void scheduler_set_limits(struct scheduler *scheduler, struct scheduler_limits limits)
{
    pthread_mutex_lock(&scheduler->lock);
    scheduler->queue.limits = limits;
    pthread_mutex_unlock(&scheduler->lock);
}

/* Asks the workers whose priority is below this one to review their batches at their next step. */
static void alert_workers(struct scheduler *scheduler, int priority)
{
    for (int i = 0; i < scheduler->worker_count; i++)
        if (scheduler->workers[i].width && scheduler->workers[i].priority > priority)
            scheduler->workers[i].review_ns = 0;
}

status *scheduler_submit(struct scheduler *scheduler, struct job *job)
{
    int64_t now_ns = clock_now_ns();

    pthread_mutex_lock(&scheduler->lock);
    status *failure = queue_admit(&scheduler->queue, job);
    if (!failure) {
        if (!scheduler->queue.waiting[job->priority])
            scheduler->last_served_ns[job->priority] = now_ns;
        job->estimate_ns = cost_estimate(job->costs, job->input_bytes);
        job->shortest_ns = cost_at_least(job->costs, job->likeness);
        job->team_speed = cost_team_speed(job->costs, job->input_bytes, scheduler->team_speed);
        policy_count_job(scheduler, job, 1);
        queue_add_new(&scheduler->queue, job, now_ns);
        alert_workers(scheduler, job->priority);
    }
    settle_and_unlock(scheduler, now_ns);
    return failure;
}

void scheduler_stop(struct scheduler *scheduler, struct job *job, enum status_code reason)
{
    int64_t now_ns = clock_now_ns();

    pthread_mutex_lock(&scheduler->lock);
    if (job->place == JOB_RUNNING) {
        job->stop = reason;
        job->worker->review_ns = 0;
    } else if (job->place == JOB_QUEUED) {
        if (reason == STATUS_DEADLINE_EXCEEDED)
            queue_note_late(job, now_ns);
        queue_remove(&scheduler->queue, job);
        job_finish_stopped(scheduler, job, reason);
    } else if (job->place == JOB_PARKED) {
        job_unpark(scheduler, job);
        job_finish_stopped(scheduler, job, reason);
    }
    settle_and_unlock(scheduler, now_ns);
}

void scheduler_retire(struct scheduler *scheduler, struct job *job)
{
    pthread_mutex_lock(&scheduler->lock);
    job->place = JOB_OUTSIDE;
    scheduler->unretired--;
    scheduler->memory_epoch++;
    settle_and_unlock(scheduler, clock_now_ns());
}

void scheduler_set_patience(struct scheduler *scheduler, int64_t patience_ns)
{
    pthread_mutex_lock(&scheduler->lock);
    scheduler->patience_ns = patience_ns;
    pthread_mutex_unlock(&scheduler->lock);
}

void scheduler_borrow_core(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    scheduler->borrowed++;
    alert_workers(scheduler, 0);
    settle_and_unlock(scheduler, clock_now_ns());

    pthread_mutex_lock(&scheduler->lock);
    while (scheduler->stats.busy_threads > policy_capacity(scheduler))
        pthread_cond_wait(&scheduler->changed, &scheduler->lock);
    pthread_mutex_unlock(&scheduler->lock);
}

void scheduler_return_core(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    scheduler->borrowed--;
    /* A load that has ended has also freed its file. */
    scheduler->memory_epoch++;
    pthread_cond_broadcast(&scheduler->changed);
    settle_and_unlock(scheduler, clock_now_ns());
}

struct scheduler_stats scheduler_stats(struct scheduler *scheduler)
{
    int64_t now_ns = clock_now_ns();

    pthread_mutex_lock(&scheduler->lock);
    struct scheduler_stats stats = scheduler->stats;
    stats.unretired = scheduler->unretired;
    stats.input_bytes = scheduler->queue.everyone.bytes;
    for (int priority = PRIORITY_HIGHEST; priority <= PRIORITY_LOWEST; priority++) {
        stats.queued += scheduler->queue.waiting[priority];
        stats.running += scheduler->running[priority];
    }
    for (int i = 0; i < scheduler->worker_count; i++) {
        int64_t started_ns = scheduler->workers[i].step_started_ns;

        if (started_ns)
            stats.longest_step_ns = MAX(stats.longest_step_ns, now_ns - started_ns);
    }
    pthread_mutex_unlock(&scheduler->lock);
    return stats;
}
