#include "daemon/api/http/receive.h"

#include "daemon/api/http/routes.h"

#include <string.h>

/* A declared length is only a claim, so memory follows the bytes that arrive. These steps keep the copies few
 * and short. */
#define SIZED_FIRST_BYTES MIB
#define SIZED_GROWTH 16
#define CHUNKED_FIRST_BYTES (16 * KIB)
#define CHUNKED_GROWTH 2

static status *check_size(const struct exchange *exchange, size_t bytes)
{
    TRY(request_check_bytes(exchange->api, exchange->peer, "body", bytes));
    if (bytes > REQUEST_MAX_PLAIN_BYTES && !exchange->route->takes_large_body)
        return TOO_LARGE("the body is over this route's limit of %s",
                         bytes_text(REQUEST_MAX_PLAIN_BYTES).text);
    return NULL;
}

status *receive_head(struct exchange *exchange)
{
    const struct http_head *head = exchange->head;

    TRY(route_request(exchange));
    exchange->body = payload_aligned_at(head->json_bytes);
    return check_size(exchange, head->content_bytes);
}

static size_t most_bytes(const struct exchange *exchange)
{
    return exchange->head->is_chunked ? exchange_max_body_bytes(exchange) : exchange->head->content_bytes;
}

static status *grow(struct exchange *exchange, size_t needed_bytes)
{
    const struct http_head *head = exchange->head;
    /* What comes with the head cannot wait for memory, so it asks for little, and as a reply does. */
    size_t wanted_bytes = head->is_chunked || !exchange->body.buffer
                              ? MAX(needed_bytes * CHUNKED_GROWTH, CHUNKED_FIRST_BYTES)
                              : MAX(needed_bytes * SIZED_GROWTH, SIZED_FIRST_BYTES);
    size_t bytes = MIN(wanted_bytes, most_bytes(exchange));

    TRY(check_size(exchange, needed_bytes));

    /* A refusal has to be true of the whole body, and of the copy that it grows from. */
    struct claim claim = { .fixed_bytes = exchange->body.length, .expected_bytes = head->content_bytes };
    claim_enter(&claim);
    status *failure = (exchange->body.buffer ? exchange_charge : exchange_charge_reply)(
        exchange, bytes - MIN(exchange->charged_bytes, bytes));
    if (!failure)
        failure = payload_reserve(&exchange->body, bytes);
    claim_enter(NULL);
    return failure;
}

/* A pooled buffer may be larger than what was asked for and charged. */
static size_t room(const struct exchange *exchange)
{
    return MIN(payload_room(&exchange->body), exchange->charged_bytes - exchange->body.length);
}

status *receive_make_room(struct exchange *exchange, size_t bytes)
{
    size_t length = exchange->body.length;

    /* A body of known length is read straight into whatever room it has. */
    bytes =
        MIN(exchange->head->is_chunked ? bytes : 1, most_bytes(exchange) - MIN(length, most_bytes(exchange)));
    return bytes > room(exchange) ? grow(exchange, length + bytes) : NULL;
}

status *receive_body(struct exchange *exchange, const char *data, size_t bytes)
{
    struct payload *body = &exchange->body;

    if (bytes > room(exchange))
        TRY(grow(exchange, body->length + bytes));
    if (data != payload_end(body))
        memcpy(payload_end(body), data, bytes);
    body->length += bytes;
    return NULL;
}

size_t receive_place(const struct exchange *exchange, char **out_place)
{
    if (exchange->head->is_chunked || room(exchange) == 0)
        return 0;
    *out_place = payload_end(&exchange->body);
    return room(exchange);
}
