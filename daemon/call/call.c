#include "daemon/call/call.h"

#include "base/clock.h"
#include "base/packed.h"
#include "daemon/call/likeness.h"
#include "daemon/models/eviction.h"
#include "daemon/sched/scheduler.h"

/* A brief run that proves otherwise, say through a longer loop, moves to a worker after this. */
#define LOOP_TURN_NS (200 * NS_PER_US)

enum {
    /* A call's live runs: enough that each worker finds a batch, with another waiting behind it. */
    LIVE_RUNS_PER_THREAD = 8,
};

/* ---- The end ---- */

static int64_t unix_now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / NS_PER_MS;
}

/* NULL for a public model. */
static struct model_stats *group_of(struct calls *calls, const struct model_entry *entry)
{
    if (!entry->owner)
        return NULL;
    return entry->origin == MODEL_FROM_SESSION ? &calls->sessions : &calls->private_models;
}

status *calls_refuse(struct calls *calls, struct model_entry *entry, status *failure)
{
    struct model_stats *group = group_of(calls, entry);

    if (group)
        group->outcomes[status_code(failure)]++;
    entry->stats.outcomes[status_code(failure)]++;
    entry->stats.last_request_unix_ms = unix_now_ms();
    calls->failed++;
    return status_context(failure, "model \"%s\"", entry->name);
}

static void count_success(const struct call *call, struct model_stats *stats)
{
    stats->outcomes[STATUS_OK]++;
    stats->rows += (uint64_t)call->rows;
    stats->batches += call->batches;
    stats->last_request_unix_ms = unix_now_ms();
    histogram_record(&stats->queue_ns, (uint64_t)call->queue_ns, TIME_UNIT_NS);
    histogram_record(&stats->compute_ns, (uint64_t)call->compute_ns, TIME_UNIT_NS);
    histogram_record(&stats->latency_ns, (uint64_t)(call->queue_ns + call->compute_ns), TIME_UNIT_NS);
    histogram_record(&stats->batch_size, call->batch_size, BATCH_UNIT);
}

static void count(struct call *call, struct model_entry *entry)
{
    struct model_stats *group = group_of(call->calls, entry);

    entry->stats.in_flight--;
    entry->last_used_ns = clock_now_ns();
    if (call->failure) {
        entry->stats.failed_ns += (uint64_t)(entry->last_used_ns - call->arrived_ns);
        call->failure = calls_refuse(call->calls, entry, call->failure);
    } else {
        call->calls->completed++;
        count_success(call, &entry->stats);
        if (group)
            count_success(call, group);
    }
}

/* Of strings, it is their tensor's and not their bytes'. */
static struct shape shape_of(const struct view *input)
{
    struct packed_head head = { .shape = input->shape };

    if (input->dtype == DTYPE_PACKED &&
        !status_consume(
            packed_read_head(&(struct packed_reader){ view_data(input), view_bytes(input) }, &head)))
        return (struct shape){ 0 };
    return head.shape;
}

static void remember_shapes(const struct call *call)
{
    call->served->recent_shape_count = call->shape_count;
    for (size_t i = 0; i < call->shape_count; i++)
        call->served->recent_shapes[i] = call->shapes[i];
}

static int effective_priority(const struct call *call)
{
    const struct model_entry *entry = call->served->entry;
    int priority = call->priority;

    if (!priority)
        priority = entry && entry->priority ? entry->priority : PRIORITY_DEFAULT;
    return CLAMP(MAX(priority, call->peer->user->priority_cap), PRIORITY_HIGHEST, PRIORITY_LOWEST);
}

