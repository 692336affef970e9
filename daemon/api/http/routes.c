#include "daemon/api/http/routes.h"

#include "base/parse.h"

#include <ctype.h>
#include <nettle/memops.h>
#include <nettle/sha2.h>
#include <string.h>
#include <strings.h>

struct span {
    const char *start;
    size_t length;
};

struct captures {
    struct span model;
    struct span version;
};

static void serve_nothing_to_do(struct exchange *exchange)
{
    exchange_finish_take(exchange, NULL);
}

static void serve_no_regions(struct exchange *exchange)
{
    text_append_string(&exchange->reply.body, "[]");
    exchange_finish_take(exchange, NULL);
}

static void refuse_shared_memory(struct exchange *exchange)
{
    exchange_finish_take(
        exchange,
        UNSUPPORTED(
            "the shared-memory extensions are not supported; the native client shares memory by itself"));
}

static void refuse_trace(struct exchange *exchange)
{
    exchange_finish_take(exchange,
                         UNSUPPORTED("the trace extension is not supported; see inferctl explain --profile"));
}

static void refuse_logging(struct exchange *exchange)
{
    exchange_finish_take(
        exchange, UNSUPPORTED("the logging extension is not supported; set log_level and send SIGHUP"));
}

static void refuse_generate(struct exchange *exchange)
{
    exchange_finish_take(exchange, UNSUPPORTED("the generate extension is not supported; use /infer"));
}

/* The first match wins. Stock tools clear shared-memory regions whether or not they use any. */
static const struct route routes[] = {
    { HTTP_POST, "v2/models/@/infer", serve_infer, .takes_tensors = true },
    { HTTP_GET, "v2/health/live", serve_live, .is_health = true },
    { HTTP_GET, "v2/health/ready", serve_ready, .is_health = true },
    { HTTP_GET, "v2/models/@/ready", serve_model_ready, .is_health = true },
    { HTTP_GET, "metrics", serve_metrics },
    { HTTP_GET, "v2", serve_server_metadata },
    { HTTP_GET, "v2/models/stats", serve_statistics },
    { HTTP_GET, "v2/models/@/stats", serve_statistics },
    { HTTP_GET, "v2/models/@/config", serve_model_config },
    { HTTP_GET, "v2/models/@", serve_model_metadata },
    { HTTP_POST, "v2/repository/index", serve_index },
    { HTTP_POST, "v2/repository/models/@/load", serve_load },
    { HTTP_POST, "v2/repository/models/@/unload", serve_unload },
    { HTTP_GET, "v2/systemsharedmemory/status", serve_no_regions },
    { HTTP_GET, "v2/cudasharedmemory/status", serve_no_regions },
    { HTTP_POST, "v2/systemsharedmemory/unregister", serve_nothing_to_do },
    { HTTP_POST, "v2/cudasharedmemory/unregister", serve_nothing_to_do },
    { HTTP_POST, "v2/*/region/*/unregister", serve_nothing_to_do },
    { HTTP_POST, "v2/*/region/*/register", refuse_shared_memory },
    { HTTP_GET, "v2/*/region/*/status", refuse_shared_memory },
    { HTTP_GET, "v2/trace/setting", refuse_trace },
    { HTTP_POST, "v2/trace/setting", refuse_trace },
    { HTTP_GET, "v2/models/@/trace/setting", refuse_trace },
    { HTTP_POST, "v2/models/@/trace/setting", refuse_trace },
    { HTTP_GET, "v2/logging", refuse_logging },
    { HTTP_POST, "v2/logging", refuse_logging },
    { HTTP_POST, "v2/models/@/generate", refuse_generate },
    { HTTP_POST, "v2/models/@/generate_stream", refuse_generate },
};

/* Of length 0 at the end of the path. */
static struct span next_segment(const char **path)
{
    struct span segment = { *path + strspn(*path, "/") };

    segment.length = strcspn(segment.start, "/?#");
    *path = segment.start + segment.length;
    return segment;
}

static bool spans_equal(struct span a, struct span b)
{
    return a.length == b.length && memcmp(a.start, b.start, a.length) == 0;
}

static bool matches(const char *pattern, const char *path, struct captures *captures)
{
    static const struct span versions = { "versions", sizeof "versions" - 1 };

    for (*captures = (struct captures){ 0 };;) {
        struct span wanted = next_segment(&pattern);
        struct span given = next_segment(&path);
        const char *ahead = path;

        if (!wanted.length || !given.length)
            return wanted.length == given.length;
        if (*wanted.start == '@') {
            captures->model = given;
            if (spans_equal(next_segment(&ahead), versions) &&
                (captures->version = next_segment(&ahead)).length)
                path = ahead;
        } else if (*wanted.start != '*' && !spans_equal(wanted, given)) {
            return false;
        }
    }
}

