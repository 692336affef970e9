#include "base/clock.h"
#include "daemon/sched/state.h"

/* Cores must lie unused for this long before work is regrouped: a caller's next request is often just
 * about to arrive. */
#define REGROUP_AFTER_NS NS_PER_MS

/* A priority that has had nothing for so long gets one slice. */
#define STARVED_AFTER_NS (200 * NS_PER_MS)

/* Among equals, a batch gives way to a much smaller job after the short slice, and to any after the long
 * one. Slicing equal jobs finely would only make them all late. */
#define SHORT_SLICE_NS (5 * NS_PER_MS)
#define LONG_SLICE_NS (500 * NS_PER_MS)
#define UNKNOWN_COST_NS (10 * NS_PER_MS)

/* Several times what a slice should take. Some operator's unit of work is that long for these shapes. */
#define STUCK_AFTER_NS (20 * NS_PER_MS)

enum {
    CROWDED = 1 << 20,
    MUCH_SMALLER = 4,
    /* A batch waits for late arrivals to catch up only in the first so-manieth of its work. */
    JOINING_PART = 4,
    /* A load that shares a core with the team at worst halves its speed. From this width on, that is still
     * faster than a single thread. */
    TEAM_OUTRUNS_LOAD_FROM = 4,
};

int policy_capacity(const struct scheduler *scheduler)
{
    return scheduler->is_spread ? MAX(scheduler->budget - scheduler->borrowed, 1) : scheduler->budget;
}

static size_t jobs_at(const struct scheduler *scheduler, int priority)
{
    return scheduler->queue.waiting[priority] + scheduler->running[priority];
}

/* On the team a job takes 1 / team_speed of the time that it would on one thread. Once those parts add up to
 * a whole, the jobs are done sooner side by side than one after the other. Jobs that share one reading of
 * the weights count as one, since each thread of their own would read them again. */
void policy_count_job(struct scheduler *scheduler, const struct job *job, int change)
{
    scheduler->crowding[job->priority] +=
        change * (int64_t)(CROWDED / job->team_speed / MAX(job->sharers, 1));
}

static bool should_spread(struct scheduler *scheduler, int64_t now_ns)
{
    int top = PRIORITY_HIGHEST;

    if (scheduler->team_width == 1 || (scheduler->borrowed && scheduler->team_width < TEAM_OUTRUNS_LOAD_FROM))
        return true;
    while (top < PRIORITY_LOWEST && jobs_at(scheduler, top) == 0)
        top++;

    /* Going back to the team takes somewhat fewer jobs than leaving it did. */
    if (jobs_at(scheduler, top) > 1 &&
        scheduler->crowding[top] > (scheduler->is_spread ? CROWDED * 3 / 4 : CROWDED)) {
        scheduler->sparse_since_ns = 0;
        return true;
    }
    if (!scheduler->is_spread || scheduler->running[top] == 0)
        return false;
    if (!scheduler->sparse_since_ns)
        scheduler->sparse_since_ns = now_ns;
    return now_ns - scheduler->sparse_since_ns < REGROUP_AFTER_NS;
}

void policy_choose_width(struct scheduler *scheduler, int64_t now_ns)
{
    bool spread = should_spread(scheduler, now_ns);

    if (spread == scheduler->is_spread)
        return;
    scheduler->is_spread = spread;
    if (scheduler->borrowed)
        pthread_cond_broadcast(&scheduler->changed);
    scheduler->sparse_since_ns = 0;
    for (int i = 0; i < scheduler->worker_count; i++)
        scheduler->workers[i].review_ns = 0;
}

static bool has_free_core(const struct scheduler *scheduler)
{
    if (scheduler->is_spread)
        return scheduler->stats.busy_threads < policy_capacity(scheduler);
    return scheduler->stats.busy_threads == 0;
}

static int starved_below(const struct scheduler *scheduler, int priority, int64_t now_ns)
{
    for (int lower = priority + 1; lower <= PRIORITY_LOWEST; lower++)
        if (scheduler->queue.waiting[lower] && now_ns - scheduler->last_served_ns[lower] > STARVED_AFTER_NS)
            return lower;
    return 0;
}

static int top_waiting(const struct scheduler *scheduler)
{
    for (int priority = PRIORITY_HIGHEST; priority <= PRIORITY_LOWEST; priority++)
        if (scheduler->queue.waiting[priority])
            return priority;
    return 0;
}

int policy_next_priority(const struct worker *worker, int64_t now_ns, bool *out_was_starved)
{
    int top = top_waiting(worker->scheduler);
    int starved = top && !worker->is_stand_in ? starved_below(worker->scheduler, top, now_ns) : 0;

    *out_was_starved = starved != 0;
    return starved ? starved : top;
}

size_t policy_batch_limit(const struct scheduler *scheduler, int priority)
{
    if (!scheduler->is_spread)
        return RUN_MAX_MERGED;
    int64_t part = divide_up((int64_t)jobs_at(scheduler, priority), policy_capacity(scheduler));
    return (size_t)CLAMP(part, 1, RUN_MAX_MERGED);
}

static int64_t size_ns(const struct job *job)
{
    return MAX(job->estimate_ns ? job->estimate_ns : UNKNOWN_COST_NS, job->cost_ns);
}

static bool is_on_course(const struct job *job)
{
    return job->cost_ns < 2 * job->estimate_ns;
}

/* A job that has outrun its estimate is taken to be half done. */
static int64_t left_ns(const struct job *job)
{
    return is_on_course(job) ? MAX(job->estimate_ns - job->cost_ns, 0) : size_ns(job);
}

