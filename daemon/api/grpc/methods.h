/* What each method does, and who may call it. Private to daemon/api/grpc. */
#pragma once

#include "daemon/api/grpc/rpc.h"

/* Calls rpc_finish_take(), at once or later. */
typedef void rpc_handler(struct rpc *rpc);

struct method_handler {
    rpc_handler *handle;
    bool takes_query;
    bool is_health;  /* Needs no key. */
    bool runs_model; /* It is recorded, and inflates its own request. Others get REQUEST_MAX_PLAIN_BYTES. */
};

extern const struct method_handler methods[METHOD_COUNT];

/* Why there is no method at this path. */
status *methods_refuse(const char *path);

rpc_handler answer_inference;                              /* infer.c */
rpc_handler answer_live, answer_ready, answer_model_ready; /* health.c */
rpc_handler answer_health_check, answer_health_watch;      /* health.c */
