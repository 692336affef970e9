/* Triton's statistics extension, and /metrics. */
#include "daemon/api/kserve/routes.h"
#include "daemon/api/triton/control.h"
#include "daemon/api/triton/describe.h"
#include "daemon/metrics/metrics.h"

struct scrape {
    struct exchange *exchange;
    struct metrics metrics;
    struct work_item work;
};

void serve_statistics(struct exchange *exchange)
{
    cJSON *json;
    status *failure =
        triton_statistics(exchange->api->registry, exchange->peer, exchange->model, exchange->version, &json);

    if (failure)
        exchange_finish_take(exchange, failure);
    else
        exchange_finish_json_take(exchange, json);
}

static void print_metrics(struct work_item *work)
{
    struct scrape *scrape = CONTAINER_OF(work, struct scrape, work);

    metrics_print(&scrape->metrics, &scrape->exchange->reply.body);
}

static void end_scrape(struct scrape *scrape, status *failure)
{
    struct exchange *exchange = scrape->exchange;

    metrics_fini(&scrape->metrics);
    free(scrape);
    exchange->reply.content_type = METRICS_CONTENT_TYPE;
    exchange_finish_take(exchange, failure ?: exchange_charge_reply(exchange, exchange->reply.body.length));
}

static void metrics_printed(struct work_item *work)
{
    end_scrape(CONTAINER_OF(work, struct scrape, work), NULL);
}

void serve_metrics(struct exchange *exchange)
{
    struct scrape *scrape = malloc(sizeof *scrape);

    if (!scrape) {
        exchange_finish_take(exchange, status_no_memory());
        return;
    }
    *scrape = (struct scrape){
        exchange, .work = { .run = print_metrics, .done = metrics_printed, .owner = exchange->peer->user }
    };

    bool is_ready = status_consume(triton_check_ready(exchange->api));
    status *failure = metrics_take(&scrape->metrics, exchange->api->stats, is_ready);

    if (failure)
        end_scrape(scrape, failure);
    else
        offload_submit(exchange->api->offload, OFFLOAD_QUICK, &scrape->work);
}