static void fill_record(const struct call *call, struct request_record *record)
{
    const struct model_entry *entry = call->served ? call->served->entry : NULL;

    if (entry) {
        record_set_model(record, entry->name);
        record->has_model = true;
        record->version = entry->version;
        record->priority = effective_priority(call);
    }
    for (size_t i = 0; i < call->shape_count; i++)
        record->shapes[i] = call->shapes[i];
    record->shape_count = call->shape_count;
    record->run_count = call->started_runs;
    record->batch_size = call->batch_size;
    record->arrived_ns = call->arrived_ns;
    record->queue_ns = call->batch_size ? call->queue_ns : clock_now_ns() - call->arrived_ns;
    record->load_wait_ns += call->load_wait_ns;
    record->memory_wait_ns = call->memory_wait_ns;
    record->compute_ns = call->compute_ns;
}

static void end(struct task *task)
{
    struct call *call = CONTAINER_OF(task, struct call, end);

    timer_stop(&call->deadline);
    call->is_active = false;
    call->calls->active--;
    activity_leave(&call->peer->process->activity);
    if (!call->failure && call->started_runs < call->run_count)
        call->failure = status_new(call->stop, "%s after %zu of its %zu runs",
                                   call->stop == STATUS_CANCELLED ? "the request was cancelled"
                                                                  : "the request's deadline passed",
                                   call->started_runs, call->run_count);
    if (!call->failure && call->started_runs > 0)
        remember_shapes(call);
    if (call->counted_in)
        count(call, call->counted_in);
    if (call->record)
        fill_record(call, call->record);
    call->ops->done(call, TAKE(call->failure));
}

static void stop(struct call *call, enum status_code reason)
{
    call->stop = reason;
    LIST_FOR_EACH(struct call_run, run, &call->runs, link)
        if (run->is_scheduled)
            scheduler_stop(call->calls->scheduler, &run->job, reason);
}

/* Keeps only the first failure. Accepts NULL. */
static void fail_take(struct call *call, status *failure)
{
    if (!failure || call->failure) {
        status_free(failure);
        return;
    }
    call->failure = failure;
    stop(call, STATUS_CANCELLED);
}

/* ---- One run ---- */

static void advance(struct call *call);

static void release_run(struct call_run *run)
{
    struct call *call = run->call;
    struct calls *calls = call->calls;

    if (run->job.run)
        run_free(run->job.run);
    claim_fini(&run->job.claim);
    if (run->is_scheduled) {
        scheduler_retire(calls->scheduler, &run->job);
        if (calls->on_run_freed)
            calls->on_run_freed(calls->context);
    }
    list_remove(&run->link);
    call->live_runs--;
    if (run != &call->first_run)
        free(run);
}

static void account(struct call *call, const struct call_run *run)
{
    int64_t elapsed_ns = clock_now_ns() - call->arrived_ns;
    size_t batch_size = MAX(run->job.batch_size, 1);

    /* Runs overlap, so their times can add up to more than the call's. */
    call->compute_ns = MIN(call->compute_ns + run->job.compute_ns, elapsed_ns);
    call->queue_ns = elapsed_ns - call->compute_ns;
    call->memory_wait_ns = MIN(MAX(call->memory_wait_ns, run->job.parked_ns), call->queue_ns);
    call->batch_size = MAX(call->batch_size, batch_size);
    call->batches += 1.0 / (double)batch_size;
    call->rows += run->rows;
}

static void collect(struct task *task)
{
    struct call_run *run = CONTAINER_OF(task, struct call_run, task);
    struct call *call = run->call;

    account(call, run);
    fail_take(call, TAKE(run->job.failure));
    if (!call->failure && call->ops->collect) {
        /* So that a reply that can never fit beside its run is told so. */
        run->job.claim.make_room = NULL;
        claim_enter(&run->job.claim);
        status *failure = call->ops->collect(call, run->index, run->job.run);
        claim_enter(NULL);
        fail_take(call, failure);
    }
    release_run(run);
    advance(call);
}

static void digest(struct call_run *run)
{
    if (!run->job.failure && run->call->ops->digest)
        run->job.failure = run->call->ops->digest(run->call, run->index, run->job.run);
}

static void job_finished(struct job *job)
{
    struct call_run *run = CONTAINER_OF(job, struct call_run, job);

    digest(run);
    loop_post(run->call->calls->loop, &run->task);
}

