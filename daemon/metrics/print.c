#include "base/version.h"
#include "daemon/metrics/metrics.h"

#include <inttypes.h>
#include <string.h>

/* The family whose samples are being printed. */
struct printer {
    struct text *text;
    const char *name;
};

struct histogram_family {
    const char *name;
    const char *help;
    size_t offset; /* Within struct model_stats. */
    uint64_t unit;
    uint64_t largest_bound;
    double scale;
};

#define FOR_EACH_MODEL(model, metrics)                            \
    for (const struct model_metrics *(model) = (metrics)->models; \
         (model) < (metrics)->models + (metrics)->model_count; (model)++)

static void begin_typed(struct printer *printer, const char *name, const char *type, const char *help)
{
    printer->name = name;
    text_printf(printer->text, "# HELP inferd_%s %s\n# TYPE inferd_%s %s\n", name, help, name, type);
}

/* Prometheus' naming rule tells counters from gauges. */
static void begin(struct printer *printer, const char *name, const char *help)
{
    begin_typed(printer, name, strstr(name, "_total") ? "counter" : "gauge", help);
}

static void sample(struct printer *printer, const char *labels, uint64_t value)
{
    text_printf(printer->text, "inferd_%s{%s} %" PRIu64 "\n", printer->name, labels, value);
}

static void sample_by(struct printer *printer, const char *label, const char *label_value, uint64_t value)
{
    text_printf(printer->text, "inferd_%s{%s=\"%s\"} %" PRIu64 "\n", printer->name, label, label_value,
                value);
}

static void single(struct printer *printer, const char *name, const char *help, double value)
{
    begin(printer, name, help);
    text_printf(printer->text, "inferd_%s %.16g\n", name, value);
}

/* Only the bounds that are powers of two, which halves the series. */
static void print_histogram(struct text *text, const struct histogram_family *family,
                            const struct model_metrics *model)
{
    const struct histogram *histogram = (const void *)((const char *)&model->stats + family->offset);
    uint64_t below = 0;

    for (size_t bucket = 0; bucket + 1 < HISTOGRAM_BUCKETS; bucket++) {
        uint64_t bound = histogram_bound(bucket, family->unit);

        below += histogram->buckets[bucket];
        if (__builtin_popcountll(bound / family->unit) == 1 && bound <= family->largest_bound)
            text_printf(text, "inferd_%s_bucket{%s,le=\"%.9g\"} %" PRIu64 "\n", family->name, model->labels,
                        (double)bound / family->scale, below);
    }
    text_printf(text, "inferd_%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", family->name, model->labels,
                histogram->count);
    text_printf(text, "inferd_%s_sum{%s} %.16g\n", family->name, model->labels,
                (double)histogram->sum / family->scale);
    text_printf(text, "inferd_%s_count{%s} %" PRIu64 "\n", family->name, model->labels, histogram->count);
}

static void print_histograms(struct printer *printer, const struct metrics *metrics)
{
    static const struct histogram_family families[] = {
        { "request_duration_seconds", "Time from a request's arrival to its result.",
          offsetof(struct model_stats, latency_ns), TIME_UNIT_NS, 60 * NS_PER_S, NS_PER_S },
        { "queue_duration_seconds", "Time that a request spent waiting.",
          offsetof(struct model_stats, queue_ns), TIME_UNIT_NS, 60 * NS_PER_S, NS_PER_S },
        { "compute_duration_seconds", "Time that a request spent running.",
          offsetof(struct model_stats, compute_ns), TIME_UNIT_NS, 60 * NS_PER_S, NS_PER_S },
        { "batch_size", "How many requests ran together, for each request.",
          offsetof(struct model_stats, batch_size), BATCH_UNIT, RUN_MAX_MERGED, 1 },
    };

    for (const struct histogram_family *family = families; family < families + ARRAY_COUNT(families);
         family++) {
        begin_typed(printer, family->name, "histogram", family->help);
        FOR_EACH_MODEL(model, metrics)
        print_histogram(printer->text, family, model);
    }
}

static void print_models(struct printer *printer, const struct metrics *metrics)
{
    const struct model_metrics *groups = metrics->models + metrics->public_count;

    begin(printer, "requests_total", "Inference requests that have ended, well or badly.");
    FOR_EACH_MODEL(model, metrics)
    sample(printer, model->labels, model_stats_requests(&model->stats));
    /* Zeroes too: rate() cannot see the first error of a series that begins with it. */
    begin(printer, "request_errors_total", "Inference requests that failed, by cause.");
    FOR_EACH_MODEL(model, metrics)
    for (enum status_code code = STATUS_OK + 1; code < STATUS_CODE_COUNT; code++)
        text_printf(printer->text, "inferd_%s{%s,code=\"%s\"} %" PRIu64 "\n", printer->name, model->labels,
                    status_code_name(code), model->stats.outcomes[code]);
    begin(printer, "rows_total", "The first dimension of each successful request's first input, summed.");
    FOR_EACH_MODEL(model, metrics)
    sample(printer, model->labels, model->stats.rows);
    begin(printer, "requests_in_flight", "Requests that wait or run.");
    FOR_EACH_MODEL(model, metrics)
    sample(printer, model->labels, model->stats.in_flight);
    begin(printer, "model_loaded", "Whether the model is in memory.");
    for (const struct model_metrics *model = metrics->models; model < groups; model++)
        sample(printer, model->labels, model->is_loaded);
    begin(printer, "model_load_failed",
          "Whether the model's last load failed; an earlier file may be serving.");
    for (const struct model_metrics *model = metrics->models; model < groups; model++)
        sample(printer, model->labels, model->has_failed_load);
    begin(printer, "model_weight_bytes", "The weights that the model refers to, shared or not.");
    for (const struct model_metrics *model = metrics->models; model < groups; model++)
        sample(printer, model->labels, model->weight_bytes);
    print_histograms(printer, metrics);
}

