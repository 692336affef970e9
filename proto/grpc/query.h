/* Any request but an inference or a reflection. They all say a few of the same things, at numbers that their
 * schemas give. */
#pragma once

#include "base/arena.h"
#include "proto/grpc/schema.h"
#include "proto/http/payload.h"

struct grpc_query {
    const char *name; /* Of a model, a service or a region; may be empty. */
    int64_t version;  /* -1 for none. */
    bool only_ready;
    bool overrides_files; /* A load brings a config or a file of its own. */
};

/* The name lives in the arena. */
status *grpc_query_parse(const struct payload *message, const struct schema_type *type, struct arena *arena,
                         struct grpc_query *out_query);
