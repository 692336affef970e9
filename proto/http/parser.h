/* HTTP/1.1 messages, one at a time, through llhttp. It keeps only the headers that mean something here. */
#pragma once

#include "base/text.h"

#include <llhttp.h>

enum {
    HTTP_MAX_HEAD_BYTES = 32768 /* The first line and the headers. */
};

struct http_head {
    llhttp_method_t method;
    struct text target;
    int status; /* Of a response. */
    bool is_version_1_0;
    bool keeps_alive;
    bool expects_continue;
    bool is_chunked;
    bool is_compressed;
    size_t content_bytes; /* 0 when it is chunked. */
    bool has_json_bytes;
    size_t json_bytes; /* Inference-Header-Content-Length. */
    struct text authorization;
    struct text request_id; /* X-Request-Id. */
    struct text traceparent;
};

struct http_parser {
    /* The owner's. A failure of either ends the parse. */
    status *(*on_head)(struct http_parser *parser);
    status *(*on_body)(struct http_parser *parser, const char *data, size_t bytes);

    /* Read-only. */
    struct http_head head;
    bool has_begun;
    bool has_head;
    bool has_ended;
    int refusal_status; /* After a failure, the HTTP status that fits it better than its code does, or 0. */

    /* Private. */
    llhttp_t llhttp;
    size_t head_bytes;
    struct text name;
    struct text value;
    status *failure;
};

/* Readies zeroed or used storage for the next message. The callbacks stay. */
void http_parser_start(struct http_parser *parser, llhttp_type_t type);
void http_parser_fini(struct http_parser *parser);

/* Consumes all of the bytes, or those up to the end of the message. Not to be called again after a failure or
 * that end. */
status *http_parser_feed(struct http_parser *parser, const char *data, size_t bytes, size_t *out_consumed);
