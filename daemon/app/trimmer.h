/* Gives idle buffers back to the system once requests have stopped, so that one burst does not leave the
 * daemon large. */
#pragma once

#include "daemon/app/server.h"

struct trimmer;

status *trimmer_new(struct server *server, struct trimmer **out_trimmer);

/* Once the offload is idle. Accepts NULL. */
void trimmer_free(struct trimmer *trimmer);
