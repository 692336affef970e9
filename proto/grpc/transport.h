/* How gRPC rides on HTTP/2: the prefix of a message, and the values of its headers and trailers. */
#pragma once

#include "base/status.h"

#include <stdint.h>

enum {
    GRPC_PREFIX_BYTES = 5,
    /* Of an error's text. Escaped, it stays under the 8 KiB of metadata that clients accept. */
    GRPC_ERROR_MAX_BYTES = 2048,
};

enum grpc_code {
    GRPC_OK = 0,
    GRPC_CANCELLED = 1,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_NOT_FOUND = 5,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
    GRPC_UNAUTHENTICATED = 16,
    GRPC_CODE_COUNT,
};

enum grpc_code grpc_code_of(enum status_code code);

/* "NOT_FOUND" and so on; NULL for a code that is never sent. */
const char *grpc_code_name(enum grpc_code code);

struct grpc_prefix {
    bool is_compressed;
    size_t bytes;
};

status *grpc_read_prefix(const uint8_t prefix[GRPC_PREFIX_BYTES], struct grpc_prefix *out_prefix);
void grpc_write_prefix(uint32_t bytes, uint8_t out_prefix[GRPC_PREFIX_BYTES]);

/* Whether a content-type is gRPC with Protocol Buffers. */
bool grpc_is_content_type(const char *value);

/* The value of grpc-timeout. One of decades is shortened, so that a deadline cannot overflow. */
status *grpc_parse_timeout(const char *value, int64_t *out_ns);

struct grpc_error_text {
    char text[3 * GRPC_ERROR_MAX_BYTES + 1];
};

/* The value of grpc-message. */
void grpc_escape_error(const char *message, struct grpc_error_text *out_text);
