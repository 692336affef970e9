#include "daemon/repository/warmup.h"

#include "base/clock.h"

#include <string.h>

/* A model that loops for ever on zeroes must not hold back its own publication for long. */
#define CONFIGURED_RUN_LIMIT_NS (60 * NS_PER_S)
#define INHERITED_RUN_LIMIT_NS (5 * NS_PER_S)

struct inputs {
    struct view *views;
    size_t count;
};

static void inputs_fini(struct inputs *inputs)
{
    for (size_t i = 0; i < inputs->count; i++)
        view_fini(&inputs->views[i]);
    free(inputs->views);
}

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

static status *submit(struct warmup *warmup, const struct config_warmup *run, int64_t limit_ns)
{
    const struct model_info *info = model_info(warmup->served->model);
    struct server *server = warmup->served->server;
    SCOPED_FINI(inputs_fini) struct inputs inputs = { 0 };
    struct peer peer;

    TRY_ALLOC(inputs.views = calloc(info->input_count + 1, sizeof *inputs.views));
    for (; inputs.count < info->input_count; inputs.count++) {
        struct shape shape = shape_of_input(info, run, inputs.count);
        struct view *view = &inputs.views[inputs.count];

        TRY(shape_check(&shape));
        TRY(view_init_pooled(view, info->inputs[inputs.count].dtype, &shape));
        memset(view_data(view), 0, view_bytes(view));
    }
    TRY(peer_init_self(&peer, server));
    warmup->request.priority = config_model_settings(server->config, warmup->name).priority;
    warmup->request.deadline_ns = clock_now_ns() + limit_ns;

    status *failure = request_submit(&warmup->request, &peer, warmup->served,
                                     &(struct run_options){ .inputs = inputs.views });

    peer_fini(&peer);
    return failure;
}

static status *submit_configured(struct warmup *warmup, const struct config_warmup *run)
{
    const struct model_info *info = model_info(warmup->served->model);
    size_t index;

    for (size_t i = 0; i < run->shape_count; i++)
        TRY(port_find(info->inputs, info->input_count, "input", run->shapes[i].input, &index));
    return submit(warmup, run, CONFIGURED_RUN_LIMIT_NS);
}

static status *submit_inherited(struct warmup *warmup, const struct served_model *predecessor)
{
    const struct model_info *info = model_info(predecessor->model);
    struct config_shape shapes[ARRAY_COUNT(predecessor->recent_shapes)];

    for (size_t i = 0; i < predecessor->recent_shape_count; i++)
        shapes[i] = (struct config_shape){ info->inputs[i].name, predecessor->recent_shapes[i] };
    return submit(warmup, &(struct config_warmup){ shapes, predecessor->recent_shape_count },
                  INHERITED_RUN_LIMIT_NS);
}

static const struct served_model *find_predecessor(const struct warmup *warmup)
{
    const struct model_entry *entry = registry_versions(warmup->served->server->registry, NULL, warmup->name);

    while (entry && !entry->served)
        entry = entry->next_version;
    return entry ? entry->served : NULL;
}

static void report(const struct warmup *warmup, status *failure)
{
    bool was_asked_for = config_model_settings(warmup->served->server->config, warmup->name).warmup_count > 0;

    if (failure && !warmup->is_cancelled)
        log_write(was_asked_for ? LOG_LEVEL_WARNING : LOG_LEVEL_DEBUG, "model \"%s\": warm-up %zu failed: %s",
                  warmup->name, warmup->runs, status_message(failure));
    status_free(failure);
}

static void ran(struct request *request);

static void advance(struct warmup *warmup)
{
    struct config_model settings = config_model_settings(warmup->served->server->config, warmup->name);
    const struct served_model *predecessor = find_predecessor(warmup);

    while (!warmup->is_cancelled && warmup->runs < (settings.warmup_count ?: predecessor != NULL)) {
        warmup->request = (struct request){ .done = ran };
        status *failure = settings.warmup_count ? submit_configured(warmup, &settings.warmups[warmup->runs])
                                                : submit_inherited(warmup, predecessor);

        warmup->runs++;
        if (!failure)
            return;
        report(warmup, failure);
    }
    warmup->done(warmup);
}

static void ran(struct request *request)
{
    struct warmup *warmup = CONTAINER_OF(request, struct warmup, request);

    report(warmup, TAKE(request->failure));
    request_fini(request);
    advance(warmup);
}

void warmup_start(struct warmup *warmup, const char *name, struct served_model *served,
                  void (*done)(struct warmup *warmup))
{
    *warmup = (struct warmup){ .name = name, .served = served, .done = done };
    advance(warmup);
}

void warmup_cancel(struct warmup *warmup)
{
    warmup->is_cancelled = true;
    request_cancel(&warmup->request);
}
