#include "proto/http/parser.h"

#include "base/arithmetic.h"
#include "base/parse.h"

#include <string.h>
#include <strings.h>

enum {
    TLS_HANDSHAKE = 0x16
};

static struct http_parser *owner_of(llhttp_t *llhttp)
{
    return CONTAINER_OF(llhttp, struct http_parser, llhttp);
}

static int note(struct http_parser *parser, status *failure)
{
    parser->failure = failure;
    return failure ? -1 : 0;
}

static status *refuse(struct http_parser *parser, int http_status, status *failure)
{
    parser->refusal_status = http_status;
    return failure;
}

static status *read_encoding(struct http_parser *parser, const char *value)
{
    if (!*value || strcasecmp(value, "identity") == 0)
        return NULL;
    if (strcasecmp(value, "gzip") != 0 && strcasecmp(value, "x-gzip") != 0 &&
        strcasecmp(value, "deflate") != 0)
        return refuse(
            parser, HTTP_STATUS_UNSUPPORTED_MEDIA_TYPE,
            UNSUPPORTED("Content-Encoding \"%.64s\" is not supported; gzip and deflate are", value));
    parser->head.is_compressed = true;
    return NULL;
}

static status *read_json_bytes(struct http_head *head, const char *value)
{
    int64_t bytes;

    TRY_CONTEXT(parse_integer(value, 0, INT64_MAX, &bytes), "Inference-Header-Content-Length");
    REQUIRE(!head->has_json_bytes || head->json_bytes == (size_t)bytes,
            "Inference-Header-Content-Length is given twice");
    head->has_json_bytes = true;
    head->json_bytes = (size_t)bytes;
    return NULL;
}

static status *keep_last(struct text *kept, const char *value)
{
    text_truncate(kept, 0);
    text_append_string(kept, value);
    return text_status(kept);
}

static status *read_header(struct http_parser *parser, const char *name, const char *value)
{
    if (strcasecmp(name, "inference-header-content-length") == 0)
        return read_json_bytes(&parser->head, value);
    if (strcasecmp(name, "content-encoding") == 0)
        return read_encoding(parser, value);
    if (strcasecmp(name, "transfer-encoding") == 0 && strcasecmp(value, "chunked") != 0)
        return refuse(parser, HTTP_STATUS_NOT_IMPLEMENTED,
                      UNSUPPORTED("Transfer-Encoding \"%.64s\" is not supported; chunked is", value));
    if (strcasecmp(name, "expect") == 0) {
        parser->head.expects_continue = true;
        if (strcasecmp(value, "100-continue") != 0)
            return refuse(parser, HTTP_STATUS_EXPECTATION_FAILED,
                          UNSUPPORTED("Expect \"%.64s\" is not supported", value));
    }
    if (strcasecmp(name, "authorization") == 0)
        return keep_last(&parser->head.authorization, value);
    if (strcasecmp(name, "x-request-id") == 0)
        return keep_last(&parser->head.request_id, value);
    return strcasecmp(name, "traceparent") == 0 ? keep_last(&parser->head.traceparent, value) : NULL;
}

static int on_message_begin(llhttp_t *llhttp)
{
    owner_of(llhttp)->has_begun = true;
    return 0;
}

/* Trailers come this way too, and are dropped. */
static int collect(struct http_parser *parser, struct text *text, const char *data, size_t bytes)
{
    if (!parser->has_head)
        text_append(text, data, bytes);
    return note(parser, text_status(text));
}

static int on_url(llhttp_t *llhttp, const char *data, size_t bytes)
{
    return collect(owner_of(llhttp), &owner_of(llhttp)->head.target, data, bytes);
}

static int on_header_field(llhttp_t *llhttp, const char *data, size_t bytes)
{
    return collect(owner_of(llhttp), &owner_of(llhttp)->name, data, bytes);
}

static int on_header_value(llhttp_t *llhttp, const char *data, size_t bytes)
{
    return collect(owner_of(llhttp), &owner_of(llhttp)->value, data, bytes);
}

