/* A log sink that never blocks. Lines wait in a bounded queue for a thread that writes them to stderr. When
 * the reader falls behind, lines are dropped, and a later one says how many. */
#pragma once

#include "base/status.h"

status *log_writer_start(void);

/* Writes what is queued, waiting at most a second for a stalled reader. */
void log_writer_stop(void);
