#include "daemon/api/http/routes.h"

#include "base/parse.h"
#include "daemon/api/http/service.h"

#include <ctype.h>
#include <string.h>

struct span {
    const char *start;
    size_t length;
};

struct captures {
    struct span model;
    struct span version;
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
    record_set_model(&exchange->record, exchange->model);
    if (!captures->version.length)
        return NULL;
    TRY(decode_segment(captures->version, "version", version, sizeof version));
    return status_context(parse_integer(version, 0, INT64_MAX, &exchange->version), "version");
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

static bool takes_method(const struct route *route, const struct http_head *head)
{
    return route->method == (head->method == HTTP_HEAD ? HTTP_GET : head->method);
}

/* The route for this path and method, else one for the path alone, else NULL. Sets the exchange's table. */
static const struct route *find_route(struct exchange *exchange, const char *path, struct captures *captures)
{
    const struct route *found = NULL;

    for (const struct route_table *const *table = exchange->service->tables; *table; table++) {
        for (size_t i = 0; i < (*table)->count; i++) {
            if (!matches((*table)->routes[i].pattern, path, captures))
                continue;
            found = &(*table)->routes[i];
            exchange->table = *table;
            if (takes_method(found, exchange->head))
                return found;
        }
    }
    return found;
}

static void begin_record(struct exchange *exchange)
{
    const struct http_head *head = exchange->head;

    record_begin(&exchange->record, "http", exchange->peer, clock_now_ns());
    record_read_header(&exchange->record, "x-request-id", text_string(&head->request_id));
    record_read_header(&exchange->record, "traceparent", text_string(&head->traceparent));
}

status *route_request(struct exchange *exchange)
{
    const struct http_head *head = exchange->head;
    const char *path = path_of(text_string(&head->target));
    struct captures captures = { 0 };
    const struct route *route = find_route(exchange, path, &captures);

    exchange->route = route && takes_method(route, head) ? route : NULL;
    if (exchange->route && exchange->route->takes_large_body)
        begin_record(exchange);
    exchange->is_trusted = request_is_trusted(exchange->api, exchange->peer,
                                              request_read_bearer(text_string(&head->authorization)));
    if (!exchange->is_trusted && !(exchange->route && exchange->route->is_health))
        return reject(
            exchange, HTTP_STATUS_UNAUTHORIZED, "WWW-Authenticate: Bearer\r\n",
            status_new(STATUS_PERMISSION_DENIED,
                       "this route needs the header \"Authorization: Bearer KEY\" with the daemon's key"));
    if (exchange->route)
        return adopt(exchange, &captures);
    if (!route)
        return status_new(STATUS_NOT_FOUND,
                          "there is no route \"%.200s\"; inference is POST /v2/models/NAME/infer", path);
    return reject(exchange, HTTP_STATUS_METHOD_NOT_ALLOWED,
                  route->method == HTTP_GET ? "Allow: GET, HEAD\r\n" : "Allow: POST\r\n",
                  INVALID("this route takes %s, not %s", llhttp_method_name(route->method),
                          llhttp_method_name(head->method)));
}