static bool loop_turn_is_over(void *end_ns)
{
    return clock_now_ns() > *(const int64_t *)end_ns;
}

/* Handing a run to a worker and back costs two wake-ups, more than a tiny model takes. Many such runs in a
 * row would block the loop. */
static bool finish_on_loop(const struct call *call, struct job *job)
{
    int64_t start_ns = clock_now_ns();
    int64_t end_ns = start_ns + LOOP_TURN_NS;

    if (call->run_count > 1 || (call->deadline_ns && call->deadline_ns <= start_ns) ||
        !run_is_brief(job->run))
        return false;
    run_advance(&job->run, 1, &(struct run_turn){ 1, loop_turn_is_over, &end_ns });
    job->compute_ns = clock_now_ns() - start_ns;
    activity_add_core_time(&call->peer->process->activity, job->compute_ns);
    if (run_state(job->run) == RUN_FAILED)
        job->failure = status_clone(run_error(job->run));
    return run_state(job->run) == RUN_DONE || job->failure;
}

/* On a worker. A run that cannot wait, such as a loop whose outputs grow, evicts for itself. */
static bool make_room(struct claim *claim)
{
    const struct call *call = CONTAINER_OF(claim, struct call_run, job.claim)->call;

    return claim->is_committed && registry_evict_and_wait(call->served->registry);
}

static status *schedule(struct call *call, struct call_run *run)
{
    const struct user *user = call->peer->user;
    struct job *job = &run->job;

    job->costs = &call->served->costs;
    job->priority = effective_priority(call);
    job->deadline_ns = call->deadline_ns;
    job->user = user->uid;
    job->process = call->peer->process->id;
    job->activity = &call->peer->process->activity;
    job->user_max_jobs = user->queue_requests;
    job->user_max_bytes = user->queue_bytes;
    job->sharers = run_sharers(job->run);
    job->finished = job_finished;
    job->claim.make_room = make_room;
    TRY(scheduler_submit(call->calls->scheduler, job));
    run->is_scheduled = true;
    if (call->deadline_ns && !timer_is_active(&call->deadline))
        timer_start(call->calls->loop, &call->deadline, call->deadline_ns);
    return NULL;
}

static status *make_run(const struct call *call, const struct run_options *options, struct job *job)
{
    const struct served_model *served = call->served;
    size_t largest_bytes = 0;

    for (const struct view *input = options->inputs;
         input < options->inputs + model_info(served->model)->input_count; input++) {
        job->input_bytes += view_bytes(input);
        largest_bytes = MAX(largest_bytes, input->buffer ? input->buffer->bytes : 0);
    }
    job->likeness = call->deadline_ns ? run_likeness(model_info(served->model), options) : 0;
    job->claim.account = &call->peer->process->account;
    /* The budget expects an evictable model to give way, which it cannot for its own request. */
    job->claim.fixed_bytes = MAX(job->input_bytes, largest_bytes) + served->evictable_bytes;

    struct claim *outer = claim_enter(&job->claim);
    status *failure = run_new(served->model, options, &job->run);
    claim_enter(outer);
    return failure;
}

static status *submit(struct call *call, struct call_run *run)
{
    const struct model_info *info = model_info(call->served->model);
    struct run_options options = { 0 };

    TRY(call->ops->prepare(call, run->index, &options));
    TRY(make_run(call, &options, &run->job));
    call->shape_count = MIN(info->input_count, ARRAY_COUNT(call->shapes));
    for (size_t i = 0; i < call->shape_count; i++)
        call->shapes[i] = shape_of(&options.inputs[i]);
    run->rows = call->shape_count && call->shapes[0].rank ? call->shapes[0].dims[0] : 1;
    if (!finish_on_loop(call, &run->job))
        return schedule(call, run);
    digest(run);
    loop_defer(call->calls->loop, &run->task);
    return NULL;
}

