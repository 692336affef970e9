/* Models as JSON, with the keys that docs/contributing/protocol.md lists for LIST and INFO. */
#pragma once

#include "daemon/models/registry.h"

/* An array of the entries that `peer` may see. */
void describe_all(const struct registry *registry, const struct peer *peer, struct text *out_json);

/* One published model, with its inputs, outputs and metadata. */
void describe_model(const struct served_model *served, struct text *out_json);
