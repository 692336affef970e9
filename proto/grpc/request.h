/* A ModelInferRequest, read into the same request that HTTP's JSON gives. */
#pragma once

#include "proto/kserve/request.h"

struct grpc_target {
    const char *model; /* In the request's arena; may be empty. */
    int64_t version;   /* -1 for none. */
};

/* Raw tensors become views into the message where they are aligned. The request needs kserve_request_fini()
 * whatever the outcome, and the target holds what was read of it. */
status *grpc_request_parse(const struct payload *message, struct kserve_request *request,
                           struct grpc_target *out_target);

/* How many of the message's bytes are raw tensors, and so take little time to parse. It looks at only a few
 * fields, and may say too few. */
size_t grpc_request_raw_bytes(const struct payload *message);
