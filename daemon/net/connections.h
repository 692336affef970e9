/* The set of connections, shared by the files of this folder. */
#pragma once

#include "daemon/net/connection.h"

struct connections {
    const struct config *config;
    const struct access *access;
    struct loop *loop;
    struct protocol_handler handlers[PROTOCOL_COUNT];
    bool is_draining;
    struct list all;
    size_t pending_refusals;
    size_t descriptor_room; /* How many connections RLIMIT_NOFILE leaves room for. */
    struct connection_stats stats;
};

/* Watches a new connection, and then hands it over or frees it. */
void connection_sniff(struct connection *connection);
void connection_hand_over(struct connection *connection, enum protocol protocol);
