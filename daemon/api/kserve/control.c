/* The model repository extension: index, load and unload. */
#include "base/json_reader.h"
#include "daemon/api/http/routes.h"
#include "daemon/api/kserve/lookup.h"
#include "daemon/repository/repository.h"
#include "proto/http/inflate.h"

#include <inttypes.h>
#include <string.h>

struct options {
    bool only_ready;
    bool overrides_files;
};

struct errand {
    struct repository_wait wait;
    struct exchange *exchange; /* NULL once the client is gone; the load goes on. */
};

static status *read_options(struct json_reader *reader, bool is_nested, struct options *options)
{
    for (struct json_object object = { 0 };;) {
        TRY(json_next_member(reader, &object));
        if (object.ended)
            return NULL;
        options->overrides_files |= strcmp(object.key, "config") == 0 || strncmp(object.key, "file:", 5) == 0;
        if (strcmp(object.key, "ready") == 0)
            TRY(json_read_boolean(reader, &options->only_ready));
        else if (!is_nested && strcmp(object.key, "parameters") == 0 && json_peek(reader) == '{')
            TRY(read_options(reader, true, options));
        else
            TRY(json_skip_value(reader));
    }
}

static status *read_body(const struct exchange *exchange, struct options *options)
{
    SCOPED_FINI(payload_fini) struct payload inflated = { 0 };
    SCOPED_FINI(arena_fini) struct arena arena = { 0 };
    const struct payload *body = &exchange->body;

    if (exchange->head->is_compressed && body->length) {
        TRY(inflate_payload(body, ROUTE_MAX_PLAIN_BODY_BYTES, &inflated));
        body = &inflated;
    }

    struct json_reader reader = json_reader_over(payload_data(body), body->length, &arena);

    if (json_peek(&reader))
        TRY(read_options(&reader, false, options));
    return json_expect_end(&reader);
}

static void append_index_entry(struct text *json, const struct model_entry *entry)
{
    enum model_state state = model_entry_state(entry);
    const char *reason = entry->failure ? status_message(entry->failure) : NULL;

    if (state == MODEL_UNLOADED)
        reason = entry->demand ? "loads on first use" : "unloaded";
    text_append_string(json, "{\"name\":");
    text_append_json(json, entry->name);
    text_printf(json, ",\"version\":\"%" PRId64 "\",\"state\":\"%s\"", entry->version,
                model_entry_is_available(entry) ? "READY"
                : state == MODEL_LOADING        ? "LOADING"
                                                : "UNAVAILABLE");
    if (reason) {
        text_append_string(json, ",\"reason\":");
        text_append_json(json, reason);
    }
    text_append_string(json, "}");
}

void serve_index(struct exchange *exchange)
{
    struct text *json = &exchange->reply.body;
    struct options options = { 0 };
    status *failure = read_body(exchange, &options);
    size_t count = 0;

    text_append_string(json, "[");
    for (const struct model_entry *entry = NULL;
         (entry = registry_next(exchange->server->registry, exchange->peer, entry));) {
        if (options.only_ready && !model_entry_is_available(entry))
            continue;
        text_append_string(json, count++ ? "," : "");
        append_index_entry(json, entry);
    }
    text_append_string(json, "]");
    exchange_finish_take(exchange, failure);
}

static void errand_done(struct repository_wait *wait, status *failure)
{
    SCOPED(free) struct errand *errand = CONTAINER_OF(wait, struct errand, wait);

    if (errand->exchange)
        exchange_finish_take(errand->exchange, failure);
    else
        status_free(failure);
}

static void leave_errand(struct exchange *exchange)
{
    struct errand *errand = exchange->context;

    exchange_finish_take(TAKE(errand->exchange), status_new(STATUS_CANCELLED, "the client is gone"));
}

static status *start_errand(struct exchange *exchange, bool loads)
{
    struct options options = { 0 };
    struct errand *errand;

    TRY(peer_require_admin(exchange->peer, loads ? "load models" : "unload models"));
    REQUIRE(exchange->version == MODEL_VERSION_LATEST,
            "a model is loaded and unloaded whole; version_policy selects its versions");
    TRY(read_body(exchange, &options));
    if (options.overrides_files)
        return UNSUPPORTED("a config or files in the request are not supported; only what lies under "
                           "--models can be loaded");
    TRY_ALLOC(errand = calloc(1, sizeof *errand));
    errand->wait.done = errand_done;
    errand->exchange = exchange;
    exchange->context = errand;
    exchange->cancel = leave_errand;
    (loads ? repository_load : repository_unload)(exchange->server->repository, exchange->model,
                                                  &errand->wait);
    return NULL;
}

static void run_errand(struct exchange *exchange, bool loads)
{
    status *failure = start_errand(exchange, loads);

    if (failure)
        exchange_finish_take(exchange, failure);
}

void serve_load(struct exchange *exchange)
{
    run_errand(exchange, true);
}

void serve_unload(struct exchange *exchange)
{
    run_errand(exchange, false);
}
