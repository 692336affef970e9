#include "base/clock.h"
#include "daemon/sched/state.h"

/* What a starved priority gets before it can be pre-empted again. */
#define PROTECTED_SLICE_NS (10 * NS_PER_MS)

/* Estimates err, and the reply has yet to reach its caller. */
#define ESTIMATE_MARGIN 1.2
#define REPLY_MARGIN_NS (200 * NS_PER_US)

enum {
    /* Bounds the time that the lock is held in search of company. */
    MAX_CANDIDATES = 4 * RUN_MAX_MERGED,
};

static double speed(const struct worker *worker, const struct job *job)
{
    return worker->width > 1 ? job->team_speed : 1;
}

static int64_t remaining_ns(const struct job *job)
{
    return MAX(job->estimate_ns - job->cost_ns, 0);
}

static bool is_in_time(const struct worker *worker, const struct job *job, int64_t work_ns, int64_t now_ns)
{
    int64_t needed_ns = (int64_t)((double)work_ns * ESTIMATE_MARGIN / speed(worker, job)) + REPLY_MARGIN_NS;

    return !job->deadline_ns || now_ns + needed_ns <= job->deadline_ns;
}

/* Only while others wait: an estimate can be wrong, and an idle core loses nothing by trying. */
static bool is_hopeless(const struct worker *worker, const struct job *job, int64_t now_ns)
{
    return !job->company && job->shortest_ns && worker->scheduler->queue.waiting[job->priority] > 1 &&
           !is_in_time(worker, job, job->shortest_ns, now_ns);
}

static bool drop_if_late(struct worker *worker, struct job *job, int64_t now_ns)
{
    struct scheduler *scheduler = worker->scheduler;
    enum status_code reason = job_stop_reason(job, now_ns);

    if (reason == STATUS_OK && !is_hopeless(worker, job, now_ns))
        return false;
    queue_note_late(job, now_ns);
    queue_remove(&scheduler->queue, job);
    if (reason != STATUS_OK) {
        job_finish_stopped(scheduler, job, reason);
        return true;
    }
    scheduler->stats.shed++;
    job_finish_take(
        scheduler, job,
        status_new(STATUS_DEADLINE_EXCEEDED,
                   "not started: others are waiting, and it could not finish before its deadline"));
    return true;
}

static bool keeps_deadlines(const struct worker *worker, const struct job *candidate, int64_t now_ns)
{
    int64_t work_ns = remaining_ns(candidate);

    for (size_t i = 0; i < worker->count; i++)
        work_ns += remaining_ns(worker->jobs[i]);
    for (size_t i = 0; i < worker->count; i++)
        if (!is_in_time(worker, worker->jobs[i], work_ns, now_ns))
            return false;
    return is_in_time(worker, candidate, work_ns, now_ns);
}

/* A run that is far along would have to wait for the others to catch up, so runs that have started rejoin
 * only the batch that they started in. */
static bool may_join(const struct worker *worker, const struct job *candidate, uint64_t company,
                     int64_t now_ns)
{
    return candidate->costs == worker->jobs[0]->costs && candidate->company == company &&
           run_should_join(worker->runs, worker->count, candidate->run) &&
           keeps_deadlines(worker, candidate, now_ns);
}

static void take(struct worker *worker, struct job *job)
{
    struct scheduler *scheduler = worker->scheduler;

    queue_take(&scheduler->queue, job);
    scheduler->running[job->priority]++;
    job->place = JOB_RUNNING;
    job->worker = worker;
    job->company = worker->company;
    job->memory_epoch = scheduler->memory_epoch;
    job->claim.held_back_bytes = job_held_back_bytes(scheduler, job);
    worker->jobs[worker->count] = job;
    worker->runs[worker->count++] = job->run;
}

static void gather(struct worker *worker, uint64_t company, int64_t now_ns)
{
    size_t limit = policy_batch_limit(worker->scheduler, worker->priority);
    struct job *job = queue_first(&worker->scheduler->queue, worker->priority);

    for (int seen = 0; job && seen < MAX_CANDIDATES && worker->count < limit; seen++) {
        struct job *next = queue_next(job);

        if (may_join(worker, job, company, now_ns))
            take(worker, job);
        job = next;
    }
    for (size_t i = 0; i < worker->count; i++)
        worker->jobs[i]->batch_size = MAX(worker->jobs[i]->batch_size, worker->count);
}

/* Drops those ahead of it that are too late. That can change the width, so it is settled last. */
static struct job *find_leader(struct worker *worker, int64_t now_ns, bool *out_was_starved)
{
    struct scheduler *scheduler = worker->scheduler;

