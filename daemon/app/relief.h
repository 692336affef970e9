/* When memory runs short, takes back what only the loop can: the connections of clients that have stalled
 * with much in hand, and idle models that load on demand. It sleeps while nothing is short. */
#pragma once

#include "daemon/app/server.h"

/* Before the server has a connection or a load. */
status *relief_new(struct server *server, struct relief **out_relief);

/* Once the server is at rest. Accepts NULL. */
void relief_free(struct relief *relief);
