#include "daemon/metrics/metrics.h"

#include <inttypes.h>
#include <string.h>

static status *take_model(struct metrics *metrics, const struct model_entry *entry)
{
    struct model_metrics *model = &metrics->models[metrics->model_count++];
    SCOPED_FINI(text_fini) struct text labels = { 0 };

    text_append_string(&labels, "model=\"");
    for (const char *cursor = entry->name; *cursor; cursor++) {
        if (*cursor == '\n')
            text_append_string(&labels, "\\n");
        else if (*cursor == '"' || *cursor == '\\')
            text_printf(&labels, "\\%c", *cursor);
        else
            text_append(&labels, cursor, 1);
    }
    text_printf(&labels, "\",version=\"%" PRId64 "\"", entry->version);
    TRY(text_status(&labels));
    TRY_ALLOC(model->labels = arena_string(&metrics->arena, labels.data, labels.length));
    model->stats = entry->stats;
    model->is_loaded = entry->served;
    model->has_failed_load = entry->failure;
    model->weight_bytes = entry->served ? model_weight_bytes(entry->served->model) : 0;
    return NULL;
}

/* No real model has an empty version. */
static void take_groups(struct metrics *metrics, const struct stats_sources *sources)
{
    struct model_metrics *sessions = &metrics->models[metrics->model_count++];
    struct model_metrics *private_models = &metrics->models[metrics->model_count++];

    *sessions = (struct model_metrics){ "model=\"(sessions)\",version=\"\"", sources->calls->sessions };
    *private_models =
        (struct model_metrics){ "model=\"(private)\",version=\"\"", sources->calls->private_models };
    LIST_FOR_EACH(struct model_entry, entry, &sources->registry->entries, link)
        if (entry->owner)
            (entry->origin == MODEL_FROM_SESSION ? sessions : private_models)->stats.in_flight +=
                entry->stats.in_flight;
}

status *metrics_take(struct metrics *metrics, const struct stats_sources *sources, bool is_ready)
{
    size_t count = 0;

    metrics->daemon = stats_take(sources);
    metrics->is_ready = is_ready;
    memcpy(metrics->http_replies, sources->http_replies, sizeof metrics->http_replies);
    memcpy(metrics->grpc_calls, sources->grpc_calls, sizeof metrics->grpc_calls);
    for (const struct model_entry *entry = NULL; (entry = registry_next(sources->registry, NULL, entry));)
        count++;
    TRY_ALLOC(metrics->models = ARENA_NEW(&metrics->arena, struct model_metrics, count + 2));
    for (const struct model_entry *entry = NULL; (entry = registry_next(sources->registry, NULL, entry));)
        TRY(take_model(metrics, entry));
    metrics->public_count = metrics->model_count;
    take_groups(metrics, sources);
    return NULL;
}

void metrics_fini(struct metrics *metrics)
{
    arena_fini(&metrics->arena);
}
