/* The Open Inference Protocol, so this transport can also load other servers that speak it. */
#include "base/clock.h"
#include "base/text_file.h"
#include "client/inferctl/bench/endpoint.h"
#include "client/inferctl/bench/transport.h"
#include "client/inferctl/files.h"
#include "client/inferctl/output.h"
#include "proto/http/parser.h"
#include "proto/kserve/json_tensor.h"
#include "proto/kserve/reply.h"
#include "proto/triton/datatypes.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define MAX_KEPT_BODY_BYTES (16 * MIB)
#define KEY_MAX_BYTES (4 * KIB)

struct http_transport {
    struct transport base;
    struct endpoint endpoint;
    struct text headers;
    bool is_binary;
};

struct http_link {
    struct link base;
    const struct http_transport *transport;
    struct http_parser parser;
    struct text outgoing;
    bool keeps_body; /* An error's is always kept. */
    struct text body;
};

static status *on_head(struct http_parser *parser)
{
    return NULL;
}

static status *on_body(struct http_parser *parser, const char *data, size_t bytes)
{
    struct http_link *link = CONTAINER_OF(parser, struct http_link, parser);

    if ((link->keeps_body || parser->head.status != HTTP_STATUS_OK) &&
        link->body.length < MAX_KEPT_BODY_BYTES)
        text_append(&link->body, data, bytes);
    return NULL;
}

static status *open_link(struct transport *base, struct link **out_link)
{
    const struct http_transport *transport = CONTAINER_OF(base, struct http_transport, base);
    SCOPED(close) int fd = -1;
    struct http_link *link;

    TRY(endpoint_connect(&transport->endpoint, &fd));
    TRY_ALLOC(link = malloc(sizeof *link));
    *link = (struct http_link){ { TAKE_FD(fd) }, transport, { on_head, on_body } };
    *out_link = &link->base;
    return NULL;
}

static void close_link(struct link *base)
{
    struct http_link *link = CONTAINER_OF(base, struct http_link, base);

    close(base->fd);
    http_parser_fini(&link->parser);
    text_fini(&link->outgoing);
    text_fini(&link->body);
    free(link);
}

DEFINE_SCOPED(struct link *, close_link)

static status *connection_lost(struct link *link)
{
    link->is_spent = true;
    return status_new(STATUS_UNAVAILABLE, "the connection was lost");
}

/* Leaves the headers open. */
static void begin_request(struct http_link *link, const char *method, const char *route, const char *model,
                          const char *action)
{
    struct text *out = &link->outgoing;

    http_parser_start(&link->parser, HTTP_RESPONSE);
    text_truncate(&link->body, 0);
    text_truncate(out, 0);
    text_printf(out, "%s %s%s", method, text_string(&link->transport->endpoint.prefix), route);
    for (const char *cursor = model; *cursor; cursor++) {
        if (isalnum((uint8_t)*cursor) || strchr("-._~", *cursor))
            text_append(out, cursor, 1);
        else
            text_printf(out, "%%%02X", (uint8_t)*cursor);
    }
    text_printf(out, "%s HTTP/1.1\r\n%s", action, link->transport->headers.data);
}

static status *send_all(struct http_link *link, const char *rest, size_t rest_bytes)
{
    struct iovec pieces[] = { { link->outgoing.data, link->outgoing.length }, { (char *)rest, rest_bytes } };

    TRY(text_status(&link->outgoing));
    while (pieces[0].iov_len + pieces[1].iov_len > 0) {
        ssize_t sent =
            sendmsg(link->base.fd, &(struct msghdr){ .msg_iov = pieces, .msg_iovlen = 2 }, MSG_NOSIGNAL);

        if (sent < 0)
            return connection_lost(&link->base);
        for (size_t i = 0, left = (size_t)sent; i < 2 && left > 0; i++) {
            size_t taken = MIN(left, pieces[i].iov_len);

            pieces[i] = (struct iovec){ (char *)pieces[i].iov_base + taken, pieces[i].iov_len - taken };
            left -= taken;
        }
    }
    return NULL;
}

