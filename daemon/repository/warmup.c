#include "daemon/repository/warmup.h"

#include "base/clock.h"
#include "daemon/repository/inputs_change.h"
#include "daemon/repository/warmup_input.h"

#include <string.h>

/* A model that loops for ever on zeroes must not hold back its own publication for long. */
#define CONFIGURED_RUN_LIMIT_NS (60 * NS_PER_S)
#define INHERITED_RUN_LIMIT_NS (5 * NS_PER_S)

#define FAILED_ALONE "it fails a warm-up that its predecessor passes"

/* The size that the config gives to a named dimension through any input, else 1. */
static int64_t size_of_dimension(const struct model_info *info, const struct config_warmup *run,
                                 const char *name)
{
    for (size_t i = 0; name && i < run->shape_count; i++) {
        const struct shape *given = &run->shapes[i].shape;

        for (const struct port *port = info->inputs; port < info->inputs + info->input_count; port++)
            for (int axis = 0; strcmp(port->name, run->shapes[i].input) == 0 && axis < given->rank; axis++)
                if (port->dim_names[axis] && strcmp(port->dim_names[axis], name) == 0)
                    return given->dims[axis];
    }
    return 1;
}

static struct shape shape_of_input(const struct model_info *info, const struct config_warmup *run,
                                   size_t index)
{
    const struct port *port = &info->inputs[index];
    struct shape shape = port->shape;

    for (size_t i = 0; i < run->shape_count; i++)
        if (strcmp(run->shapes[i].input, port->name) == 0)
            return run->shapes[i].shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] < 0)
            shape.dims[axis] = size_of_dimension(info, run, port->dim_names[axis]);
    return shape;
}

static status *prepare(struct call *call, size_t index, struct run_options *out_options)
{
    out_options->inputs = CONTAINER_OF(call, struct warmup, call)->inputs;
    return NULL;
}

static void release_run(struct warmup *warmup)
{
    call_fini(&warmup->call);
    peer_fini(&warmup->peer);
    while (warmup->input_count > 0)
        view_fini(&warmup->inputs[--warmup->input_count]);
    free(TAKE(warmup->inputs));
}

static void ran(struct call *call, status *failure);

/* It needs release_run() whatever the outcome. */
static status *submit(struct warmup *warmup, struct served_model *served, const struct config_warmup *run,
                      int64_t limit_ns)
{
    static const struct call_ops ops = { .prepare = prepare, .done = ran };
    const struct model_info *info = model_info(served->model);

    TRY_ALLOC(warmup->inputs = calloc(info->input_count + 1, sizeof *warmup->inputs));
    for (; warmup->input_count < info->input_count; warmup->input_count++) {
        struct shape shape = shape_of_input(info, run, warmup->input_count);
        struct view *view = &warmup->inputs[warmup->input_count];

        TRY(shape_check(&shape));
        TRY(warmup_input_make(&info->inputs[warmup->input_count], &shape, warmup->is_on_ones, view));
    }
    TRY(peer_init_self(&warmup->peer, warmup->env->access));
    call_init(&warmup->call, warmup->env->calls, &warmup->peer, &ops);
    warmup->call.priority = config_model_settings(warmup->env->config, warmup->name).priority;
    warmup->call.deadline_ns = clock_now_ns() + limit_ns;
    call_start_on(&warmup->call, served);
    return NULL;
}

static status *submit_configured(struct warmup *warmup, const struct config_warmup *run)
{
    const struct model_info *info = model_info(warmup->served->model);
    size_t index;

    for (size_t i = 0; i < run->shape_count; i++)
        TRY(port_find(info->inputs, info->input_count, "input", run->shapes[i].input, &index));
    return submit(warmup, warmup->served, run, CONFIGURED_RUN_LIMIT_NS);
}

static status *submit_inherited(struct warmup *warmup, struct served_model *served, int64_t limit_ns)
{
    return submit(warmup, served, &(struct config_warmup){ warmup->inherited, warmup->inherited_count },
                  limit_ns);
}

/* On a twin that has no entry, so that the run does not count in the predecessor's statistics. */
static status *submit_control(struct warmup *warmup)
{
    const struct served_model *predecessor = warmup->predecessor;
    struct served_model *twin;

    TRY(served_model_new_take(warmup->env->registry, model_ref(predecessor->model), &predecessor->options,
                              &twin));

    status *failure = submit_inherited(warmup, twin, INHERITED_RUN_LIMIT_NS);

    served_model_unref(twin);
    return failure;
}

static void inherit_shapes(struct warmup *warmup)
{
    const struct served_model *predecessor = warmup->predecessor;
    const struct port *inputs = model_info(predecessor->model)->inputs;

    warmup->inherited_count = 0;
    for (size_t i = 0; i < predecessor->recent_shape_count; i++) {
        const struct shape *shape = &predecessor->recent_shapes[i];

        /* An input that was omitted left no shape that fits. */
        if (inputs[i].kind == PORT_TENSOR && status_consume(port_check_shape(&inputs[i], shape)))
            warmup->inherited[warmup->inherited_count++] = (struct config_shape){ inputs[i].name, *shape };
    }
}

