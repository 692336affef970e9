/* What every part of the daemon shares. It lives on the loop thread, as does everything under daemon/
 * whose header names no other thread. */
#pragma once

#include "daemon/config.h"
#include "daemon/loop/loop.h"

#define NO_GROUP ((gid_t)-1)

enum server_state {
    SERVER_RUNNING,
    SERVER_LEAVING,  /* Within --drain-delay: no longer ready, but serving as before. */
    SERVER_DRAINING, /* Finishing the requests in hand, and taking no more. */
};

struct server {
    struct loop *loop;
    const struct config *config; /* Replaced by a reload: keep no pointer into it. */
    struct engine *engine;
    struct offload *offload;
    struct scheduler *scheduler;
    struct registry *registry;
    struct users *users;
    struct connections *connections;
    struct repository *repository;
    struct http_service *http;

    enum server_state state;
    int64_t started_ns;
    uint64_t requests_completed;
    uint64_t requests_failed;
    gid_t admin_group; /* Or NO_GROUP. */
    int threads;
    const char *threads_source;
};
