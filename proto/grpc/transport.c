#include "proto/grpc/transport.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/utf8.h"

#include <endian.h>
#include <stdio.h>
#include <string.h>

#define MAX_TIMEOUT_NS (INT64_MAX / 4)

enum {
    TIMEOUT_MAX_DIGITS = 8
};

/* Overload is UNAVAILABLE, as it is 503 over HTTP: that is the code which clients' retry policies name. */
enum grpc_code grpc_code_of(enum status_code code)
{
    static const enum grpc_code codes[STATUS_CODE_COUNT] = {
        [STATUS_OK] = GRPC_OK,
        [STATUS_INVALID_ARGUMENT] = GRPC_INVALID_ARGUMENT,
        [STATUS_NOT_FOUND] = GRPC_NOT_FOUND,
        [STATUS_UNSUPPORTED] = GRPC_UNIMPLEMENTED,
        [STATUS_PERMISSION_DENIED] = GRPC_PERMISSION_DENIED,
        [STATUS_OVERLOADED] = GRPC_UNAVAILABLE,
        [STATUS_TOO_LARGE] = GRPC_RESOURCE_EXHAUSTED,
        [STATUS_DEADLINE_EXCEEDED] = GRPC_DEADLINE_EXCEEDED,
        [STATUS_CANCELLED] = GRPC_CANCELLED,
        [STATUS_UNAVAILABLE] = GRPC_UNAVAILABLE,
        [STATUS_INTERNAL] = GRPC_INTERNAL,
    };

    return codes[code];
}

const char *grpc_code_name(enum grpc_code code)
{
    static const char *const names[GRPC_CODE_COUNT] = {
        [GRPC_OK] = "OK",
        [GRPC_CANCELLED] = "CANCELLED",
        [GRPC_INVALID_ARGUMENT] = "INVALID_ARGUMENT",
        [GRPC_DEADLINE_EXCEEDED] = "DEADLINE_EXCEEDED",
        [GRPC_NOT_FOUND] = "NOT_FOUND",
        [GRPC_PERMISSION_DENIED] = "PERMISSION_DENIED",
        [GRPC_RESOURCE_EXHAUSTED] = "RESOURCE_EXHAUSTED",
        [GRPC_UNIMPLEMENTED] = "UNIMPLEMENTED",
        [GRPC_INTERNAL] = "INTERNAL",
        [GRPC_UNAVAILABLE] = "UNAVAILABLE",
        [GRPC_UNAUTHENTICATED] = "UNAUTHENTICATED",
    };

    return names[code];
}

status *grpc_read_prefix(const uint8_t prefix[GRPC_PREFIX_BYTES], struct grpc_prefix *out_prefix)
{
    uint32_t length;

    REQUIRE(prefix[0] <= 1, "a message must begin with a compression flag of 0 or 1, not %d", prefix[0]);
    memcpy(&length, prefix + 1, sizeof length);
    *out_prefix = (struct grpc_prefix){ prefix[0], be32toh(length) };
    return NULL;
}

void grpc_write_prefix(uint32_t bytes, uint8_t out_prefix[GRPC_PREFIX_BYTES])
{
    uint32_t length = htobe32(bytes);

    out_prefix[0] = 0;
    memcpy(out_prefix + 1, &length, sizeof length);
}

bool grpc_is_content_type(const char *value)
{
    static const char full[] = "application/grpc+proto";
    size_t length = strcspn(value, "; ");

    return (length == strlen(full) || length == strcspn(full, "+")) && strncasecmp(value, full, length) == 0;
}

status *grpc_parse_timeout(const char *value, int64_t *out_ns)
{
    static const char units[] = "HMSmun";
    static const int64_t units_ns[] = { 3600 * NS_PER_S, 60 * NS_PER_S, NS_PER_S, NS_PER_MS, NS_PER_US, 1 };
    size_t digits = strspn(value, "0123456789");
    const char *unit = value[digits] ? strchr(units, value[digits]) : NULL;

    REQUIRE(digits > 0 && digits <= TIMEOUT_MAX_DIGITS && unit && !value[digits + 1],
            "grpc-timeout is \"%.32s\"; expected up to 8 digits and one of the units %s", value, units);

    int64_t unit_ns = units_ns[unit - units];

    *out_ns = MIN((int64_t)strtol(value, NULL, 10), MAX_TIMEOUT_NS / unit_ns) * unit_ns;
    return NULL;
}

void grpc_escape_error(const char *message, struct grpc_error_text *out_text)
{
    char printable[GRPC_ERROR_MAX_BYTES + 1];
    char *out = out_text->text;

    utf8_printable(message, strlen(message), printable, sizeof printable);
    for (const char *cursor = printable; *cursor; cursor++) {
        uint8_t byte = (uint8_t)*cursor;
        /* HTTP/2 forbids a space at either end of a value. */
        bool is_edge = cursor == printable || !cursor[1];

        if (byte > '~' || byte == '%' || (byte == ' ' && is_edge))
            out += snprintf(out, sizeof "%00", "%%%02X", byte);
        else
            *out++ = (char)byte;
    }
    *out = '\0';
}
