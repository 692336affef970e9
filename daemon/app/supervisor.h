/* What the daemon tells a service manager: readiness, a status line, and that it is alive. Without one, only
 * the log hears of readiness. */
#pragma once

#include "daemon/app/server.h"

/* In the caller's storage. */
struct supervisor {
    struct server *server;
    bool is_ready;
    char status[128];
    int64_t watchdog_ns;
    struct timer heartbeat;
    struct task update; /* Looks at the server, and reports what has changed. */
};

void supervisor_init(struct supervisor *supervisor, struct server *server);
void supervisor_fini(struct supervisor *supervisor);

void supervisor_begin_reload(const struct supervisor *supervisor);
void supervisor_end_reload(const struct supervisor *supervisor);
void supervisor_begin_stop(struct supervisor *supervisor);
