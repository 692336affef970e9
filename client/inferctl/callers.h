/* The "users" of the daemon's stats: who is calling. */
#pragma once

#include "client/inferctl/output.h"

/* The daemon's stats, with the names that it cannot look up, and the busiest users and processes first. */
status *stats_fetch(inferd_client *client, cJSON **out_stats);

/* The lines that callers_print() has for them, without its titles. */
size_t callers_count(const cJSON *stats);

/* A blank line and a table. When it has to be cut, each user keeps a share of `max_rows`. */
status *callers_print(const cJSON *stats, size_t max_rows);