static status *send_texts(struct http_link *link, const struct sample *sample)
{
    begin_request(link, "POST", sample->text.query ? "/v1/rerank" : "/v1/embeddings", "", "");
    text_printf(&link->outgoing, "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n",
                sample->encoded.length);
    return send_all(link, sample->encoded.data, sample->encoded.length);
}

static status *send_request(struct link *base, const struct sample *sample, int64_t timeout_ns)
{
    struct http_link *link = CONTAINER_OF(base, struct http_link, base);
    const struct http_transport *transport = link->transport;
    char opening[128];
    size_t opening_bytes = (size_t)snprintf(
        opening, sizeof opening,
        "{\"parameters\":{\"binary_data_output\":%s,\"priority\":%d,\"timeout\":%" PRId64 "},",
        transport->is_binary ? "true" : "false", transport->base.priority, divide_up(timeout_ns, NS_PER_US));

    if (sample->text.count)
        return send_texts(link, sample);
    begin_request(link, "POST", "/v2/models/", sample->model, "/infer");
    if (transport->is_binary)
        text_printf(&link->outgoing, "Inference-Header-Content-Length: %zu\r\n",
                    opening_bytes + sample->json_bytes);
    text_printf(&link->outgoing, "Content-Type: application/%s\r\nContent-Length: %zu\r\n\r\n%s",
                transport->is_binary ? "octet-stream" : "json", opening_bytes + sample->encoded.length,
                opening);
    return send_all(link, sample->encoded.data, sample->encoded.length);
}

/* inferd names the code. A proxy's or another server's follows from the HTTP status. */
static status *failure_of(const struct http_link *link)
{
    SCOPED(cJSON_Delete) cJSON *json = cJSON_Parse(text_string(&link->body));
    int http_status = link->parser.head.status;
    enum status_code found = http_status == HTTP_STATUS_BAD_GATEWAY ? STATUS_UNAVAILABLE : STATUS_INTERNAL;

    for (enum status_code code = STATUS_OK + 1; code < STATUS_CODE_COUNT; code++) {
        if (strcmp(json_string(json, "code"), status_code_name(code)) == 0)
            return status_new(code, "%s", json_string(json, "error"));
        if (status_code_http(code) == http_status && code != STATUS_UNSUPPORTED)
            found = code;
    }
    /* At most one of these is there: KServe's, OpenAI's or Cohere's. */
    return status_new(found, "HTTP %d %s%s%s", http_status, json_string(json, "error"),
                      json_string(json_member(json, "error"), "message"), json_string(json, "message"));
}

static status *receive(struct link *base, bool *out_is_answered)
{
    struct http_link *link = CONTAINER_OF(base, struct http_link, base);
    char data[64 * KIB];
    ssize_t received = recv(base->fd, data, sizeof data, MSG_DONTWAIT);
    size_t consumed;

    if (received < 0 && errno == EAGAIN)
        return NULL;
    if (received <= 0 || link->parser.has_ended)
        return connection_lost(base);
    base->is_spent = true;
    TRY(http_parser_feed(&link->parser, data, (size_t)received, &consumed));
    *out_is_answered = link->parser.has_ended;
    base->is_spent = *out_is_answered && (!link->parser.head.keeps_alive || consumed < (size_t)received);
    return *out_is_answered && link->parser.head.status != HTTP_STATUS_OK ? failure_of(link) : NULL;
}

static status *describe(struct transport *transport, const char *model, cJSON **out_info)
{
    SCOPED(close_link) struct link *base = NULL;
    SCOPED(cJSON_Delete) cJSON *info = NULL;

    TRY(open_link(transport, &base));

    struct http_link *link = CONTAINER_OF(base, struct http_link, base);

    link->keeps_body = true;
    begin_request(link, "GET", "/v2/models/", model, "");
    TRY(send_all(link, "\r\n", 2));
    TRY(transport_await(transport, base));
    REQUIRE(info = cJSON_Parse(text_string(&link->body)), "the model's metadata is not JSON");
    JSON_FOR_EACH(port, json_member(info, "inputs")) {
        enum dtype dtype;

        TRY_CONTEXT(kserve_type_from_name(json_string(port, "datatype"), &dtype), "input \"%s\"",
                    json_string(port, "name"));
        TRY_ALLOC(cJSON_AddStringToObject((cJSON *)port, "dtype", dtype_name(dtype)));
    }
    *out_info = TAKE(info);
    return NULL;
}

