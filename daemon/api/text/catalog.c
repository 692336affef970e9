/* The routes that describe models: OpenAI's list, and text-embeddings-inference's /info. */
#include "base/version.h"
#include "daemon/api/text/routes.h"
#include "daemon/call/text_lookup.h"

#include <stdio.h>

static void add_openai_model(cJSON *json, const struct model_entry *entry)
{
    json_add_string(json, "id", entry->name);
    json_add_string(json, "object", "model");
    json_add_int(json, "created", 0);
    json_add_string(json, "owned_by", "inferd");
}

void serve_openai_models(struct exchange *exchange)
{
    const struct registry *registry = exchange->api->registry;
    cJSON *json = cJSON_CreateObject();

    json_add_string(json, "object", "list");

    cJSON *data = json_add_array(json, "data");

    for (struct model_entry *entry = NULL; (entry = registry_next(registry, exchange->peer, entry));)
        if (text_offered_kinds(registry, exchange->peer, entry) & ~TEXT_KINDS_BROKEN)
            add_openai_model(json_add_object(data, NULL), entry);
    exchange_finish_json_take(exchange, json);
}

void serve_openai_model(struct exchange *exchange)
{
    struct model_entry *entry;
    status *failure =
        registry_find(exchange->api->registry, exchange->peer, exchange->model, exchange->version, &entry);

    if (failure) {
        exchange_finish_take(exchange, failure);
        return;
    }

    cJSON *json = cJSON_CreateObject();

    add_openai_model(json, entry);
    exchange_finish_json_take(exchange, json);
}

static void add_model_type(cJSON *json, const struct text_description *description)
{
    if (description->kind == TEXT_EMBEDDER) {
        enum pooling_mode mode = description->pooling.modes[0];

        json_add_string(json_add_object(json, "embedding"), "pooling",
                        mode == POOLING_LAST_TOKEN ? "last_token" : pooling_mode_name(mode));
        return;
    }

    cJSON *scorer = json_add_object(json, text_kind_name(description->kind));
    cJSON *labels = json_add_object(scorer, "id2label");
    cJSON *ids = json_add_object(scorer, "label2id");

    for (size_t i = 0; i < description->label_count; i++) {
        char id[24];

        snprintf(id, sizeof id, "%zu", i);
        json_add_string(labels, id, description->labels[i]);
        json_add_uint(ids, description->labels[i], i);
    }
}

static cJSON *describe_for_tei(const struct config *config, const struct served_model *served)
{
    enum precision precision = model_precision(served->model);
    cJSON *json = cJSON_CreateObject();

    json_add_string(json, "model_id", served->entry->name);
    json_add_string(json, "model_sha", NULL);
    json_add_string(json, "model_dtype",
                    precision == PRECISION_F32    ? "float32"
                    : precision == PRECISION_BF16 ? "bfloat16"
                                                  : precision_name(precision));
    json_add_string(json, "served_model_name", served->entry->name);
    add_model_type(json_add_object(json, "model_type"), served->text->description);
    json_add_uint(json, "max_concurrent_requests", config->max_queue_requests);
    json_add_uint(json, "max_input_length", served->text->max_tokens);
    json_add_uint(json, "max_batch_tokens", served->text->max_tokens * TEXT_MAX_INPUTS);
    json_add_string(json, "max_batch_requests", NULL);
    json_add_uint(json, "max_client_batch_size", TEXT_MAX_INPUTS);
    json_add_bool(json, "auto_truncate", true);
    json_add_string(json, "version", release_version);
    return json;
}

struct info_request {
    struct exchange *exchange;
    struct text_lookup lookup;
};

static void found_take(struct text_lookup *lookup, struct served_model *served, status *failure)
{
    struct info_request *request = CONTAINER_OF(lookup, struct info_request, lookup);
    struct exchange *exchange = request->exchange;

    free(request);
    if (failure)
        text_finish_take(exchange, failure, false);
    else if ((failure = text_model_check(served->text, TEXT_KINDS_ANY)))
        text_finish_take(exchange, status_context(failure, "model \"%s\"", served->entry->name), true);
    else
        exchange_finish_json_take(exchange, describe_for_tei(exchange->api->config, served));
}

static void cancel(struct exchange *exchange)
{
    call_cancel(&((struct info_request *)exchange->context)->lookup.call);
}

void serve_tei_info(struct exchange *exchange)
{
    struct info_request *request = malloc(sizeof *request);

    if (!request) {
        text_finish_take(exchange, status_no_memory(), false);
        return;
    }
    request->exchange = exchange;
    request->lookup = (struct text_lookup){
        .calls = exchange->api->calls,
        .registry = exchange->api->registry,
        .peer = exchange->peer,
        .name = *exchange->model ? exchange->model : NULL,
        .version = exchange->version,
        .kinds = TEXT_KINDS_ANY,
        .done = found_take,
    };
    exchange->context = request;
    exchange->cancel = cancel;
    text_lookup_start(&request->lookup);
}
