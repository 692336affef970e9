/* What the repository and its loads are given. All of it outlives them. */
#pragma once

#include "daemon/call/call.h"

struct repository_env {
    const struct config *config;
    const struct access *access;
    struct loop *loop;
    struct offload *offload;
    struct registry *registry;
    struct calls *calls;
};
