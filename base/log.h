/* The process's log: one line a message, from any thread. Whatever a message holds, it stays one line of
 * printable text. Libraries return their errors; programs log them. */
#pragma once

#include "base/status.h"

enum log_level {
    LOG_LEVEL_ERROR,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_INFO,
    LOG_LEVEL_DEBUG,
};

/* Receives a terminated message without a newline, on the thread that logged it. */
typedef void log_sink(enum log_level level, const char *message);

void log_set_level(enum log_level level);

/* The default sink, restored by NULL, writes to stderr and can block. */
void log_set_sink(log_sink *sink);

bool log_enabled(enum log_level level);
const char *log_level_name(enum log_level level);
void log_write(enum log_level level, const char *format, ...) PRINTF_LIKE(2);

#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) (log_enabled(LOG_LEVEL_DEBUG) ? log_write(LOG_LEVEL_DEBUG, __VA_ARGS__) : (void)0)
