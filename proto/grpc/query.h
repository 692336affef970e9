/* Any request but an inference or a reflection. They all say a few of the same things, at numbers that their
 * schemas give. */
#pragma once

#include "proto/grpc/schema.h"
#include "proto/http/payload.h"

enum {
    GRPC_QUERY_NAME_BYTES = 256 /* A longer name is cut, and is then still too long for any model's. */
};

/* Its size is fixed, since a health watch keeps one for as long as it likes, and needs no key. */
struct grpc_query {
    char name[GRPC_QUERY_NAME_BYTES + 1]; /* Of a model, a service or a region; may be empty. */
    int64_t version;                      /* -1 for none. */
    bool only_ready;
    bool overrides_files; /* A load brings a config or a file of its own. */
};

status *grpc_query_parse(const struct payload *message, const struct schema_type *type,
                         struct grpc_query *out_query);
