#include "daemon/api/triton/describe.h"

#include <math.h>
#include <string.h>

static void add_duration(cJSON *parent, const char *key, uint64_t count, uint64_t ns)
{
    cJSON *json = json_add_object(parent, key);

    json_add_uint(json, "count", count);
    json_add_uint(json, "ns", ns);
}

/* Tensors are used where they lie, so the stages that copy them in and out take no time. */
static void add_durations(cJSON *json, const struct model_stats *stats)
{
    uint64_t successes = stats->outcomes[STATUS_OK];

    add_duration(json, "success", successes, stats->latency_ns.sum);
    add_duration(json, "fail", model_stats_requests(stats) - successes, stats->failed_ns);
    add_duration(json, "queue", successes, stats->queue_ns.sum);
    add_duration(json, "compute_input", successes, 0);
    add_duration(json, "compute_infer", successes, stats->compute_ns.sum);
    add_duration(json, "compute_output", successes, 0);
    add_duration(json, "cache_hit", 0, 0);
    add_duration(json, "cache_miss", 0, 0);
}

static void add_model(cJSON *json, const struct model_entry *entry)
{
    json_add_string(json, "name", entry->name);
    json_add_int_string(json, "version", entry->version);
    json_add_int(json, "last_inference", entry->stats.last_request_unix_ms);
    json_add_uint(json, "inference_count", entry->stats.rows);
    json_add_int(json, "execution_count", llround(entry->stats.batches));
    add_durations(json_add_object(json, "inference_stats"), &entry->stats);
    json_add_object(json, "response_stats");
    json_add_array(json, "batch_stats");

    cJSON *usage = json_add_array(json, "memory_usage");

    if (entry->served) {
        cJSON *weights = json_add_object(usage, NULL);

        json_add_string(weights, "type", "CPU");
        json_add_int(weights, "id", 0);
        json_add_uint(weights, "byte_size", model_weight_bytes(entry->served->model));
    }
}

status *triton_statistics(const struct registry *registry, const struct peer *peer, const char *model,
                          int64_t version, cJSON **out_json)
{
    struct model_entry *named = NULL;

    if (*model)
        TRY(registry_find(registry, peer, model, version, &named));
    *out_json = cJSON_CreateObject();

    cJSON *models = json_add_array(*out_json, "model_stats");

    for (const struct model_entry *entry = NULL; (entry = registry_next(registry, peer, entry));) {
        bool is_named = !named || (version == MODEL_VERSION_LATEST && entry->owner == named->owner &&
                                   strcmp(entry->name, named->name) == 0);

        if (entry == named || (is_named && model_entry_is_available(entry)))
            add_model(json_add_object(models, NULL), entry);
    }
    return NULL;
}
