#include "daemon/call/request.h"

#include "base/clock.h"
#include "daemon/app/trimmer.h"
#include "daemon/sched/scheduler.h"

/* A brief run that proves otherwise, say through a longer loop, moves to a worker after this. */
#define LOOP_TURN_NS (200 * NS_PER_US)

static int64_t unix_now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / NS_PER_MS;
}

status *request_refuse(struct served_model *served, status *failure)
{
    if (!served->entry)
        return failure;
    served->entry->stats.outcomes[status_code(failure)]++;
    served->entry->stats.last_request_unix_ms = unix_now_ms();
    served->server->requests_failed++;
    return status_context(failure, "model \"%s\"", served->entry->name);
}

static void count_success(const struct request *request, struct model_stats *stats)
{
    stats->outcomes[STATUS_OK]++;
    stats->rows += (uint64_t)request->rows;
    stats->batches += 1.0 / (double)request->batch_size;
    stats->last_request_unix_ms = unix_now_ms();
    histogram_record(&stats->queue_ns, (uint64_t)request->queue_ns, TIME_UNIT_NS);
    histogram_record(&stats->compute_ns, (uint64_t)request->compute_ns, TIME_UNIT_NS);
    histogram_record(&stats->latency_ns, (uint64_t)(request->queue_ns + request->compute_ns), TIME_UNIT_NS);
    histogram_record(&stats->batch_size, request->batch_size, BATCH_UNIT);
    request->served->server->requests_completed++;
}

static void remember_shapes(const struct request *request)
{
    request->served->recent_shape_count = request->shape_count;
    for (size_t i = 0; i < request->shape_count; i++)
        request->served->recent_shapes[i] = request->shapes[i];
}

static void conclude(struct task *task)
{
    struct request *request = CONTAINER_OF(task, struct request, task);
    struct model_entry *entry = request->counted_in;
    int64_t now_ns = clock_now_ns();

    alarm_clear(&request->alarm);
    request->failure = TAKE(request->job.failure);
    request->compute_ns = request->job.compute_ns;
    request->queue_ns = MAX(now_ns - request->arrived_ns - request->compute_ns, 0);
    request->batch_size = MAX(request->job.batch_size, 1);
    if (request->failure)
        request->failure = request_refuse(request->served, request->failure);
    else
        remember_shapes(request);
    if (entry) {
        entry->stats.in_flight--;
        entry->last_used_ns = now_ns;
        if (request->failure)
            entry->stats.failed_ns += (uint64_t)(now_ns - request->arrived_ns);
        else
            count_success(request, &entry->stats);
    }
    request->done(request);
}

static void job_finished(struct job *job)
{
    struct request *request = CONTAINER_OF(job, struct request, job);

    loop_post(request->served->server->loop, &request->task);
}

static void expire(struct alarm *alarm)
{
    struct request *request = CONTAINER_OF(alarm, struct request, alarm);

    scheduler_stop(request->served->server->scheduler, &request->job, STATUS_DEADLINE_EXCEEDED);
}

static bool loop_turn_is_over(void *end_ns)
{
    return clock_now_ns() > *(const int64_t *)end_ns;
}

/* Handing a run to a worker and back costs two wake-ups, more than a tiny model takes. */
static bool finish_on_loop(struct request *request)
{
    int64_t start_ns = clock_now_ns();
    int64_t end_ns = start_ns + LOOP_TURN_NS;

    if ((request->deadline_ns && request->deadline_ns <= start_ns) || !run_is_brief(request->run))
        return false;
    run_advance(&request->run, 1, &(struct run_turn){ 1, loop_turn_is_over, &end_ns });
    request->job.compute_ns = clock_now_ns() - start_ns;
    if (run_state(request->run) == RUN_FAILED)
        request->job.failure = status_clone(run_error(request->run));
    return run_state(request->run) == RUN_DONE || request->job.failure;
}

static int effective_priority(const struct request *request, const struct peer *peer)
{
    const struct model_entry *entry = request->served->entry;
    int priority = request->priority;

    if (!priority)
        priority = entry && entry->priority ? entry->priority : PRIORITY_DEFAULT;
    return CLAMP(MAX(priority, peer->user->priority_cap), PRIORITY_HIGHEST, PRIORITY_LOWEST);
}

static status *schedule(struct request *request, const struct peer *peer, const struct view *inputs)
{
    struct server *server = request->served->server;
    struct job *job = &request->job;

    job->run = request->run;
    job->costs = &request->served->costs;
    job->priority = effective_priority(request, peer);
    job->deadline_ns = request->deadline_ns;
    job->user = peer->user->uid;
    job->process = peer->process;
    job->user_max_jobs = peer->user->queue_requests;
    job->user_max_bytes = peer->user->queue_bytes;
    job->finished = job_finished;
    for (size_t i = 0; i < model_info(request->served->model)->input_count; i++)
        job->input_bytes += view_bytes(&inputs[i]);
    TRY(scheduler_submit(server->scheduler, job));
    request->is_scheduled = true;
    if (request->deadline_ns)
        alarm_set(server->loop, &request->alarm, request->deadline_ns);
    return NULL;
}

static status *start(struct request *request, const struct peer *peer, const struct run_options *options)
{
    const struct model_info *info = model_info(request->served->model);

    TRY(run_new(request->served->model, options, &request->run));
    request->shape_count = MIN(info->input_count, ARRAY_COUNT(request->shapes));
    for (size_t i = 0; i < request->shape_count; i++)
        request->shapes[i] = options->inputs[i].shape;
    request->rows = info->input_count && options->inputs[0].shape.rank ? options->inputs[0].shape.dims[0] : 1;
    if (!finish_on_loop(request))
        return schedule(request, peer, options->inputs);
    loop_defer(request->served->server->loop, &request->task);
    return NULL;
}

status *request_submit(struct request *request, const struct peer *peer, struct served_model *served,
                       const struct run_options *options)
{
    if (!request->arrived_ns)
        request->arrived_ns = clock_now_ns();
    request->served = served_model_ref(served);
    request->task.run = conclude;
    request->alarm.ring = expire;

    status *failure = start(request, peer, options);
    if (failure) {
        failure = request_refuse(served, failure);
        request_fini(request);
        return failure;
    }
    request->counted_in = served->entry;
    if (request->counted_in)
        request->counted_in->stats.in_flight++;
    return NULL;
}

void request_cancel(struct request *request)
{
    if (request->is_scheduled)
        scheduler_stop(request->served->server->scheduler, &request->job, STATUS_CANCELLED);
}

void request_fini(struct request *request)
{
    if (request->run)
        run_free(TAKE(request->run));
    if (request->is_scheduled) {
        scheduler_retire(request->served->server->scheduler, &request->job);
        trimmer_note_request(request->served->server->trimmer);
    }
    request->is_scheduled = false;
    request->job = (struct job){ 0 };
    status_free(TAKE(request->failure));
    served_model_unref(TAKE(request->served));
}
