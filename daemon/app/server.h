/* What every part of the daemon shares. It lives on the loop thread, as does everything under daemon/
 * whose header names no other thread. */
#pragma once

#include "daemon/config/config.h"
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
    struct trimmer *trimmer;
    struct listeners *listeners;   /* NULL once it drains. */
    struct supervisor *supervisor; /* NULL unless lifecycle_run() is in progress. */

    enum server_state state;
    int64_t started_ns;
    uint64_t requests_completed;
    uint64_t requests_failed;
    gid_t admin_group; /* Or NO_GROUP. */
    int threads;
    const char *threads_source;
};

/* Sets the budgets, starts the threads, listens, and begins to load the configured models. */
status *server_new_take(struct config *config, struct server **out_server);

/* Ends whatever is still in progress, running the loop as long as that takes. */
void server_free(struct server *server);

/* Puts a reloaded config in force. */
void server_configure_take(struct server *server, struct config *config, gid_t admin_group);

/* The number of the config's admin group, or NO_GROUP. Any thread; it can block. */
status *server_resolve_admin_group(const struct config *config, gid_t *out_gid);

/* Whether the server has no connection, chore or job. It fits loop_run_until(). */
bool server_is_at_rest(void *context);

/* Says that a model's state, or the repository's readiness, may have changed. */
void server_update_status(struct server *server);