/* Logs the change, if there is one. */
static bool inputs_have_changed(const struct warmup *warmup)
{
    SCOPED_FINI(text_fini) struct text change = { 0 };

    inputs_change_append(&change, model_info(warmup->predecessor->model), model_info(warmup->served->model));
    if (change.length)
        log_warning("the inputs of model \"%s\" change: %s", warmup->name, text_string(&change));
    return change.length > 0;
}

static void judge_configured_take(struct warmup *warmup, status *failure)
{
    warmup->configured_runs++;
    failure = status_context(failure, "warm-up %zu failed", warmup->configured_runs);
    if (failure && warmup->is_last_resort) {
        log_warning("model \"%s\": %s", warmup->name, status_message(failure));
        status_free(failure);
    } else if (failure) {
        warmup->failure = failure;
        warmup->stage = WARMUP_ENDED;
    }
}

static void judge_inherited_take(struct warmup *warmup, status *failure)
{
    bool is_excused = inputs_have_changed(warmup);

    warmup->stage = failure && !is_excused ? WARMUP_CONTROL : WARMUP_ENDED;
    if (is_excused)
        status_free(failure);
    else
        warmup->failure = failure;
}

static void judge_control_take(struct warmup *warmup, status *failure)
{
    enum status_code code = status_code(warmup->failure);

    /* A full queue says nothing of either model. The load fails, and is tried again. */
    if (code == STATUS_OVERLOADED || status_code(failure) == STATUS_OVERLOADED) {
        status_free(warmup->failure);
        warmup->failure = status_new(STATUS_OVERLOADED, "the daemon is too busy for its warm-up");
        warmup->stage = WARMUP_ENDED;
    } else if (failure || code == STATUS_DEADLINE_EXCEEDED) {
        status_free(TAKE(warmup->failure));
        warmup->stage = failure ? WARMUP_ENDED : WARMUP_SECOND_TRY;
    } else {
        warmup->failure = status_context(warmup->failure, FAILED_ALONE);
        warmup->stage = WARMUP_ENDED;
    }
    status_free(failure);
}

/* Takes the outcome of a run, and chooses the next stage. */
static void judge_take(struct warmup *warmup, status *failure)
{
    warmup->is_on_ones = !warmup->is_on_ones && status_code(failure) == STATUS_INVALID_ARGUMENT;
    if (warmup->is_cancelled || warmup->is_on_ones) {
        status_free(failure);
    } else if (warmup->stage == WARMUP_CONFIGURED) {
        judge_configured_take(warmup, failure);
    } else if (warmup->stage == WARMUP_INHERITED) {
        judge_inherited_take(warmup, failure);
    } else if (warmup->stage == WARMUP_CONTROL) {
        judge_control_take(warmup, failure);
    } else {
        warmup->failure = status_context(failure, FAILED_ALONE);
        warmup->stage = WARMUP_ENDED;
    }
}

/* Submits the next run, or ends the warm-up. The config is read afresh, since a reload may have replaced it.
 */
static status *submit_next(struct warmup *warmup)
{
    struct config_model settings = config_model_settings(warmup->env->config, warmup->name);

    if (warmup->stage == WARMUP_CONTROL)
        return submit_control(warmup);
    if (warmup->stage == WARMUP_SECOND_TRY)
        return submit_inherited(warmup, warmup->served, CONFIGURED_RUN_LIMIT_NS);
    if (warmup->stage == WARMUP_CONFIGURED && warmup->configured_runs < settings.warmup_count)
        return submit_configured(warmup, &settings.warmups[warmup->configured_runs]);
    warmup->stage = warmup->predecessor ? WARMUP_INHERITED : WARMUP_ENDED;
    if (!warmup->predecessor)
        return NULL;
    inherit_shapes(warmup);
    return submit_inherited(warmup, warmup->served, INHERITED_RUN_LIMIT_NS);
}

static void advance(struct warmup *warmup)
{
    while (!warmup->is_cancelled && warmup->stage != WARMUP_ENDED) {
        status *failure = submit_next(warmup);

        if (failure) {
            judge_take(warmup, failure);
            release_run(warmup);
        } else if (warmup->stage != WARMUP_ENDED) {
            return;
        }
    }
    warmup->done(warmup);
}

static void ran(struct call *call, status *failure)
{
    struct warmup *warmup = CONTAINER_OF(call, struct warmup, call);

    judge_take(warmup, failure);
    release_run(warmup);
    advance(warmup);
}

void warmup_start(struct warmup *warmup)
{
    advance(warmup);
}

void warmup_cancel(struct warmup *warmup)
{
    warmup->is_cancelled = true;
    call_cancel(&warmup->call);
}
