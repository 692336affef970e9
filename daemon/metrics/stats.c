#include "daemon/metrics/stats.h"

#include "base/version.h"
#include "daemon/host/resources.h"
#include "daemon/metrics/callers.h"

#include <stdio.h>

struct stats stats_take(const struct stats_sources *sources)
{
    return (struct stats){
        .uptime_ns = clock_now_ns() - sources->started_ns,
        .resident_bytes = host_resident_bytes(),
        .requests_completed = sources->calls->completed,
        .requests_failed = sources->calls->failed,
        .request_log_dropped = request_log_dropped(&sources->calls->log),
        .threads = sources->threads,
        .threads_source = sources->threads_source,
        .engine = engine_stats(sources->registry->engine),
        .buffers = buffer_stats(),
        .pool = pool_stats(),
        .memory = budget_stats(),
        .scheduler = scheduler_stats(sources->calls->scheduler),
        .connections = connections_stats(sources->connections),
    };
}

static void add_cache(cJSON *json, struct cache_stats cache)
{
    json_add_uint(json, "entries", cache.entries);
    json_add_uint(json, "bytes", cache.bytes);
    json_add_uint(json, "hits", cache.hits);
    json_add_uint(json, "misses", cache.misses);
    json_add_uint(json, "evictions", cache.evictions);
}

static void add_memory(cJSON *json, const struct stats *stats)
{
    const struct pool_stats *pool = &stats->pool;

    add_cache(json_add_object(json, "code_cache"), stats->engine.code_cache);
    add_cache(json_add_object(json, "weights_cache"), stats->engine.weights_cache);
    add_cache(json_add_object(json, "plan_cache"), stats->engine.plan_cache);
    add_cache(json_add_object(json, "buffer_pool"),
              (struct cache_stats){ pool->entries, pool->bytes, pool->hits, pool->misses, pool->evictions });

    cJSON *buffers = json_add_object(json, "buffers");
    json_add_uint(buffers, "live", stats->buffers.live);
    json_add_uint(buffers, "live_bytes", stats->buffers.live_bytes);
    json_add_uint(buffers, "allocations", stats->buffers.allocations);
    json_add_uint(buffers, "copied_bytes", stats->buffers.copied_bytes);

    cJSON *memory = json_add_object(json, "memory");
    json_add_uint(memory, "limit_bytes", stats->memory.limit_bytes);
    json_add_uint(memory, "used_bytes", stats->memory.used_bytes);
    json_add_uint(memory, "peak_bytes", stats->memory.peak_bytes);
    json_add_uint(memory, "resident_bytes", stats->resident_bytes);
    for (enum memory_use use = 0; use < MEMORY_USE_COUNT; use++) {
        char key[64];

        snprintf(key, sizeof key, "%s_bytes", memory_use_name(use));
        json_add_uint(memory, key, stats->memory.bytes[use]);
    }
}

static void add_work(cJSON *json, const struct stats *stats)
{
    const struct scheduler_stats *jobs = &stats->scheduler;

    cJSON *threads = json_add_object(json, "threads");
    json_add_int(threads, "budget", stats->threads);
    json_add_string(threads, "source", stats->threads_source);
    json_add_int(threads, "busy", jobs->busy_threads);
    json_add_int(threads, "peak_busy", jobs->peak_busy_threads);

    cJSON *requests = json_add_object(json, "requests");
    json_add_uint(requests, "completed", stats->requests_completed);
    json_add_uint(requests, "failed", stats->requests_failed);
    json_add_uint(requests, "queued", jobs->queued);
    json_add_uint(requests, "running", jobs->running);
    json_add_uint(requests, "waiting_for_memory", jobs->waiting_for_memory);

    cJSON *scheduler = json_add_object(json, "scheduler");
    json_add_uint(scheduler, "team_turns", jobs->team_turns);
    json_add_uint(scheduler, "single_turns", jobs->single_turns);
    json_add_uint(scheduler, "preemptions", jobs->preemptions);
    json_add_uint(scheduler, "shed", jobs->shed);

    cJSON *connections = json_add_object(json, "connections");
    json_add_uint(connections, "open", stats->connections.open);
    json_add_uint(connections, "accepted", stats->connections.accepted);
    json_add_uint(connections, "refused", stats->connections.refused);
}

/* For the percentiles of any interval, from the difference between two readings. */
static void add_buckets(cJSON *json, const struct histogram *histogram)
{
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        if (histogram->buckets[i] == 0)
            continue;

        cJSON *bucket = json_add_array(json, NULL);

        json_add_uint(bucket, NULL, i ? histogram_bound(i - 1, TIME_UNIT_NS) : 0);
        json_add_uint(bucket, NULL, histogram_bound(i, TIME_UNIT_NS));
        json_add_uint(bucket, NULL, histogram->buckets[i]);
    }
}

static void add_model(cJSON *json, const struct model_entry *entry)
{
    const struct model_stats *stats = &entry->stats;
    uint64_t requests = model_stats_requests(stats);

    json_add_string(json, "name", entry->name);
    json_add_int(json, "version", entry->version);
    json_add_uint(json, "weight_bytes", entry->served ? model_weight_bytes(entry->served->model) : 0);
    json_add_uint(json, "queued", stats->in_flight);
    json_add_uint(json, "requests", requests);
    json_add_uint(json, "errors", requests - stats->outcomes[STATUS_OK]);
    json_add_uint(json, "batches", (uint64_t)(stats->batches + 0.5));
    json_add_uint(json, "queue_ns", stats->queue_ns.sum);
    json_add_uint(json, "compute_ns", stats->compute_ns.sum);
    json_add_uint(json, "p50_ns", histogram_quantile(&stats->latency_ns, 0.5, TIME_UNIT_NS));
    json_add_uint(json, "p99_ns", histogram_quantile(&stats->latency_ns, 0.99, TIME_UNIT_NS));
    add_buckets(json_add_array(json, "latency_buckets"), &stats->latency_ns);
}

void stats_append_json(const struct stats_sources *sources, const struct peer *peer, struct text *out_json)
{
    struct stats stats = stats_take(sources);
    cJSON *json = cJSON_CreateObject();
    cJSON *daemon = json_add_object(json, "daemon");

    json_add_string(daemon, "version", release_version);
    json_add_string(daemon, "onednn", engine_onednn_version());
    json_add_string(daemon, "instruction_set", engine_instruction_set());
    json_add_int(daemon, "uptime_ns", stats.uptime_ns);
    add_memory(json, &stats);
    add_work(json, &stats);

    cJSON *models = json_add_array(json, "models");
    for (const struct model_entry *entry = NULL; (entry = registry_next(sources->registry, peer, entry));)
        add_model(json_add_object(models, NULL), entry);
    callers_add_json(json_add_array(json, "users"), sources->users, peer, sources->threads);
    json_print_take(json, out_json);
}
