/* Triton's statistics extension, and /metrics. */
#include "daemon/api/http/routes.h"
#include "daemon/api/kserve/lookup.h"
#include "daemon/metrics/metrics.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

struct scrape {
    struct exchange *exchange;
    struct metrics metrics;
    struct chore chore;
};

static void append_duration(struct text *json, const char *name, uint64_t count, uint64_t ns,
                            const char *after)
{
    text_printf(json, "\"%s\":{\"count\":%" PRIu64 ",\"ns\":%" PRIu64 "}%s", name, count, ns, after);
}

/* Tensors are used where they lie, so the stages that copy them in and out take no time. */
static void append_model_statistics(struct text *json, const struct model_entry *entry)
{
    const struct model_stats *stats = &entry->stats;
    uint64_t successes = stats->outcomes[STATUS_OK];

    text_append_string(json, "{\"name\":");
    text_append_json(json, entry->name);
    text_printf(json,
                ",\"version\":\"%" PRId64 "\",\"last_inference\":%" PRId64 ",\"inference_count\":%" PRIu64
                ",\"execution_count\":%lld,\"inference_stats\":{",
                entry->version, stats->last_request_unix_ms, stats->rows, llround(stats->batches));
    append_duration(json, "success", successes, stats->latency_ns.sum, ",");
    append_duration(json, "fail", model_stats_requests(stats) - successes, stats->failed_ns, ",");
    append_duration(json, "queue", successes, stats->queue_ns.sum, ",");
    append_duration(json, "compute_input", successes, 0, ",");
    append_duration(json, "compute_infer", successes, stats->compute_ns.sum, ",");
    append_duration(json, "compute_output", successes, 0, ",");
    append_duration(json, "cache_hit", 0, 0, ",");
    append_duration(json, "cache_miss", 0, 0,
                    "},\"response_stats\":{},\"batch_stats\":[],\"memory_usage\":[");
    if (entry->served)
        text_printf(json, "{\"type\":\"CPU\",\"id\":0,\"byte_size\":%zu}",
                    model_weight_bytes(entry->served->model));
    text_append_string(json, "]}");
}

static status *write_statistics(const struct exchange *exchange, struct text *json)
{
    struct model_entry *named = NULL;
    size_t count = 0;

    if (*exchange->model)
        TRY(lookup_entry(exchange, &named));
    text_append_string(json, "{\"model_stats\":[");
    for (const struct model_entry *entry = NULL;
         (entry = registry_next(exchange->server->registry, exchange->peer, entry));) {
        bool is_named = !named || (exchange->version == MODEL_VERSION_LATEST &&
                                   entry->owner == named->owner && strcmp(entry->name, named->name) == 0);

        if (entry != named && !(is_named && model_entry_is_available(entry)))
            continue;
        text_append_string(json, count++ ? "," : "");
        append_model_statistics(json, entry);
    }
    text_append_string(json, "]}");
    return NULL;
}

void serve_statistics(struct exchange *exchange)
{
    exchange_finish_take(exchange, write_statistics(exchange, &exchange->reply.body));
}

static void print_metrics(struct chore *chore)
{
    struct scrape *scrape = CONTAINER_OF(chore, struct scrape, chore);

    metrics_print(&scrape->metrics, &scrape->exchange->reply.body);
}

static void end_scrape(struct scrape *scrape, status *failure)
{
    struct exchange *exchange = scrape->exchange;

    metrics_fini(&scrape->metrics);
    free(scrape);
    exchange->reply.content_type = METRICS_CONTENT_TYPE;
    exchange_finish_take(exchange, failure ?: exchange_charge(exchange, exchange->reply.body.length));
}

static void metrics_printed(struct chore *chore)
{
    end_scrape(CONTAINER_OF(chore, struct scrape, chore), NULL);
}

void serve_metrics(struct exchange *exchange)
{
    struct scrape *scrape = malloc(sizeof *scrape);

    if (!scrape) {
        exchange_finish_take(exchange, status_no_memory());
        return;
    }
    *scrape = (struct scrape){
        exchange, .chore = { .work = print_metrics, .done = metrics_printed, .owner = exchange->peer->user }
    };

    status *failure = metrics_take(&scrape->metrics, exchange->server);

    if (failure)
        end_scrape(scrape, failure);
    else
        offload_submit(exchange->server->offload, OFFLOAD_QUICK, &scrape->chore);
}
