#include "daemon/metrics/stats.h"

#include "daemon/host/resources.h"
#include "daemon/models/registry.h"

#include <inttypes.h>

struct stats stats_take(struct server *server)
{
    return (struct stats){
        .uptime_ns = clock_now_ns() - server->started_ns,
        .resident_bytes = host_resident_bytes(),
        .threads = server->threads,
        .threads_source = server->threads_source,
        .engine = engine_stats(server->engine),
        .buffers = buffer_stats(),
        .pool = pool_stats(),
        .memory = budget_stats(),
        .scheduler = scheduler_stats(server->scheduler),
        .connections = connections_stats(server->connections),
    };
}

struct counter {
    const char *key;
    uint64_t value;
};

/* Each member is followed by a comma, which close_with() takes back from the last. */
static void append_counters(struct text *json, const struct counter *counters, size_t count)
{
    for (size_t i = 0; i < count; i++)
        text_printf(json, "\"%s\":%" PRIu64 ",", counters[i].key, counters[i].value);
}

#define APPEND_COUNTERS(json, ...) \
    append_counters(json, (struct counter[]){ __VA_ARGS__ }, ARRAY_COUNT(((struct counter[]){ __VA_ARGS__ })))

static void close_with(struct text *json, const char *closing)
{
    if (json->length && json->data[json->length - 1] == ',')
        text_truncate(json, json->length - 1);
    text_append_string(json, closing);
}

#define APPEND_OBJECT(json, key, ...)       \
    do {                                    \
        text_printf(json, "\"%s\":{", key); \
        APPEND_COUNTERS(json, __VA_ARGS__); \
        close_with(json, "},");             \
    } while (0)

static void append_cache(struct text *json, const char *key, struct cache_stats cache)
{
    APPEND_OBJECT(json, key, { "entries", cache.entries }, { "bytes", cache.bytes }, { "hits", cache.hits },
                  { "misses", cache.misses }, { "evictions", cache.evictions });
}

static void append_memory(struct text *json, const struct stats *stats)
{
    const struct pool_stats *pool = &stats->pool;
    const struct buffer_stats *buffers = &stats->buffers;

    append_cache(json, "code_cache", stats->engine.code_cache);
    append_cache(json, "weights_cache", stats->engine.weights_cache);
    append_cache(json, "plan_cache", stats->engine.plan_cache);
    append_cache(
        json, "buffer_pool",
        (struct cache_stats){ pool->entries, pool->bytes, pool->hits, pool->misses, pool->evictions });
    APPEND_OBJECT(json, "buffers", { "live", buffers->live }, { "live_bytes", buffers->live_bytes },
                  { "allocations", buffers->allocations }, { "copied_bytes", buffers->copied_bytes });
    text_append_string(json, "\"memory\":{");
    APPEND_COUNTERS(json, { "limit_bytes", stats->memory.limit_bytes },
                    { "used_bytes", stats->memory.used_bytes }, { "peak_bytes", stats->memory.peak_bytes },
                    { "resident_bytes", stats->resident_bytes });
    for (enum memory_use use = 0; use < MEMORY_USE_COUNT; use++)
        text_printf(json, "\"%s_bytes\":%zu,", memory_use_name(use), stats->memory.bytes[use]);
    close_with(json, "},");
}

static void append_work(struct text *json, const struct server *server, const struct stats *stats)
{
    const struct scheduler_stats *jobs = &stats->scheduler;

    text_printf(json, "\"threads\":{\"budget\":%d,\"source\":\"%s\",\"busy\":%d,\"peak_busy\":%d},",
                stats->threads, stats->threads_source, jobs->busy_threads, jobs->peak_busy_threads);
    APPEND_OBJECT(json, "requests", { "completed", server->requests_completed },
                  { "failed", server->requests_failed }, { "queued", jobs->queued },
                  { "running", jobs->running }, { "waiting_for_memory", jobs->waiting_for_memory });
    APPEND_OBJECT(json, "scheduler", { "team_turns", jobs->team_turns },
                  { "single_turns", jobs->single_turns }, { "preemptions", jobs->preemptions },
                  { "shed", jobs->shed });
    APPEND_OBJECT(json, "connections", { "open", stats->connections.open },
                  { "accepted", stats->connections.accepted }, { "refused", stats->connections.refused });
}

static void append_model(struct text *json, const struct model_entry *entry)
{
    const struct model_stats *stats = &entry->stats;
    uint64_t requests = model_stats_requests(stats);

    text_append_string(json, "{\"name\":");
    text_append_json(json, entry->name);
    text_append_string(json, ",");
    APPEND_COUNTERS(json, { "version", (uint64_t)entry->version },
                    { "weight_bytes", entry->served ? model_weight_bytes(entry->served->model) : 0 },
                    { "queued", stats->in_flight }, { "requests", requests },
                    { "errors", requests - stats->outcomes[STATUS_OK] },
                    { "batches", (uint64_t)(stats->batches + 0.5) }, { "queue_ns", stats->queue_ns.sum },
                    { "compute_ns", stats->compute_ns.sum },
                    { "p50_ns", histogram_quantile(&stats->latency_ns, 0.5, TIME_UNIT_NS) },
                    { "p99_ns", histogram_quantile(&stats->latency_ns, 0.99, TIME_UNIT_NS) });
    close_with(json, "},");
}

void stats_append_json(struct server *server, const struct peer *peer, struct text *out_json)
{
    struct stats stats = stats_take(server);

    text_printf(
        out_json,
        "{\"daemon\":{\"version\":\"%s\",\"onednn\":\"%s\",\"instruction_set\":\"%s\",\"uptime_ns\":%" PRId64
        "},",
        INFERD_VERSION, engine_onednn_version(), engine_instruction_set(), stats.uptime_ns);
    append_memory(out_json, &stats);
    append_work(out_json, server, &stats);
    text_append_string(out_json, "\"models\":[");
    for (const struct model_entry *entry = NULL; (entry = registry_next(server->registry, peer, entry));)
        append_model(out_json, entry);
    close_with(out_json, "]}");
}