static int on_header_value_complete(llhttp_t *llhttp)
{
    struct http_parser *parser = owner_of(llhttp);
    struct text *value = &parser->value;

    while (value->length && strchr(" \t", value->data[value->length - 1]))
        text_truncate(value, value->length - 1);

    status *failure = read_header(parser, text_string(&parser->name), text_string(value));

    text_truncate(&parser->name, 0);
    text_truncate(value, 0);
    return note(parser, failure);
}

static int on_headers_complete(llhttp_t *llhttp)
{
    struct http_parser *parser = owner_of(llhttp);
    struct http_head *head = &parser->head;

    head->method = llhttp->method;
    head->status = llhttp->status_code;
    head->is_version_1_0 = llhttp->http_major == 0 || llhttp->http_minor == 0;
    head->expects_continue &= !head->is_version_1_0;
    head->keeps_alive = llhttp_should_keep_alive(llhttp) && llhttp->method != HTTP_CONNECT;
    head->is_chunked = llhttp->flags & F_CHUNKED;
    head->content_bytes = head->is_chunked ? 0 : llhttp->content_length;
    parser->has_head = true;
    return note(parser, parser->on_head(parser));
}

static int on_body(llhttp_t *llhttp, const char *data, size_t bytes)
{
    struct http_parser *parser = owner_of(llhttp);

    return bytes ? note(parser, parser->on_body(parser, data, bytes)) : 0;
}

static int on_message_complete(llhttp_t *llhttp)
{
    owner_of(llhttp)->has_ended = true;
    return HPE_PAUSED;
}

void http_parser_start(struct http_parser *parser, llhttp_type_t type)
{
    static const llhttp_settings_t settings = {
        .on_message_begin = on_message_begin,
        .on_url = on_url,
        .on_header_field = on_header_field,
        .on_header_value = on_header_value,
        .on_header_value_complete = on_header_value_complete,
        .on_headers_complete = on_headers_complete,
        .on_body = on_body,
        .on_message_complete = on_message_complete,
    };

    http_parser_fini(parser);
    *parser = (struct http_parser){ .on_head = parser->on_head, .on_body = parser->on_body };
    llhttp_init(&parser->llhttp, type, &settings);
}

void http_parser_fini(struct http_parser *parser)
{
    text_fini(&parser->head.target);
    text_fini(&parser->head.authorization);
    text_fini(&parser->head.request_id);
    text_fini(&parser->head.traceparent);
    text_fini(&parser->name);
    text_fini(&parser->value);
}

static status *execute(struct http_parser *parser, const char *data, size_t bytes, size_t *out_consumed)
{
    llhttp_errno_t error = llhttp_execute(&parser->llhttp, data, bytes);

    *out_consumed = error == HPE_PAUSED ? (size_t)(llhttp_get_error_pos(&parser->llhttp) - data) : bytes;
    if (parser->failure || error == HPE_OK || error == HPE_PAUSED)
        return TAKE(parser->failure);
    REQUIRE(parser->head_bytes > 0 || *data != TLS_HANDSHAKE,
            "TLS is not supported; use http://, or a proxy in front");
    return INVALID("malformed HTTP: %s", llhttp_get_error_reason(&parser->llhttp));
}

status *http_parser_feed(struct http_parser *parser, const char *data, size_t bytes, size_t *out_consumed)
{
    size_t taken = 0;

    if (!parser->has_head) {
        TRY(execute(parser, data, MIN(bytes, HTTP_MAX_HEAD_BYTES - parser->head_bytes), &taken));
        parser->head_bytes += taken;
        if (!parser->has_head && parser->head_bytes == HTTP_MAX_HEAD_BYTES)
            return refuse(parser, HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE,
                          TOO_LARGE("the first line and the headers are over the limit of %s",
                                    bytes_text(HTTP_MAX_HEAD_BYTES).text));
    }
    *out_consumed = 0;
    if (taken < bytes && !parser->has_ended)
        TRY(execute(parser, data + taken, bytes - taken, out_consumed));
    *out_consumed += taken;
    return NULL;
}