static void print_scheduler(struct printer *printer, const struct metrics *metrics)
{
    const struct scheduler_stats *scheduler = &metrics->daemon.scheduler;

    begin(printer, "all_requests_total", "Inference requests to any model, private ones included.");
    sample_by(printer, "outcome", "success", metrics->daemon.requests_completed);
    sample_by(printer, "outcome", "failure", metrics->daemon.requests_failed);
    single(printer, "request_log_dropped_total", "Lines of the request log that were lost.",
           (double)metrics->daemon.request_log_dropped);
    begin(printer, "scheduler_requests", "Requests in hand.");
    sample_by(printer, "state", "queued", scheduler->queued);
    sample_by(printer, "state", "running", scheduler->running);
    sample_by(printer, "state", "waiting_for_memory", scheduler->waiting_for_memory);
    single(printer, "preemptions_total", "Runs that stepped aside for others.",
           (double)scheduler->preemptions);
    single(printer, "shed_requests_total",
           "Requests not started because they could not have met their deadline.", (double)scheduler->shed);
    single(printer, "threads", "The budget of cores.", metrics->daemon.threads);
    single(printer, "busy_threads", "Cores that are computing.", scheduler->busy_threads);
}

static void print_caches(struct printer *printer, const struct stats *stats)
{
    const struct pool_stats *pool = &stats->pool;
    const struct {
        const char *name;
        struct cache_stats stats;
    } caches[] = {
        { "code", stats->engine.code_cache },
        { "weights", stats->engine.weights_cache },
        { "plans", stats->engine.plan_cache },
        { "buffers", { pool->entries, pool->bytes, pool->hits, pool->misses, pool->evictions } },
    };
    static const char *const families[][2] = {
        { "cache_entries", "Entries in the cache." },
        { "cache_bytes", "Bytes in the cache." },
        { "cache_hits_total", "Look-ups that found an entry." },
        { "cache_misses_total", "Look-ups that had to make one." },
        { "cache_evictions_total", "Entries dropped to make room." },
    };

    for (size_t family = 0; family < ARRAY_COUNT(families); family++) {
        begin(printer, families[family][0], families[family][1]);
        for (size_t i = 0; i < ARRAY_COUNT(caches); i++) {
            const struct cache_stats *cache = &caches[i].stats;
            const uint64_t values[] = { cache->entries, cache->bytes, cache->hits, cache->misses,
                                        cache->evictions };

            sample_by(printer, "cache", caches[i].name, values[family]);
        }
    }
}

static void print_memory(struct printer *printer, const struct stats *stats)
{
    begin(printer, "memory_bytes", "Memory charged to the budget, by use.");
    for (enum memory_use use = 0; use < MEMORY_USE_COUNT; use++)
        sample_by(printer, "use", memory_use_name(use), stats->memory.bytes[use]);
    single(printer, "memory_limit_bytes", "The memory budget.", (double)stats->memory.limit_bytes);
    single(printer, "resident_memory_bytes", "The process's resident set.", (double)stats->resident_bytes);
    single(printer, "buffer_allocations_total", "Buffers taken from the system and not from a pool.",
           (double)stats->buffers.allocations);
    single(printer, "copied_bytes_total", "Tensor data copied between clients and the engine.",
           (double)stats->buffers.copied_bytes);
}

static void print_connections(struct printer *printer, const struct metrics *metrics)
{
    const struct connection_stats *connections = &metrics->daemon.connections;

    begin(printer, "connections", "Open connections.");
    sample_by(printer, "protocol", "native", connections->open_by_protocol[PROTOCOL_NATIVE]);
    sample_by(printer, "protocol", "http", connections->open_by_protocol[PROTOCOL_HTTP]);
    sample_by(printer, "protocol", "grpc", connections->open_by_protocol[PROTOCOL_GRPC]);
    sample_by(printer, "protocol", "unknown", connections->open_by_protocol[PROTOCOL_UNKNOWN]);
    single(printer, "connections_accepted_total", "Connections admitted.", (double)connections->accepted);
    single(printer, "connections_refused_total", "Connections refused at a limit.",
           (double)connections->refused);
    begin(printer, "http_responses_total", "HTTP replies, by status.");
    for (int code = 0; code < HTTP_STATUS_LIMIT; code++)
        if (metrics->http_replies[code])
            text_printf(printer->text, "inferd_%s{status=\"%d\"} %" PRIu64 "\n", printer->name, code,
                        metrics->http_replies[code]);
    begin(printer, "grpc_calls_total", "gRPC calls that have ended, by status.");
    for (enum grpc_code code = 0; code < GRPC_CODE_COUNT; code++)
        if (metrics->grpc_calls[code])
            sample_by(printer, "status", grpc_code_name(code), metrics->grpc_calls[code]);
}

void metrics_print(const struct metrics *metrics, struct text *out_text)
{
    struct printer printer = { out_text };

    begin(&printer, "build_info", "Versions, and the instruction set in use.");
    text_printf(out_text, "inferd_build_info{version=\"%s\",onednn=\"%s\",isa=\"%s\"} 1\n", release_version,
                engine_onednn_version(), engine_instruction_set());
    single(&printer, "ready", "Whether the daemon reports ready.", metrics->is_ready);
    single(&printer, "uptime_seconds", "Time since the daemon started.",
           (double)metrics->daemon.uptime_ns / NS_PER_S);
    print_models(&printer, metrics);
    print_scheduler(&printer, metrics);
    print_caches(&printer, &metrics->daemon);
    print_memory(&printer, &metrics->daemon);
    print_connections(&printer, metrics);
}
