/* A connection's holds on models that have no name but their content. A user's sessions on equal content
 * share one entry of the registry, which goes with the last of them. */
#pragma once

#include "daemon/api/native/client.h"

#define SESSION_NAME_PREFIX "session:"

struct session {
    uint64_t number;
    struct model_entry *entry;
    struct process *process; /* Its connection's. */
    struct list link;
};

/* The entry need not be loaded yet. With `only_existing`, it must be one that the user already has. */
status *session_open(struct native_client *client, const uint8_t *identity,
                     const struct model_options *options, bool only_existing, struct session **out_session);

/* Lets the client's requests name it. */
void session_publish(struct native_client *client, struct session *session);

/* `done` is optional, and as in served_model_unref_then(). */
void session_close(struct session *session, struct task *done);

status *session_find(const struct native_client *client, uint64_t number, struct session **out_session);
void sessions_close_all(struct native_client *client);
