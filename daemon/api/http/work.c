#include "daemon/api/http/work.h"

#include "proto/http/inflate.h"

#define QUICK_WORK (4 * MIB)
#define COPIED_BYTES_PER_WORK 256 /* Of binary tensors, which are copied only if they are misaligned. */
#define MOST_INFLATION 1032

void exchange_run_work(const struct exchange *exchange, struct work_item *work, size_t amount)
{
    work->owner = exchange->peer->user;
    if (amount <= EXCHANGE_LOOP_WORK) {
        work->run(work);
        work->done(work);
    } else {
        offload_submit(exchange->api->offload, amount <= QUICK_WORK ? OFFLOAD_QUICK : OFFLOAD_BULK, work);
    }
}

size_t exchange_decoding_work(const struct exchange *exchange)
{
    const struct http_head *head = exchange->head;
    size_t body_bytes = exchange->body.length;

    if (head->is_compressed)
        return body_bytes * MOST_INFLATION;
    return head->has_json_bytes ? MIN(head->json_bytes, body_bytes) + body_bytes / COPIED_BYTES_PER_WORK
                                : body_bytes;
}

status *exchange_inflate(struct exchange *exchange, size_t max_body_bytes)
{
    if (!exchange->head->is_compressed)
        return NULL;

    SCOPED_FINI(payload_fini) struct payload compressed = exchange->body;

    exchange->body = payload_aligned_at(exchange->head->json_bytes);
    TRY(inflate_payload(&compressed, max_body_bytes, &exchange->body));
    return exchange_charge(exchange, exchange->body.length);
}

status *exchange_refuse_body(const struct exchange *exchange, const char *model, status *failure)
{
    struct model_entry *entry;

    if (!model ||
        !status_consume(
            registry_find(exchange->api->registry, exchange->peer, model, exchange->version, &entry)) ||
        !entry->served)
        return failure;
    return calls_refuse(exchange->api->calls, entry, failure);
}
