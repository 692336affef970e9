/* What a protocol may use of the daemon. All of it outlives every connection. */
#pragma once

#include "daemon/metrics/stats.h"
#include "daemon/repository/repository.h"

struct api {
    const struct config *config;
    struct loop *loop;
    struct offload *offload;
    struct registry *registry;
    struct calls *calls;
    struct repository *repository;
    const struct stats_sources *stats;
    bool is_stopping; /* No longer ready, though it may go on serving for --drain-delay. */
};
