/* Who is calling, for the native stats call. */
#pragma once

#include "daemon/access/peer.h"
#include "daemon/json/json.h"

/* Adds each user, with their processes, to the array. Only an admin sees users other than their own. */
void callers_add_json(cJSON *array, const struct users *users, const struct peer *viewer, int threads);
