/* From readiness to the end of the drain: SIGHUP reloads, and SIGTERM or SIGINT stops. */
#pragma once

#include "daemon/app/server.h"

/* Blocks those signals, so that one that comes during start-up waits for lifecycle_run(). */
void lifecycle_hold_signals(void);

/* Runs the loop until the server has been told to stop and has drained. A reload reads the arguments again.
 */
status *lifecycle_run(struct server *server, int argc, char *const *argv);
