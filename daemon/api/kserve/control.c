/* The model repository extension: index, load and unload. */
#include "daemon/api/triton/control.h"
#include "base/json_reader.h"
#include "daemon/api/kserve/routes.h"
#include "daemon/api/triton/describe.h"
#include "proto/http/inflate.h"
#include "proto/triton/config.h"

#include <string.h>

struct options {
    bool only_ready;
    bool overrides_files;
};

static status *read_options(struct json_reader *reader, bool is_nested, struct options *options)
{
    for (struct json_object object = { 0 };;) {
        TRY(json_next_member(reader, &object));
        if (object.ended)
            return NULL;
        options->overrides_files |= triton_parameter_overrides_files(object.key);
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
        TRY(inflate_payload(body, REQUEST_MAX_PLAIN_BYTES, &inflated));
        body = &inflated;
    }

    struct json_reader reader = json_reader_over(payload_data(body), body->length, &arena);

    if (json_peek(&reader))
        TRY(read_options(&reader, false, options));
    return json_expect_end(&reader);
}

void serve_index(struct exchange *exchange)
{
    struct options options = { 0 };
    status *failure = read_body(exchange, &options);

    if (failure)
        exchange_finish_take(exchange, failure);
    else
        exchange_finish_json_take(
            exchange, triton_repository_index(exchange->api->registry, exchange->peer, options.only_ready));
}

static void changed(void *exchange, status *failure)
{
    exchange_finish_take(exchange, failure);
}

static void abandon_change(struct exchange *exchange)
{
    triton_change_abandon(exchange->context);
}

static status *start_change(struct exchange *exchange, bool loads)
{
    struct options options = { 0 };
    struct triton_change *change;

    TRY(read_body(exchange, &options));

    const struct triton_control control = { .loads = loads,
                                            .model = exchange->model,
                                            .version = exchange->version,
                                            .overrides_files = options.overrides_files,
                                            .done = changed,
                                            .context = exchange };

    TRY(triton_change_start(exchange->api, exchange->peer, &control, &change));
    exchange->context = change;
    exchange->cancel = abandon_change;
    return NULL;
}

static void run_change(struct exchange *exchange, bool loads)
{
    status *failure = start_change(exchange, loads);

    if (failure)
        exchange_finish_take(exchange, failure);
}

void serve_load(struct exchange *exchange)
{
    run_change(exchange, true);
}

void serve_unload(struct exchange *exchange)
{
    run_change(exchange, false);
}
