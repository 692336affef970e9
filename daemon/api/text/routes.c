#include "daemon/api/text/routes.h"

#include "daemon/api/triton/control.h"

/* ---- OpenAI ---- */

static void serve_openai_embeddings(struct exchange *exchange)
{
    serve_text(exchange, TEXT_ROUTE_OPENAI_EMBEDDINGS);
}

static const struct route openai[] = {
    { HTTP_POST, "v1/embeddings", serve_openai_embeddings, .takes_large_body = true },
    { HTTP_POST, "embeddings", serve_openai_embeddings, .takes_large_body = true },
    { HTTP_POST, "models/@/v1/embeddings", serve_openai_embeddings, .takes_large_body = true },
    { HTTP_GET, "v1/models", serve_openai_models },
    { HTTP_GET, "v1/models/@", serve_openai_model },
};

static cJSON *describe_openai_error(const status *failure, int http_status)
{
    cJSON *json = cJSON_CreateObject();
    cJSON *error = json_add_object(json, "error");

    json_add_string(error, "message", status_message(failure));
    json_add_string(error, "type", http_status < 500 ? "invalid_request_error" : "server_error");
    json_add_string(error, "param", NULL);
    json_add_string(error, "code",
                    http_status == HTTP_STATUS_NOT_FOUND      ? "model_not_found"
                    : http_status == HTTP_STATUS_UNAUTHORIZED ? "invalid_api_key"
                                                              : status_code_name(status_code(failure)));
    return json;
}

const struct route_table openai_routes = { openai, ARRAY_COUNT(openai), describe_openai_error };

/* ---- Cohere and Jina ---- */

static void serve_cohere_rerank(struct exchange *exchange)
{
    serve_text(exchange, TEXT_ROUTE_COHERE_RERANK);
}

static const struct route cohere[] = {
    { HTTP_POST, "v1/rerank", serve_cohere_rerank, .takes_large_body = true },
    { HTTP_POST, "v2/rerank", serve_cohere_rerank, .takes_large_body = true },
};

/* Cohere's clients read the first key, and Jina's the second. */
static cJSON *describe_cohere_error(const status *failure, int http_status)
{
    cJSON *json = cJSON_CreateObject();

    json_add_string(json, "message", status_message(failure));
    json_add_string(json, "detail", status_message(failure));
    return json;
}

const struct route_table cohere_routes = { cohere, ARRAY_COUNT(cohere), describe_cohere_error };

/* ---- text-embeddings-inference ---- */

static void serve_embed(struct exchange *exchange)
{
    serve_text(exchange, TEXT_ROUTE_EMBED);
}

static void serve_rerank(struct exchange *exchange)
{
    serve_text(exchange, TEXT_ROUTE_RERANK);
}

static void serve_predict(struct exchange *exchange)
{
    serve_text(exchange, TEXT_ROUTE_PREDICT);
}

static void serve_similarity(struct exchange *exchange)
{
    serve_text(exchange, TEXT_ROUTE_SIMILARITY);
}

static void serve_tokenize(struct exchange *exchange)
{
    serve_text(exchange, TEXT_ROUTE_TOKENIZE);
}

static void serve_by_model(struct exchange *exchange)
{
    serve_text(exchange, TEXT_ROUTE_BY_MODEL);
}

static void serve_health(struct exchange *exchange)
{
    status *failure = *exchange->model
                          ? triton_check_model_ready(exchange->api, exchange->peer, exchange->is_trusted,
                                                     exchange->model, exchange->version)
                          : triton_check_ready(exchange->api);

    exchange->reply.content_type = "text/plain";
    exchange_finish_take(exchange, failure);
}

static const struct route tei[] = {
    { HTTP_POST, "embed", serve_embed, .takes_large_body = true },
    { HTTP_POST, "rerank", serve_rerank, .takes_large_body = true },
    { HTTP_POST, "predict", serve_predict, .takes_large_body = true },
    { HTTP_POST, "similarity", serve_similarity, .takes_large_body = true },
    { HTTP_POST, "tokenize", serve_tokenize, .takes_large_body = true },
    { HTTP_POST, "", serve_by_model, .takes_large_body = true },
    { HTTP_GET, "info", serve_tei_info },
    { HTTP_GET, "health", serve_health, .is_health = true },
    { HTTP_POST, "models/@/embed", serve_embed, .takes_large_body = true },
    { HTTP_POST, "models/@/rerank", serve_rerank, .takes_large_body = true },
    { HTTP_POST, "models/@/predict", serve_predict, .takes_large_body = true },
    { HTTP_POST, "models/@/similarity", serve_similarity, .takes_large_body = true },
    { HTTP_POST, "models/@/tokenize", serve_tokenize, .takes_large_body = true },
    { HTTP_POST, "models/@", serve_by_model, .takes_large_body = true },
    { HTTP_GET, "models/@/info", serve_tei_info },
    { HTTP_GET, "models/@/health", serve_health, .is_health = true },
};

static const char *tei_error_type(int http_status)
{
    switch (http_status) {
    case HTTP_STATUS_TOO_MANY_REQUESTS:
        return "Overloaded";
    case HTTP_STATUS_SERVICE_UNAVAILABLE:
        return "Unhealthy";
    case HTTP_STATUS_FAILED_DEPENDENCY:
        return "Backend";
    default:
        return http_status < 500 ? "Validation" : "Backend";
    }
}

static cJSON *describe_tei_error(const status *failure, int http_status)
{
    cJSON *json = cJSON_CreateObject();

    json_add_string(json, "error", status_message(failure));
    json_add_string(json, "error_type", tei_error_type(http_status));
    return json;
}

const struct route_table tei_routes = { tei, ARRAY_COUNT(tei), describe_tei_error };

/* 0 where it is the one that the code has on every other route. */
static int tei_status(enum status_code code, bool is_wrong_model)
{
    if (is_wrong_model)
        return HTTP_STATUS_FAILED_DEPENDENCY;
    if (code == STATUS_OVERLOADED)
        return HTTP_STATUS_TOO_MANY_REQUESTS;
    return code == STATUS_INVALID_ARGUMENT ? HTTP_STATUS_UNPROCESSABLE_ENTITY : 0;
}

void text_finish_take(struct exchange *exchange, status *failure, bool is_wrong_model)
{
    if (failure && exchange->table == &tei_routes)
        exchange->reply.status = tei_status(status_code(failure), is_wrong_model);
    exchange_finish_take(exchange, failure);
}
