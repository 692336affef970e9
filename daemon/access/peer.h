/* Who is at the other end of a connection, as the kernel tells it, and what they may do. */
#pragma once

#include "daemon/access/process.h"

#define NO_GROUP ((gid_t)-1)

/* What decides who a peer is and what it may do. */
struct access {
    const struct config *config;
    struct users *users;
    gid_t admin_group; /* Or NO_GROUP. */
};

struct peer {
    struct process *process; /* A reference. */
    struct user *user;       /* The process's. */
    bool is_remote;
    /* May load, replace and unload the names that everyone sees. Over TCP that takes --http-admin. */
    bool is_admin;
};

/* Of a connected Unix or TCP socket. */
status *peer_init(struct peer *peer, const struct access *access, int fd, bool is_remote);

/* The daemon itself, for warm-up runs. */
status *peer_init_self(struct peer *peer, const struct access *access);

void peer_fini(struct peer *peer);

/* Decides again, by the config now in force, whether the peer is an admin. */
void peer_review(struct peer *peer, const struct access *access, int fd);

/* STATUS_PERMISSION_DENIED unless the peer is an admin. `action` completes "not allowed to ...". */
status *peer_require_admin(const struct peer *peer, const char *action);

/* Whether the peer may see what `owner` owns; NULL stands for everyone. Being an admin does not help. */
bool peer_may_see(const struct peer *peer, const struct user *owner);

/* A group's name or number. A number needs no entry in the group database. It can block. */
status *group_resolve(const char *group, gid_t *out_gid);
