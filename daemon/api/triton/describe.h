/* What the daemon and its models say of themselves, with the fields of Triton's messages. Whatever the
 * transport, it only encodes these documents. The caller owns each. */
#pragma once

#include "daemon/json/json.h"
#include "daemon/models/registry.h"

cJSON *triton_server_metadata(void);

/* Of a published model. */
cJSON *triton_model_metadata(const struct served_model *served);
cJSON *triton_model_config(const struct served_model *served);

/* Of every model that `peer` may see if `model` is empty. `version` is as in registry_find(). */
status *triton_statistics(const struct registry *registry, const struct peer *peer, const char *model,
                          int64_t version, cJSON **out_json);

cJSON *triton_repository_index(const struct registry *registry, const struct peer *peer, bool only_ready);
