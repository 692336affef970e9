/* A ModelInferResponse. Outputs are always raw, which is the form that Triton's clients read. */
#pragma once

#include "proto/grpc/message.h"
#include "proto/kserve/reply.h"

struct grpc_timing {
    int64_t queue_ns;
    int64_t compute_ns;
};

/* If it `is_streamed`, it is wrapped in a ModelStreamInferResponse. */
status *grpc_reply_write(const struct kserve_reply *reply, struct grpc_timing timing, bool is_streamed,
                         struct message *message);

/* The ModelStreamInferResponse for a request that failed, which leaves its stream open. `id` may be NULL. */
void grpc_reply_write_error(const status *failure, const char *id, struct message *message);
