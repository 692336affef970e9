#include "daemon/api/http/work.h"

#include "proto/http/inflate.h"

void exchange_run_work(const struct exchange *exchange, struct work_item *work, size_t amount)
{
    request_run_work(exchange->api, exchange->peer, work, amount);
}

size_t exchange_decoding_work(const struct exchange *exchange)
{
    const struct http_head *head = exchange->head;
    size_t bytes = exchange->body.length;

    return request_decoding_work(bytes, head->is_compressed,
                                 head->has_json_bytes ? bytes - MIN(head->json_bytes, bytes) : 0);
}

status *exchange_inflate(struct exchange *exchange, size_t max_body_bytes)
{
    if (!exchange->head->is_compressed)
        return NULL;

    SCOPED_FINI(payload_fini) struct payload compressed = exchange->body;

    exchange->body = payload_aligned_at(exchange->head->json_bytes);
    TRY(inflate_payload(&compressed, max_body_bytes, &exchange->body));
    /* The content takes over the charge of the compressed body. */
    return exchange_charge(exchange, exchange->body.length - MIN(compressed.length, exchange->body.length));
}

status *exchange_refuse_body(const struct exchange *exchange, const char *model, status *failure)
{
    return request_refuse(exchange->api, exchange->peer, model, exchange->version, failure);
}
