/* A failure with its story. NULL is success; anything else is owned by whoever holds it, who passes it
 * up or frees it. Each layer adds only what it alone knows, in front of the message. */
#pragma once

#include "base/scope.h"

#include <stdbool.h>

/* The numbers travel on the wire. */
enum status_code {
    STATUS_OK = 0,
    STATUS_INVALID_ARGUMENT = 1,
    STATUS_NOT_FOUND = 2,
    STATUS_UNSUPPORTED = 3,
    STATUS_PERMISSION_DENIED = 4,
    STATUS_OVERLOADED = 5,
    STATUS_TOO_LARGE = 6,
    STATUS_DEADLINE_EXCEEDED = 7,
    STATUS_CANCELLED = 8,
    STATUS_UNAVAILABLE = 9,
    STATUS_INTERNAL = 10,
    STATUS_CODE_COUNT,
};

typedef struct status status;

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define RETURNS_FAILURE __attribute__((returns_nonnull, warn_unused_result, cold))

/* Messages are cut at a few kilobytes. Without memory for one, the result is status_no_memory(). */
status *status_new(enum status_code code, const char *format, ...) PRINTF_LIKE(2) RETURNS_FAILURE;

/* "<message>: <strerror>", under the code that fits `error`. */
status *status_from_errno(int error, const char *format, ...) PRINTF_LIKE(2) RETURNS_FAILURE;

/* Allocates nothing. Its code is STATUS_OVERLOADED, since a later try can succeed. */
status *status_no_memory(void) RETURNS_FAILURE;

/* Static, for a function that lends a failure and has no object to keep it in. Never free it. */
status *status_null_handle(void) RETURNS_FAILURE;

/* Consumes `failure` and returns "<context>: <its message>". NULL passes through. */
status *status_context(status *failure, const char *format, ...) PRINTF_LIKE(2)
    __attribute__((warn_unused_result));

status *status_clone(const status *failure);
void status_free(status *failure);
DEFINE_SCOPED(status *, status_free)

/* Frees `outcome` and says whether it was a success, for a caller that has a fallback. */
bool status_consume(status *outcome);

enum status_code status_code(const status *outcome);

/* May hold users' text: escape it for wherever it goes. */
const char *status_message(const status *outcome);

/* "invalid_argument" and so on. */
const char *status_code_name(enum status_code code);
int status_code_http(enum status_code code);

#define INVALID(...) status_new(STATUS_INVALID_ARGUMENT, __VA_ARGS__)
#define UNSUPPORTED(...) status_new(STATUS_UNSUPPORTED, __VA_ARGS__)
#define TOO_LARGE(...) status_new(STATUS_TOO_LARGE, __VA_ARGS__)

#define TRY(call)                                  \
    do {                                           \
        status *failure_ = (call);                 \
        if (__builtin_expect(failure_ != NULL, 0)) \
            return failure_;                       \
    } while (0)

#define TRY_CONTEXT(call, ...)                                                              \
    do {                                                                                    \
        status *failure_ = (call);                                                          \
        if (__builtin_expect(failure_ != NULL, 0)) {                                        \
            failure_ = status_context(failure_, __VA_ARGS__);                               \
            if (!failure_)                                                                  \
                __builtin_unreachable(); /* Lets analysers see that a failure stays one. */ \
            return failure_;                                                                \
        }                                                                                   \
    } while (0)

/* TRY_ALLOC(node = calloc(1, sizeof *node)); */
#define TRY_ALLOC(allocation)          \
    do {                               \
        if (!(allocation))             \
            return status_no_memory(); \
    } while (0)

/* Returns an invalid-argument failure unless `condition` holds. */
#define REQUIRE(condition, ...)          \
    do {                                 \
        if (!(condition))                \
            return INVALID(__VA_ARGS__); \
    } while (0)
