#include "daemon/metrics/metrics.h"

#include "daemon/repository/repository.h"

#include <inttypes.h>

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

status *metrics_take(struct metrics *metrics, struct server *server)
{
    size_t count = 0;

    metrics->daemon = stats_take(server);
    metrics->is_ready = server->state == SERVER_RUNNING && repository_is_settled(server->repository);
    metrics->requests_completed = server->requests_completed;
    metrics->requests_failed = server->requests_failed;
    metrics->http = *server->http;
    for (const struct model_entry *entry = NULL; (entry = registry_next(server->registry, NULL, entry));)
        count++;
    TRY_ALLOC(metrics->models = ARENA_NEW(&metrics->arena, struct model_metrics, count));
    for (const struct model_entry *entry = NULL; (entry = registry_next(server->registry, NULL, entry));)
        TRY(take_model(metrics, entry));
    return NULL;
}

void metrics_fini(struct metrics *metrics)
{
    arena_fini(&metrics->arena);
}
