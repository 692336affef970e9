#include "base/log.h"

#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* With its prefix a line stays under PIPE_BUF, so lines from several threads never mix. */
enum {
    MESSAGE_MAX_BYTES = 3968
};

static _Atomic enum log_level threshold = LOG_LEVEL_INFO;
static log_sink *_Atomic current_sink;

void log_set_level(enum log_level level)
{
    threshold = level;
}

void log_set_sink(log_sink *sink)
{
    current_sink = sink;
}

bool log_enabled(enum log_level level)
{
    return level <= threshold;
}

const char *log_level_name(enum log_level level)
{
    static const char *const names[] = { "error", "warning", "info", "debug" };

    return names[level];
}

void log_write(enum log_level level, const char *format, ...)
{
    char raw[MESSAGE_MAX_BYTES];
    char message[MESSAGE_MAX_BYTES];
    va_list arguments;

    if (!log_enabled(level))
        return;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    utf8_printable(raw, strlen(raw), message, sizeof message);

    log_sink *sink = current_sink;
    if (sink)
        sink(level, message);
    else
        fprintf(stderr, "%s: %s\n", log_level_name(level), message);
}
