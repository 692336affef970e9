/* Replies other than inferences are the JSON documents that HTTP serves, encoded by their schema. */
#pragma once

#include "proto/grpc/message.h"
#include "proto/grpc/schema.h"

#include <cjson/cJSON.h>

/* Integers are raw items, which keeps them exact. A missing or spoilt item counts as a failed allocation. */
void message_add_document(struct message *message, const struct schema_type *type, const cJSON *document);
