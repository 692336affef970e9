#include "daemon/api/http/exchange.h"

#include "daemon/api/http/routes.h"
#include "daemon/api/http/service.h"
#include "mem/unmap.h"

static void drop_content(struct reply *reply)
{
    unmap(MAPPING_HEAP, TAKE(reply->body.data), reply->body.length);
    text_fini(&reply->body);
    for (size_t i = 0; i < reply->tail_count; i++)
        view_fini(&reply->tail[i]);
    free(TAKE(reply->tail));
    reply->tail_count = 0;
    reply->content_type = NULL;
}

size_t reply_tail_bytes(const struct reply *reply)
{
    size_t bytes = 0;

    for (size_t i = 0; i < reply->tail_count; i++)
        bytes += view_bytes(&reply->tail[i]);
    return bytes;
}

static void write_error(struct reply *reply, const struct route_table *table, const status *failure)
{
    enum status_code code = status_code(failure);

    drop_content(reply);
    reply->status = reply->status ?: status_code_http(code);
    if (code == STATUS_OVERLOADED)
        reply->headers = "Retry-After: 1\r\n";
    json_print_take(table->describe_error(failure, reply->status), &reply->body);
    if (reply->body.failed)
        text_fini(&reply->body);
}

void exchange_finish_take(struct exchange *exchange, status *failure)
{
    struct reply *reply = &exchange->reply;

    failure = failure ?: text_status(&reply->body);

    enum status_code outcome = status_code(failure);

    if (failure) {
        log_debug("HTTP request for %.200s failed: %s", text_string(&exchange->head->target),
                  status_message(failure));
        write_error(reply, exchange->table ?: exchange->service->tables[0], failure);
        status_free(failure);
    }
    reply->status = reply->status ?: HTTP_STATUS_OK;
    exchange->record.http_status = reply->status;
    request_log_add(&exchange->api->calls->log, &exchange->record, outcome);
    exchange->cancel = NULL;
    payload_fini(&exchange->body);
    exchange->send(exchange);
}

void exchange_finish_json_take(struct exchange *exchange, cJSON *body)
{
    json_print_take(body, &exchange->reply.body);
    exchange_finish_take(exchange, NULL);
}

size_t exchange_max_body_bytes(const struct exchange *exchange)
{
    return request_max_bytes(exchange->api, exchange->peer);
}

status *exchange_charge(struct exchange *exchange, size_t bytes)
{
    TRY(process_charge(exchange->peer->process, QUOTA_MESSAGE_BYTES, bytes));
    exchange->charged_bytes += bytes;
    return NULL;
}

status *exchange_charge_reply(struct exchange *exchange, size_t bytes)
{
    TRY(process_charge_reply(exchange->peer->process, bytes));
    exchange->charged_bytes += bytes;
    return NULL;
}

status *exchange_reserve(struct exchange *exchange, size_t bytes)
{
    TRY(budget_charge(MEMORY_MESSAGES, bytes));
    exchange->reserved_bytes += bytes;
    return NULL;
}

void exchange_fini(struct exchange *exchange)
{
    budget_release(MEMORY_MESSAGES, exchange->reserved_bytes);
    process_release(exchange->peer->process, QUOTA_MESSAGE_BYTES, exchange->charged_bytes);
    payload_fini(&exchange->body);
    drop_content(&exchange->reply);
    *exchange = (struct exchange){ .api = exchange->api,
                                   .peer = exchange->peer,
                                   .head = exchange->head,
                                   .service = exchange->service,
                                   .send = exchange->send };
}
