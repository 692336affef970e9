/* A log sink that never blocks: a line_writer on standard error. When the reader falls behind, lines are
 * dropped, and a later one says how many. */
#pragma once

#include "base/status.h"

status *log_writer_start(void);

/* Adds a line with no time or level, whatever the log level is. Such lines leave room for the others, and
 * false means that this one was dropped. */
bool log_writer_add_bare(const char *line);

/* Writes what is queued, waiting at most a second for a stalled reader. No other thread may log any more. */
void log_writer_stop(void);

struct time_text {
    char text[40];
};

/* In UTC, as in "2026-01-31T23:59:59.999Z". */
struct time_text time_text_now(void);
