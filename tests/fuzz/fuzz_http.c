/* Reads a stream of HTTP requests, and inflates their bodies. The outcome must not depend on how the stream
 * is cut into reads. */
#include "proto/http/inflate.h"
#include "proto/http/parser.h"

#include <string.h>

#define MAX_INFLATED_BYTES (64 * KIB)

struct reading {
    struct http_parser parser;
    struct payload body;
    struct text transcript;
};

static status *on_head(struct http_parser *parser)
{
    const struct http_head *head = &parser->head;

    text_printf(&CONTAINER_OF(parser, struct reading, parser)->transcript, "%d %s %s %zu %zu %d\n",
                head->method, text_string(&head->target), text_string(&head->authorization),
                head->content_bytes, head->json_bytes, head->keeps_alive);
    return NULL;
}

static status *on_body(struct http_parser *parser, const char *data, size_t bytes)
{
    struct payload *body = &CONTAINER_OF(parser, struct reading, parser)->body;

    /* The daemon sizes a body's memory by this promise. */
    if (!parser->head.is_chunked && body->length + bytes > parser->head.content_bytes)
        abort();
    TRY(payload_reserve(body, body->length + bytes));
    memcpy(payload_end(body), data, bytes);
    body->length += bytes;
    return NULL;
}

static void end_request(struct reading *reading)
{
    SCOPED_FINI(payload_fini) struct payload inflated = { 0 };
    const struct payload *content = &reading->body;

    if (reading->parser.head.is_compressed &&
        status_consume(inflate_payload(content, MAX_INFLATED_BYTES, &inflated)))
        content = &inflated;
    text_append(&reading->transcript, payload_data(content), content->length);
    payload_fini(&reading->body);
    http_parser_start(&reading->parser, HTTP_REQUEST);
}

static struct text transcript_of(const char *data, size_t bytes, size_t read_bytes)
{
    struct reading reading = { { on_head, on_body } };
    size_t consumed;

    http_parser_start(&reading.parser, HTTP_REQUEST);
    for (size_t at = 0;
         at < bytes &&
         status_consume(http_parser_feed(&reading.parser, data + at, MIN(read_bytes, bytes - at), &consumed));
         at += consumed) {
        if (consumed == 0)
            abort();
        if (reading.parser.has_ended)
            end_request(&reading);
    }
    payload_fini(&reading.body);
    http_parser_fini(&reading.parser);
    return reading.transcript;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    SCOPED_FINI(text_fini) struct text whole = transcript_of((const char *)data, bytes, SIZE_MAX);
    SCOPED_FINI(text_fini) struct text cut = transcript_of((const char *)data, bytes, 1 + bytes % 7);

    if (whole.length != cut.length || memcmp(text_string(&whole), text_string(&cut), whole.length) != 0)
        abort();
    return 0;
}
