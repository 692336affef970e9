/* Writes lines to a descriptor without ever blocking those who add them. The lines wait in a bounded queue
 * for a thread of the writer's own. When the reader or the disk falls behind, whole lines are dropped. Any
 * thread. */
#pragma once

#include "base/status.h"

#include <stdint.h>

struct line_writer;

struct line_writer_options {
    const char *thread_name;
    size_t queue_bytes;
    int64_t pause_ns; /* After each write, so that a busy log costs few wake-ups. */
    /* On the writer's thread: with an errno when writing begins to fail, and with 0 and the number of lines
     * that were lost once it succeeds again. */
    void (*report_loss)(int error, uint64_t lines);
};

/* After a success the descriptor is the writer's, which closes it unless it is standard error. */
status *line_writer_new(const struct line_writer_options *options, int fd, struct line_writer **out_writer);

/* Waits at most a second for the queue to be written. If that is too short it returns false, and the writer
 * is left to its thread. */
bool line_writer_free(struct line_writer *writer);

/* Adds `prefix`, `line` and a newline, unless that would leave less than `spare_bytes` of the queue free. */
bool line_writer_add(struct line_writer *writer, const char *prefix, const char *line, size_t spare_bytes);

/* Takes `fd`, for the lines that are not yet being written. */
void line_writer_redirect(struct line_writer *writer, int fd);

/* All the lines that found no room, or whose write failed. */
uint64_t line_writer_lost(const struct line_writer *writer);