/* A merged batch is short, and a rival of its own model would only gather another like it. */
static bool is_much_smaller(const struct job *waiting, const struct worker *worker)
{
    const struct job *running = worker->jobs[0];

    if (waiting->costs == running->costs && worker->count > 1)
        return false;
    if (waiting->costs == running->costs && !(waiting->estimate_ns && running->estimate_ns)) {
        if (waiting->input_bytes * MUCH_SMALLER < running->input_bytes)
            return true;
        /* Another process gets the benefit of the doubt. */
        if (waiting->share == running->share)
            return false;
    }
    return size_ns(waiting) * MUCH_SMALLER < left_ns(running) * (int64_t)worker->count;
}

/* Whether the worker would have given way to the job, had its step not gone on for so long. */
static bool is_stuck_before(const struct worker *worker, const struct job *job, int64_t now_ns)
{
    int64_t step_ns = now_ns - worker->step_started_ns;

    if (!worker->width || !worker->step_started_ns || step_ns < STUCK_AFTER_NS)
        return false;
    if (job->priority != worker->priority)
        return job->priority < worker->priority;
    return size_ns(job) * MUCH_SMALLER < step_ns &&
           (job->estimate_ns || job->costs != worker->jobs[0]->costs);
}

/* Each thread that is stuck lends its place to one stand-in. */
static bool may_stand_in(const struct worker *stand_in, const struct job *job, int64_t now_ns)
{
    const struct scheduler *scheduler = stand_in->scheduler;
    int places = 0;

    for (const struct worker *other = scheduler->workers;
         other < scheduler->workers + scheduler->worker_count; other++) {
        if (other == stand_in)
            continue;
        if (is_stuck_before(other, job, now_ns))
            places += other->width;
        places -= other->is_stand_in && other->width;
    }
    return places > 0;
}

bool policy_needs_watch(const struct scheduler *scheduler)
{
    return top_waiting(scheduler) && !has_free_core(scheduler);
}

bool policy_may_start(const struct worker *worker, int64_t now_ns)
{
    const struct scheduler *scheduler = worker->scheduler;

    if (worker->is_stand_in)
        return policy_needs_watch(scheduler) &&
               may_stand_in(worker, queue_first(&scheduler->queue, top_waiting(scheduler)), now_ns);
    return has_free_core(scheduler) && (scheduler->is_spread || worker == scheduler->workers);
}

static bool could_join(const struct worker *worker, const struct job *waiting)
{
    const struct job *first = worker->jobs[0];

    return !worker->is_closed && waiting->costs == first->costs && !waiting->company &&
           first->cost_ns * JOINING_PART < first->estimate_ns &&
           worker->count < policy_batch_limit(worker->scheduler, worker->priority);
}

/* With jobs waiting and no core free for them. */
static enum verdict review_rivals(const struct worker *worker, int64_t now_ns)
{
    const struct scheduler *scheduler = worker->scheduler;
    const struct job *rival = queue_first(&scheduler->queue, worker->priority);
    int64_t elapsed_ns = now_ns - worker->started_ns;

    if (top_waiting(scheduler) < worker->priority || starved_below(scheduler, worker->priority, now_ns))
        return VERDICT_STEP_ASIDE;
    if (!rival)
        return VERDICT_GO_ON;

    /* Taking turns among one process's long jobs would make them all late, and all hold their memory. */
    bool is_own = rival->share == worker->jobs[0]->share;
    if ((elapsed_ns > LONG_SLICE_NS && !(is_own && is_on_course(worker->jobs[0]))) ||
        (elapsed_ns > SHORT_SLICE_NS && is_much_smaller(rival, worker)))
        return is_own ? VERDICT_GO_LAST : VERDICT_STEP_ASIDE;
    return could_join(worker, rival) ? VERDICT_TOP_UP : VERDICT_GO_ON;
}

/* Whether the batch is worth splitting, so that a core that has run out of work gets a part. */
static bool is_lopsided(const struct worker *worker, int64_t now_ns)
{
    const struct scheduler *scheduler = worker->scheduler;
    const struct job *first = worker->jobs[0];

    return scheduler->is_spread && has_free_core(scheduler) &&
           worker->count > policy_batch_limit(scheduler, worker->priority) &&
           now_ns - scheduler->last_freed_ns > REGROUP_AFTER_NS &&
           (size_ns(first) - first->cost_ns) * (int64_t)worker->count > 2 * REGROUP_AFTER_NS;
}

enum verdict policy_review(const struct worker *worker, int64_t now_ns)
{
    const struct scheduler *scheduler = worker->scheduler;

    for (size_t i = 0; i < worker->count; i++)
        if (job_stop_reason(worker->jobs[i], now_ns) != STATUS_OK)
            return VERDICT_COLLECT;
    if (now_ns < worker->protected_until_ns)
        return VERDICT_GO_ON;
    if (worker->is_stand_in && !may_stand_in(worker, worker->jobs[0], now_ns))
        return VERDICT_STEP_ASIDE;
    if (worker->is_stand_in)
        return top_waiting(scheduler) ? review_rivals(worker, now_ns) : VERDICT_GO_ON;
    if (worker->width != (scheduler->is_spread ? 1 : scheduler->team_width) ||
        scheduler->stats.busy_threads > policy_capacity(scheduler))
        return VERDICT_STEP_ASIDE;
    if (top_waiting(scheduler) && !has_free_core(scheduler))
        return review_rivals(worker, now_ns);
    return is_lopsided(worker, now_ns) ? VERDICT_STEP_ASIDE : VERDICT_GO_ON;
}
