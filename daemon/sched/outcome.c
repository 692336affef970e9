#include "base/clock.h"
#include "daemon/sched/state.h"

/* Each try at a charge that fails empties the caches, so a busy daemon spaces them out. */
#define RETRY_AFTER_NS (20 * NS_PER_MS)
#define MAX_PARKED_NS (300 * NS_PER_S)

void job_finish_take(struct scheduler *scheduler, struct job *job, status *failure)
{
    job->failure = failure;
    job->place = JOB_FINISHED;
    if (scheduler->claimant == job)
        scheduler->claimant = LIST_FIRST(&scheduler->parked, struct job, link);
    policy_count_job(scheduler, job, -1);
    queue_dismiss(&scheduler->queue, job);
    scheduler->unretired++;
    list_append(&scheduler->finished, &job->link);
}

enum status_code job_stop_reason(const struct job *job, int64_t now_ns)
{
    if (job->stop == STATUS_OK && job->deadline_ns && now_ns >= job->deadline_ns)
        return STATUS_DEADLINE_EXCEEDED;
    return job->stop;
}

void job_finish_stopped(struct scheduler *scheduler, struct job *job, enum status_code reason)
{
    const char *doing = job->company ? "running" : "queued";

    if (run_state(job->run) == RUN_NEEDS_MEMORY)
        doing = "waiting for memory";
    job_finish_take(
        scheduler, job,
        status_new(reason, "%s while it was %s",
                   reason == STATUS_CANCELLED ? "the request was cancelled" : "the request's deadline passed",
                   doing));
}

/* For memory: by priority, then whoever began to wait first. */
static bool is_ahead(const struct job *job, const struct job *other)
{
    if (job->priority != other->priority)
        return job->priority < other->priority;
    return !other->first_parked_ns || job->first_parked_ns < other->first_parked_ns;
}

size_t job_held_back_bytes(const struct scheduler *scheduler, const struct job *job)
{
    const struct job *claimant = scheduler->claimant;
    size_t held_bytes = claimant ? claimant->claim.held_bytes : 0;

    if (!claimant || !is_ahead(claimant, job))
        return 0;
    return claimant->wanted_bytes - MIN(held_bytes, claimant->wanted_bytes);
}

void job_park(struct scheduler *scheduler, struct job *job, int64_t now_ns)
{
    job->place = JOB_PARKED;
    job->last_parked_ns = now_ns;
    if (!job->first_parked_ns)
        job->first_parked_ns = now_ns;

    struct list *before = scheduler->parked.previous;
    while (before != &scheduler->parked && is_ahead(job, CONTAINER_OF(before, struct job, link)))
        before = before->previous;
    list_insert_before(before->next, &job->link);
    job->wanted_bytes = job->claim.wanted_bytes;
    if (!scheduler->claimant || is_ahead(job, scheduler->claimant))
        scheduler->claimant = job;
    scheduler->stats.waiting_for_memory++;
    policy_count_job(scheduler, job, -1);
}

void job_unpark(struct scheduler *scheduler, struct job *job)
{
    list_remove(&job->link);
    job->parked_ns += clock_now_ns() - job->last_parked_ns;
    scheduler->stats.waiting_for_memory--;
    policy_count_job(scheduler, job, 1);
}

static void give_up(struct scheduler *scheduler, struct job *job)
{
    job_unpark(scheduler, job);
    job_finish_take(scheduler, job, status_clone(run_error(job->run)));
}

/* When all that is left waits. They may be waiting for each other, and then the last that holds memory gives
 * way. Otherwise no request holds what the first needs, and it must not keep the rest waiting behind it. */
static void break_deadlock(struct scheduler *scheduler, int64_t now_ns)
{
    struct job *first = LIST_FIRST(&scheduler->parked, struct job, link);
    struct job *loser = first;

    if (now_ns - first->first_parked_ns < scheduler->patience_ns)
        return;
    LIST_FOR_EACH(struct job, job, &scheduler->parked, link)
        if (job->claim.held_bytes > 0 || !job->claim.account)
            loser = job;
    give_up(scheduler, loser);
}

void parked_review(struct scheduler *scheduler, int64_t now_ns)
{
    size_t parked = scheduler->stats.waiting_for_memory;
    bool is_quiet = scheduler->queue.everyone.jobs == parked && !scheduler->unretired && !scheduler->borrowed;

    /* The last first, so that the first ends up at the front of the queue. */
    for (struct list *link = scheduler->parked.previous; link != &scheduler->parked;) {
        struct job *job = CONTAINER_OF(link, struct job, link);
        bool may_fit = job->memory_epoch != scheduler->memory_epoch;

        link = link->previous;
        if (now_ns - job->first_parked_ns > MAX_PARKED_NS) {
            give_up(scheduler, job);
        } else if (may_fit && (is_quiet || job == scheduler->claimant ||
                               now_ns - job->last_parked_ns > RETRY_AFTER_NS)) {
            job_unpark(scheduler, job);
            queue_add_first(&scheduler->queue, job);
        }
    }
    if (is_quiet && parked > 0 && parked == scheduler->stats.waiting_for_memory)
        break_deadlock(scheduler, now_ns);
}