/* For OpenAI's route, or with a query for Jina's. */
static status *encode_texts(const struct inferd_text_request *request, bool is_binary, struct text *out)
{
    text_append_string(out, "{\"model\":");
    text_append_json(out, request->model);
    if (request->query) {
        text_append_string(out, ",\"query\":");
        text_append_json(out, request->query);
        text_append_string(out, ",\"documents\":[");
    } else {
        text_printf(out, ",\"encoding_format\":\"%s\",\"input\":[", is_binary ? "base64" : "float");
    }
    for (size_t i = 0; i < request->count; i++) {
        text_append_string(out, i ? "," : "");
        text_append_json(out, request->texts[i]);
    }
    text_append_string(out, "]}");
    return text_status(out);
}

/* Encodes all of the body that follows the parameters. */
static status *prepare(struct transport *transport, struct sample *sample)
{
    bool is_binary = CONTAINER_OF(transport, struct http_transport, base)->is_binary;
    const struct inferd_value *values = sample->inputs.values;
    SCOPED_FINI(text_fini) struct text tail = { 0 };
    struct text *out = &sample->encoded;

    if (sample->text.count)
        return encode_texts(&sample->text, is_binary, out);
    text_append_string(out, "\"inputs\":[");
    for (const struct inferd_value *value = values; value < values + sample->inputs.count; value++) {
        struct view view = { &(struct buffer){ .data = (void *)value->data }, 0, (enum dtype)value->dtype,
                             value_shape(value) };

        text_append_string(out, value == values ? "" : ",");
        kserve_open_tensor(out, value->name, kserve_type_name(view.dtype), &view.shape);
        if (is_binary) {
            text_printf(out, ",\"parameters\":{\"binary_data_size\":%zu}", view_bytes(&view));
            text_append(&tail, value->data, view_bytes(&view));
        } else {
            text_append_string(out, ",\"data\":");
            json_append_tensor(out, &view);
        }
        text_append_string(out, "}");
    }
    text_append_string(out, "]}");
    sample->json_bytes = out->length;
    text_append(out, tail.data, tail.length);
    TRY(text_status(&tail));
    return text_status(out);
}

static void free_transport(struct transport *base)
{
    struct http_transport *transport = CONTAINER_OF(base, struct http_transport, base);

    endpoint_fini(&transport->endpoint);
    text_fini(&transport->headers);
    free(transport);
}

static status *add_key(struct text *headers, const char *path)
{
    SCOPED_FINI(text_fini) struct text text = { 0 };

    TRY_CONTEXT(text_file_read(path, KEY_MAX_BYTES, &text), "key file \"%s\"", path);

    const char *key = text_string(&text) + strspn(text_string(&text), " \t\n");

    text_printf(headers, "Authorization: Bearer %.*s\r\n", (int)strcspn(key, " \t\n"), key);
    return NULL;
}

status *http_transport_new(const struct arguments *arguments, struct transport **out_transport)
{
    const char *encoding = argument_value(arguments, "encoding") ?: "binary";
    const char *key_file = argument_value(arguments, "key-file");
    struct http_transport *transport;

    if (strcmp(encoding, "binary") != 0 && strcmp(encoding, "json") != 0)
        return USAGE("--encoding takes binary or json, not \"%s\"", encoding);
    TRY_ALLOC(transport = malloc(sizeof *transport));
    *transport = (struct http_transport){
        { .describe = describe,
          .prepare = prepare,
          .open = open_link,
          .close = close_link,
          .send = send_request,
          .receive = receive,
          .free = free_transport },
        .is_binary = strcmp(encoding, "binary") == 0,
    };

    SCOPED(transport_free) struct transport *base = &transport->base;

    TRY(endpoint_init(&transport->endpoint, argument_value(arguments, "url")));
    text_printf(&transport->headers, "Host: %s\r\n", text_string(&transport->endpoint.authority));
    if (key_file)
        TRY(add_key(&transport->headers, key_file));
    TRY(text_status(&transport->headers));
    *out_transport = TAKE(base);
    return NULL;
}
