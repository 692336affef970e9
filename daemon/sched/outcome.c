#include "base/clock.h"
#include "daemon/sched/state.h"

/* Each try at a charge that fails empties the caches, so a busy daemon spaces them out. */
#define RETRY_AFTER_NS (20 * NS_PER_MS)
#define MAX_PARKED_NS (300 * NS_PER_S)

void job_finish_take(struct scheduler *scheduler, struct job *job, status *failure)
{
    job->failure = failure;
    job->place = JOB_FINISHED;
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

void job_park(struct scheduler *scheduler, struct job *job, int64_t now_ns)
{
    job->place = JOB_PARKED;
    job->last_parked_ns = now_ns;
    if (!job->first_parked_ns)
        job->first_parked_ns = now_ns;

    struct list *before = scheduler->parked.previous;
    while (before != &scheduler->parked &&
           CONTAINER_OF(before, struct job, link)->first_parked_ns > job->first_parked_ns)
        before = before->previous;
    list_insert_before(before->next, &job->link);
    scheduler->stats.waiting_for_memory++;
    policy_count_job(scheduler, job, -1);
}

void job_unpark(struct scheduler *scheduler, struct job *job)
{
    list_remove(&job->link);
    scheduler->stats.waiting_for_memory--;
    policy_count_job(scheduler, job, 1);
}

static void give_up(struct scheduler *scheduler, struct job *job)
{
    job_unpark(scheduler, job);
    job_finish_take(scheduler, job, status_clone(run_error(job->run)));
}

void parked_review(struct scheduler *scheduler, int64_t now_ns)
{
    size_t parked = scheduler->stats.waiting_for_memory;
    bool is_quiet = scheduler->queue.everyone.jobs == parked && !scheduler->unretired && !scheduler->borrowed;

    /* The newest first, so that the oldest ends up at the front of the queue. */
    for (struct list *link = scheduler->parked.previous; link != &scheduler->parked;) {
        struct job *job = CONTAINER_OF(link, struct job, link);
        bool may_fit = job->memory_epoch != scheduler->memory_epoch;

        link = link->previous;
        if (now_ns - job->first_parked_ns > MAX_PARKED_NS) {
            give_up(scheduler, job);
        } else if (may_fit && (is_quiet || now_ns - job->last_parked_ns > RETRY_AFTER_NS)) {
            job_unpark(scheduler, job);
            queue_add_first(&scheduler->queue, job);
        }
    }
    /* They can only be waiting for each other, or for memory that no request holds. */
    if (is_quiet && parked > 0 && parked == scheduler->stats.waiting_for_memory)
        give_up(scheduler, LIST_LAST(&scheduler->parked, struct job, link));
}