static status *start_run(struct call *call)
{
    struct call_run *run = call->started_runs == 0 ? &call->first_run : malloc(sizeof *run);

    TRY_ALLOC(run);
    *run = (struct call_run){ .call = call, .index = call->started_runs, .task.run = collect };
    run->job.backlog = call->live_runs;
    list_append(&call->runs, &run->link);
    call->live_runs++;

    status *failure = submit(call, run);
    if (failure)
        release_run(run);
    else
        call->started_runs++;
    return failure;
}

/* ---- The call ---- */

static void advance(struct call *call)
{
    size_t window = (size_t)call->calls->threads * LIVE_RUNS_PER_THREAD;

    while (call->stop == STATUS_OK && !call->is_paused && call->started_runs < call->run_count &&
           call->live_runs < window) {
        status *failure = start_run(call);

        /* Its own runs may be what fills the queue, and one that ends makes room. */
        if (status_code(failure) == STATUS_OVERLOADED && call->live_runs > 0) {
            status_free(failure);
            return;
        }
        fail_take(call, failure);
    }
    if (call->live_runs == 0 && !call->is_paused)
        loop_defer(call->calls->loop, &call->end);
}

static void found_take(struct model_wait *wait, struct served_model *served, status *failure)
{
    struct call *call = CONTAINER_OF(wait, struct call, wait);

    call->served = served;
    call->load_wait_ns = call->load_began_ns ? clock_now_ns() - call->load_began_ns : 0;
    if (served && served->entry && call->ops->prepare) {
        call->counted_in = served->entry;
        call->counted_in->stats.in_flight++;
    }
    fail_take(call, served && call->ops->begin ? call->ops->begin(call) : failure);
    advance(call);
}

static void expire(struct timer *timer)
{
    stop(CONTAINER_OF(timer, struct call, deadline), STATUS_DEADLINE_EXCEEDED);
}

void call_init(struct call *call, struct calls *calls, const struct peer *peer, const struct call_ops *ops)
{
    *call = (struct call){
        .arrived_ns = clock_now_ns(),
        .run_count = ops->prepare ? 1 : 0,
        .ops = ops,
        .calls = calls,
        .peer = peer,
        .wait.done = found_take,
        .deadline.fire = expire,
        .end.run = end,
    };
    list_init(&call->runs);
}

void call_fini(struct call *call)
{
    served_model_unref(TAKE(call->served));
}

static void activate(struct call *call)
{
    call->is_active = true;
    call->calls->active++;
    activity_enter(&call->peer->process->activity);
}

void call_start_on(struct call *call, struct served_model *served)
{
    activate(call);
    found_take(&call->wait, served_model_ref(served), NULL);
}

void call_start_at(struct call *call, struct model_entry *entry, bool takes_any_version)
{
    struct served_model *served;

    activate(call);
    call->wait.deadline_ns = call->deadline_ns;
    call->wait.takes_any_version = takes_any_version;

    status *failure = model_entry_acquire(entry, &call->wait, &served);
    if (served || failure)
        found_take(&call->wait, served, failure);
    else
        call->load_began_ns = clock_now_ns();
}

void call_start(struct call *call, const struct registry *registry, const char *name, int64_t version)
{
    struct model_entry *entry;
    status *failure = registry_find(registry, call->peer, name, version, &entry);

    if (failure) {
        activate(call);
        found_take(&call->wait, NULL, failure);
    } else {
        call_start_at(call, entry, version == MODEL_VERSION_LATEST);
    }
}

void call_pause(struct call *call)
{
    call->is_paused = true;
}

void call_resume_take(struct call *call, status *failure)
{
    call->is_paused = false;
    fail_take(call, failure);
    advance(call);
}

void call_cancel(struct call *call)
{
    if (!call->is_active)
        return;
    stop(call, STATUS_CANCELLED);
    if (call->wait.entry) {
        model_wait_cancel(&call->wait);
        found_take(&call->wait, NULL,
                   status_new(STATUS_CANCELLED, "the request was cancelled while its model was loading"));
    }
}
