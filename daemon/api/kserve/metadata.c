/* What the server and a model say of themselves. */
#include "daemon/api/kserve/routes.h"
#include "daemon/api/triton/describe.h"

typedef cJSON *model_describer(const struct served_model *served);

struct description {
    struct call call;
    struct exchange *exchange;
    model_describer *describe;
};

void serve_server_metadata(struct exchange *exchange)
{
    exchange_finish_json_take(exchange, triton_server_metadata());
}

static void found(struct call *call, status *failure)
{
    SCOPED(free) struct description *description = CONTAINER_OF(call, struct description, call);

    if (failure)
        exchange_finish_take(description->exchange, failure);
    else
        exchange_finish_json_take(description->exchange, description->describe(call->served));
    call_fini(call);
}

static void cancel(struct exchange *exchange)
{
    call_cancel(exchange->context);
}

static void serve_description(struct exchange *exchange, model_describer *describe)
{
    static const struct call_ops ops = { .done = found };
    struct description *description = malloc(sizeof *description);

    if (!description) {
        exchange_finish_take(exchange, status_no_memory());
        return;
    }
    description->exchange = exchange;
    description->describe = describe;
    exchange->context = &description->call;
    exchange->cancel = cancel;
    call_init(&description->call, exchange->api->calls, exchange->peer, &ops);
    call_start(&description->call, exchange->api->registry, exchange->model, exchange->version);
}

void serve_model_metadata(struct exchange *exchange)
{
    serve_description(exchange, triton_model_metadata);
}

void serve_model_config(struct exchange *exchange)
{
    serve_description(exchange, triton_model_config);
}