    for (;;) {
        int priority = policy_next_priority(worker, now_ns, out_was_starved);

        policy_choose_width(scheduler, now_ns);
        if (!priority || !policy_may_start(worker, now_ns))
            return NULL;
        worker->width = scheduler->is_spread || worker->is_stand_in ? 1 : scheduler->team_width;

        struct job *job = queue_first(&scheduler->queue, priority);
        if (!drop_if_late(worker, job, now_ns))
            return job;
        worker->width = 0;
    }
}

bool batch_start(struct worker *worker, int64_t now_ns)
{
    struct scheduler *scheduler = worker->scheduler;
    struct scheduler_stats *stats = &scheduler->stats;
    bool was_starved;
    struct job *leader = find_leader(worker, now_ns, &was_starved);

    if (!leader)
        return false;

    uint64_t company = leader->company;
    worker->company = company ? company : ++scheduler->last_company;
    worker->priority = leader->priority;
    worker->is_closed = false;
    worker->started_ns = now_ns;
    worker->accounted_ns = now_ns;
    worker->protected_until_ns = was_starved ? now_ns + PROTECTED_SLICE_NS : 0;
    take(worker, leader);
    gather(worker, company, now_ns);

    scheduler->last_served_ns[worker->priority] = now_ns;
    stats->busy_threads += worker->is_stand_in ? 0 : worker->width;
    stats->peak_busy_threads = MAX(stats->peak_busy_threads, stats->busy_threads);
    stats->team_turns += worker->width > 1;
    stats->single_turns += worker->width == 1;
    return true;
}

void batch_top_up(struct worker *worker, int64_t now_ns)
{
    size_t before = worker->count;

    gather(worker, 0, now_ns);
    worker->is_closed = worker->count == before;
}

void batch_account(struct worker *worker, int64_t now_ns)
{
    int64_t elapsed_ns = now_ns - worker->accounted_ns;
    double total_bytes = 0;

    for (size_t i = 0; i < worker->count; i++)
        total_bytes += (double)worker->jobs[i]->input_bytes + 1;
    for (size_t i = 0; i < worker->count; i++) {
        struct job *job = worker->jobs[i];
        double part = ((double)job->input_bytes + 1) / total_bytes;
        int64_t cost_ns = (int64_t)((double)elapsed_ns * speed(worker, job) * part);

        job->compute_ns += elapsed_ns;
        job->cost_ns += cost_ns;
        activity_add_core_time(job->activity, (int64_t)((double)elapsed_ns * worker->width * part));
        queue_charge(job, cost_ns);
    }
    worker->accounted_ns = now_ns;
    worker->scheduler->last_served_ns[worker->priority] = now_ns;
}

/* False if the job stays. */
static bool collect(struct worker *worker, struct job *job, int64_t now_ns)
{
    struct scheduler *scheduler = worker->scheduler;
    enum status_code reason = job_stop_reason(job, now_ns);
    enum run_state state = run_state(job->run);

    if (state == RUN_READY && reason == STATUS_OK)
        return false;
    scheduler->running[job->priority]--;
    if (state == RUN_DONE) {
        if (job->likeness && run_follows_shapes(job->run))
            cost_record_like(job->costs, job->likeness, job->cost_ns);
        cost_record(job->costs, job->input_bytes, job->cost_ns, run_parallelism(job->run));
        job_finish_take(scheduler, job, NULL);
    } else if (state == RUN_FAILED) {
        job_finish_take(scheduler, job, status_clone(run_error(job->run)));
    } else if (reason != STATUS_OK) {
        if (reason == STATUS_DEADLINE_EXCEEDED)
            queue_note_late(job, now_ns);
        job_finish_stopped(scheduler, job, reason);
    } else {
        job_park(scheduler, job, now_ns);
    }
    return true;
}

void batch_collect(struct worker *worker, int64_t now_ns)
{
    size_t kept = 0;

    for (size_t i = 0; i < worker->count; i++) {
        struct job *job = worker->jobs[i];

        if (collect(worker, job, now_ns))
            continue;
        worker->jobs[kept] = job;
        worker->runs[kept++] = job->run;
    }
    worker->count = kept;
}

void batch_end(struct worker *worker, bool goes_last)
{
    struct scheduler *scheduler = worker->scheduler;

    scheduler->stats.preemptions += worker->count > 0;
    scheduler->running[worker->priority] -= worker->count;
    for (size_t i = 0; i < worker->count; i++) {
        if (goes_last)
            queue_add_last(&scheduler->queue, worker->jobs[i]);
        else
            queue_add_first(&scheduler->queue, worker->jobs[worker->count - 1 - i]);
    }
    scheduler->stats.busy_threads -= worker->is_stand_in ? 0 : worker->width;
    scheduler->last_freed_ns = worker->accounted_ns;
    worker->count = 0;
    worker->width = 0;
    if (scheduler->borrowed)
        pthread_cond_broadcast(&scheduler->changed);
}