static status *decode_segment(struct span segment, const char *what, char *out, size_t capacity)
{
    size_t length = 0;

    for (const char *cursor = segment.start; cursor < segment.start + segment.length; cursor++) {
        char byte = *cursor;

        if (byte == '%') {
            REQUIRE(isxdigit((uint8_t)cursor[1]) && isxdigit((uint8_t)cursor[2]),
                    "the %s has a %% without two hex digits", what);
            byte = (char)strtol((char[]){ cursor[1], cursor[2], 0 }, NULL, 16);
            cursor += 2;
        }
        REQUIRE(byte, "the %s holds a zero byte", what);
        REQUIRE(length + 1 < capacity, "the %s is over the limit of %zu bytes", what, capacity - 1);
        out[length++] = byte;
    }
    out[length] = '\0';
    return NULL;
}

static status *adopt(struct exchange *exchange, const struct captures *captures)
{
    char version[32];

    exchange->version = MODEL_VERSION_LATEST;
    if (captures->model.length)
        TRY(decode_segment(captures->model, "model's name", exchange->model, sizeof exchange->model));
    if (!captures->version.length)
        return NULL;
    TRY(decode_segment(captures->version, "version", version, sizeof version));
    return status_context(parse_integer(version, 0, INT64_MAX, &exchange->version), "version");
}

static void digest_of(const char *secret, uint8_t out_digest[SHA256_DIGEST_SIZE])
{
    struct sha256_ctx hash;

    sha256_init(&hash);
    sha256_update(&hash, strlen(secret), (const uint8_t *)secret);
    sha256_digest(&hash, SHA256_DIGEST_SIZE, out_digest);
}

/* Digests are compared, so that the time shows neither the key's length nor how much of it was right. */
static bool bears_key(const char *authorization, const char *key)
{
    static const char scheme[] = "Bearer ";
    uint8_t digests[2][SHA256_DIGEST_SIZE];

    if (strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return false;
    authorization += strlen(scheme);
    digest_of(authorization + strspn(authorization, " "), digests[0]);
    digest_of(key, digests[1]);
    return memeql_sec(digests[0], digests[1], SHA256_DIGEST_SIZE);
}

static status *reject(struct exchange *exchange, int http_status, const char *headers, status *failure)
{
    exchange->reply.status = http_status;
    exchange->reply.headers = headers;
    return failure;
}

/* A proxy may send "http://host/path". */
static const char *path_of(const char *target)
{
    const char *authority = *target == '/' ? NULL : strstr(target, "://");

    return authority ? authority + 3 + strcspn(authority + 3, "/?#") : target;
}

status *route_request(struct exchange *exchange)
{
    const struct http_head *head = exchange->head;
    const char *path = path_of(text_string(&head->target));
    const char *key = exchange->peer->is_remote ? exchange->server->config->http_key : NULL;
    llhttp_method_t method = head->method == HTTP_HEAD ? HTTP_GET : head->method;
    const struct route *near_miss = NULL;
    struct captures captures = { 0 };

    for (const struct route *route = routes; !exchange->route && route < routes + ARRAY_COUNT(routes);
         route++)
        if (matches(route->pattern, path, &captures))
            *(route->method == method ? &exchange->route : &near_miss) = route;
    exchange->is_trusted = !key || bears_key(text_string(&head->authorization), key);
    if (!exchange->is_trusted && !(exchange->route && exchange->route->is_health))
        return reject(
            exchange, HTTP_STATUS_UNAUTHORIZED, "WWW-Authenticate: Bearer\r\n",
            status_new(STATUS_PERMISSION_DENIED,
                       "this route needs the header \"Authorization: Bearer KEY\" with the daemon's key"));
    if (exchange->route)
        return adopt(exchange, &captures);
    if (!near_miss)
        return status_new(STATUS_NOT_FOUND,
                          "there is no route \"%.200s\"; inference is POST /v2/models/NAME/infer", path);
    return reject(exchange, HTTP_STATUS_METHOD_NOT_ALLOWED,
                  near_miss->method == HTTP_GET ? "Allow: GET, HEAD\r\n" : "Allow: POST\r\n",
                  INVALID("this route takes %s, not %s", llhttp_method_name(near_miss->method),
                          llhttp_method_name(head->method)));
}
