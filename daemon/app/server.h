/* The whole daemon: it makes the parts, and gives each what it needs. It lives on the loop thread, as does
 * everything under daemon/ whose header names no other thread. */
#pragma once

#include "daemon/api/grpc/service.h"
#include "daemon/api/http/service.h"

enum server_state {
    SERVER_RUNNING,
    SERVER_LEAVING,  /* Within --drain-delay: no longer ready, but serving as before. */
    SERVER_DRAINING, /* Finishing the requests in hand, and taking no more. */
};

struct server {
    struct config *config; /* A reload replaces its content: keep no pointer into it. */
    struct loop *loop;
    struct engine *engine;
    struct offload *offload;
    struct scheduler *scheduler;
    struct access access;
    struct registry registry;
    struct calls calls;
    struct repository *repository;
    struct connections *connections;
    struct listeners *listeners; /* NULL once it drains. */
    struct stats_sources stats;
    struct api api;
    struct http_service http;
    struct grpc_service grpc;
    struct trimmer *trimmer;
    struct relief *relief;
    enum server_state state;
};

/* Sets the budgets, starts the threads, listens, and begins to load the configured models. */
status *server_new_take(struct config *config, struct server **out_server);

/* Ends whatever is still in progress, running the loop as long as that takes. */
void server_free(struct server *server);

/* Puts a reloaded config in force. */
void server_configure_take(struct server *server, struct config *config, gid_t admin_group);

/* The number of the config's admin group, or NO_GROUP. Any thread; it can block. */
status *server_resolve_admin_group(const struct config *config, gid_t *out_gid);

/* Whether the server has no connection, work item or job. It fits loop_run_until(). */
bool server_is_at_rest(void *context);
