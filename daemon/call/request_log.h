/* --request-log and --slow-request: a line of JSON for a request. docs/operating/on-call.md lists the keys.
 * The loop only formats a line and queues it, so a slow disk loses lines and stalls nobody. */
#pragma once

#include "base/text.h"
#include "daemon/call/record.h"

/* Start from zeroes, which log nothing. */
struct request_log {
    /* Private. */
    int64_t slow_ns;
    bool is_in_daemons_log;
    bool is_in_file;
    struct line_writer *writer; /* From the first time that there is a file. */
    uint64_t dropped;
    struct text line;
};

/* The config's file, or -1 if it names none. Any thread; it can block. */
status *request_log_open(const struct config *config, int *out_fd);

/* Whether that would succeed. It makes no file, which could get the wrong owner. */
status *request_log_check(const struct config *config);

/* Takes `fd`, which request_log_open() gave for this config. */
status *request_log_configure(struct request_log *log, const struct config *config, int fd);

void request_log_fini(struct request_log *log);

/* The request's reply is ready now. It counts in its caller's activity, whether or not it is logged. A
 * record that was never begun is ignored. */
void request_log_add(struct request_log *log, const struct request_record *record, enum status_code outcome);

/* The lines that were lost so far. */
uint64_t request_log_dropped(const struct request_log *log);
