/* Finds what is wrong with a config on this host, without serving. These calls can block. */
#pragma once

#include "daemon/config/config.h"

/* --check-config: fails wherever a start would, and gives a start's warnings about the settings. Where the
 * socket exists, the caller is about to reload or restart its daemon: the addresses may be taken, and the
 * file must be fit for a reload. */
status *check_start(const struct config *config);

/* Whether `loaded` may replace `running`. Any thread. */
status *check_reload(const struct config *running, const struct config *loaded);

/* Warns if the CPU lacks the daemon's precision. That of one model is reported when it loads. */
void warn_of_default_precision(const struct config *config);
