#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MESSAGE_MAX_BYTES = 8192,
    /* A context holds a name from a user, which must not crowd out the cause behind it. */
    CONTEXT_MAX_BYTES = 512,
    STORY_MAX_BYTES = 12288,
};

struct status {
    enum status_code code;
    const char *message;
};

static const struct {
    const char *name;
    int http;
} codes[STATUS_CODE_COUNT] = {
    [STATUS_OK] = { "ok", 200 },
    [STATUS_INVALID_ARGUMENT] = { "invalid_argument", 400 },
    [STATUS_NOT_FOUND] = { "not_found", 404 },
    [STATUS_UNSUPPORTED] = { "unsupported", 400 },
    [STATUS_PERMISSION_DENIED] = { "permission_denied", 403 },
    [STATUS_OVERLOADED] = { "overloaded", 503 },
    [STATUS_TOO_LARGE] = { "too_large", 413 },
    [STATUS_DEADLINE_EXCEEDED] = { "deadline_exceeded", 504 },
    [STATUS_CANCELLED] = { "cancelled", 499 },
    [STATUS_UNAVAILABLE] = { "unavailable", 503 },
    [STATUS_INTERNAL] = { "internal", 500 },
};

static status no_memory = { STATUS_OVERLOADED, "out of memory" };
static status null_handle = { STATUS_INVALID_ARGUMENT, "the handle is NULL" };

status *status_no_memory(void)
{
    return &no_memory;
}

status *status_null_handle(void)
{
    return &null_handle;
}

/* "head: tail", or just the head. NULL without memory. */
static status *join(enum status_code code, const char *head, const char *tail)
{
    size_t bytes = strlen(head) + (tail ? strlen(tail) + 2 : 0) + 1;
    status *failure = malloc(sizeof *failure + bytes);

    if (!failure)
        return NULL;
    char *message = (char *)(failure + 1);
    snprintf(message, bytes, "%s%s%s", head, tail ? ": " : "", tail ? tail : "");
    *failure = (status){ code, message };
    return failure;
}

status *status_new(enum status_code code, const char *format, ...)
{
    char message[MESSAGE_MAX_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return join(code, message, NULL) ?: &no_memory;
}

static enum status_code code_of_errno(int error)
{
    switch (error) {
    case ENOENT:
    case ENOTDIR:
        return STATUS_NOT_FOUND;
    case EACCES:
    case EPERM:
    case EROFS:
        return STATUS_PERMISSION_DENIED;
    case ENOMEM:
    case EMFILE:
    case ENFILE:
    case ENOSPC:
    case ENOBUFS:
    case ETOOMANYREFS:
    case EAGAIN:
        return STATUS_OVERLOADED;
    case EINVAL:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case EBADF:
        return STATUS_INVALID_ARGUMENT;
    case ECONNREFUSED:
    case ECONNRESET:
    case EPIPE:
    case EADDRINUSE:
        return STATUS_UNAVAILABLE;
    case ETIMEDOUT:
        return STATUS_DEADLINE_EXCEEDED;
    default:
        return STATUS_INTERNAL;
    }
}

status *status_from_errno(int error, const char *format, ...)
{
    char message[MESSAGE_MAX_BYTES];
    char reason[128];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return join(code_of_errno(error), message, strerror_r(error, reason, sizeof reason)) ?: &no_memory;
}

status *status_context(status *failure, const char *format, ...)
{
    char context[CONTEXT_MAX_BYTES];
    va_list arguments;

    if (!failure || strlen(failure->message) > STORY_MAX_BYTES)
        return failure;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);

    status *longer = join(failure->code, context, failure->message);
    if (!longer)
        return failure;
    status_free(failure);
    return longer;
}

status *status_clone(const status *failure)
{
    if (!failure)
        return NULL;
    return join(failure->code, failure->message, NULL) ?: &no_memory;
}

void status_free(status *failure)
{
    if (failure != &no_memory)
        free(failure);
}

bool status_consume(status *outcome)
{
    bool succeeded = outcome == NULL;

    status_free(outcome);
    return succeeded;
}

enum status_code status_code(const status *outcome)
{
    return outcome ? outcome->code : STATUS_OK;
}

const char *status_message(const status *outcome)
{
    return outcome ? outcome->message : "";
}

const char *status_code_name(enum status_code code)
{
    return codes[(unsigned)code < STATUS_CODE_COUNT ? code : STATUS_INTERNAL].name;
}

int status_code_http(enum status_code code)
{
    return codes[(unsigned)code < STATUS_CODE_COUNT ? code : STATUS_INTERNAL].http;
}
