#include "daemon/api/http/routes.h"
#include "daemon/api/kserve/lookup.h"
#include "daemon/repository/repository.h"

void serve_live(struct exchange *exchange)
{
    text_append_string(&exchange->reply.body, "{\"live\":true}");
    exchange_finish_take(exchange, NULL);
}

static status *check_staying(const struct server *server)
{
    return server->state == SERVER_RUNNING ? NULL : status_new(STATUS_UNAVAILABLE, "the daemon is draining");
}

void serve_ready(struct exchange *exchange)
{
    status *failure = check_staying(exchange->server);

    if (!failure && !repository_is_settled(exchange->server->repository))
        failure = status_new(STATUS_UNAVAILABLE, "the daemon is loading its models");
    text_append_string(&exchange->reply.body, "{\"ready\":true}");
    exchange_finish_take(exchange, failure);
}

static status *check_model(const struct exchange *exchange)
{
    struct model_entry *entry;

    TRY(check_staying(exchange->server));
    TRY(lookup_entry(exchange, &entry));
    return model_entry_check_ready(entry);
}

void serve_model_ready(struct exchange *exchange)
{
    status *failure = check_model(exchange);

    /* The reason can show paths and other models' names. */
    if (failure && !exchange->is_trusted) {
        status_free(failure);
        failure = status_new(STATUS_UNAVAILABLE, "the model is not ready");
    }
    text_append_string(&exchange->reply.body, "{\"name\":");
    text_append_json(&exchange->reply.body, exchange->model);
    text_append_string(&exchange->reply.body, ",\"ready\":true}");
    exchange_finish_take(exchange, failure);
}
