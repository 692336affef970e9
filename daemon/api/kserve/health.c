#include "daemon/api/kserve/routes.h"
#include "daemon/api/triton/control.h"

/* `model` is optional. */
static void affirm_take(struct exchange *exchange, const char *model, const char *key, status *failure)
{
    if (failure) {
        exchange_finish_take(exchange, failure);
        return;
    }

    cJSON *json = cJSON_CreateObject();

    if (model)
        json_add_string(json, "name", model);
    json_add_bool(json, key, true);
    exchange_finish_json_take(exchange, json);
}

void serve_live(struct exchange *exchange)
{
    affirm_take(exchange, NULL, "live", NULL);
}

void serve_ready(struct exchange *exchange)
{
    affirm_take(exchange, NULL, "ready", triton_check_ready(exchange->api));
}

void serve_model_ready(struct exchange *exchange)
{
    affirm_take(exchange, exchange->model, "ready",
                triton_check_model_ready(exchange->api, exchange->peer, exchange->is_trusted, exchange->model,
                                         exchange->version));
}
