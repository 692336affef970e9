#include "daemon/api/kserve/routes.h"

#include "daemon/api/triton/control.h"

status *lookup_entry(const struct exchange *exchange, struct model_entry **out_entry)
{
    return registry_find(exchange->api->registry, exchange->peer, exchange->model, exchange->version,
                         out_entry);
}

static void serve_nothing_to_do(struct exchange *exchange)
{
    exchange_finish_take(exchange, NULL);
}

static void serve_no_regions(struct exchange *exchange)
{
    exchange_finish_json_take(exchange, cJSON_CreateArray());
}

static void refuse_shared_memory(struct exchange *exchange)
{
    exchange_finish_take(exchange, triton_refuse_shared_memory());
}

static void refuse_trace(struct exchange *exchange)
{
    exchange_finish_take(exchange, triton_refuse_trace());
}

static void refuse_logging(struct exchange *exchange)
{
    exchange_finish_take(exchange, triton_refuse_logging());
}

static void refuse_generate(struct exchange *exchange)
{
    exchange_finish_take(exchange, UNSUPPORTED("the generate extension is not supported; use /infer"));
}

/* The first match wins. Stock tools clear shared-memory regions whether or not they use any. */
static const struct route routes[] = {
    { HTTP_POST, "v2/models/@/infer", serve_infer, .takes_large_body = true },
    { HTTP_GET, "v2/health/live", serve_live, .is_health = true },
    { HTTP_GET, "v2/health/ready", serve_ready, .is_health = true },
    { HTTP_GET, "v2/models/@/ready", serve_model_ready, .is_health = true },
    { HTTP_GET, "metrics", serve_metrics },
    { HTTP_GET, "v2", serve_server_metadata },
    { HTTP_GET, "v2/models/stats", serve_statistics },
    { HTTP_GET, "v2/models/@/stats", serve_statistics },
    { HTTP_GET, "v2/models/@/config", serve_model_config },
    { HTTP_GET, "v2/models/@", serve_model_metadata },
    { HTTP_POST, "v2/repository/index", serve_index },
    { HTTP_POST, "v2/repository/models/@/load", serve_load },
    { HTTP_POST, "v2/repository/models/@/unload", serve_unload },
    { HTTP_GET, "v2/systemsharedmemory/status", serve_no_regions },
    { HTTP_GET, "v2/cudasharedmemory/status", serve_no_regions },
    { HTTP_POST, "v2/systemsharedmemory/unregister", serve_nothing_to_do },
    { HTTP_POST, "v2/cudasharedmemory/unregister", serve_nothing_to_do },
    { HTTP_POST, "v2/*/region/*/unregister", serve_nothing_to_do },
    { HTTP_POST, "v2/*/region/*/register", refuse_shared_memory },
    { HTTP_GET, "v2/*/region/*/status", refuse_shared_memory },
    { HTTP_GET, "v2/trace/setting", refuse_trace },
    { HTTP_POST, "v2/trace/setting", refuse_trace },
    { HTTP_GET, "v2/models/@/trace/setting", refuse_trace },
    { HTTP_POST, "v2/models/@/trace/setting", refuse_trace },
    { HTTP_GET, "v2/logging", refuse_logging },
    { HTTP_POST, "v2/logging", refuse_logging },
    { HTTP_POST, "v2/models/@/generate", refuse_generate },
    { HTTP_POST, "v2/models/@/generate_stream", refuse_generate },
};

static cJSON *describe_error(const status *failure, int http_status)
{
    cJSON *json = cJSON_CreateObject();

    json_add_string(json, "error", status_message(failure));
    json_add_string(json, "code", status_code_name(status_code(failure)));
    return json;
}

const struct route_table kserve_routes = { routes, ARRAY_COUNT(routes), describe_error };
