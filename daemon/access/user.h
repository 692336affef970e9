/* The users who are connected or own a model, and what each of them holds. */
#pragma once

#include "daemon/config/config.h"

/* All TCP peers count as this one user, who owns nothing. */
#define REMOTE_UID ((uid_t)-1)

enum quota {
    QUOTA_CONNECTIONS,
    QUOTA_HANDLES,
    QUOTA_SHARED_BYTES,
    QUOTA_MODELS,
    QUOTA_SHARED_BUFFERS,
    QUOTA_MESSAGE_BYTES, /* Frames that are arriving, being served, or waiting to be read. */
    QUOTA_DESCRIPTORS,   /* Received and not yet closed. Each load in progress counts as one more. */
    QUOTA_COUNT,
};

struct user {
    uid_t uid;
    int priority_cap;
    size_t queue_requests;
    size_t queue_bytes;
    atomic_size_t limits[QUOTA_COUNT];
    atomic_size_t held[QUOTA_COUNT];
    atomic_size_t references;
    struct list link;
};

struct users;

/* The config is borrowed until the next users_configure(). The memory limit must be set by now. */
status *users_new(const struct config *config, struct users **out_users);
void users_free(struct users *users);
void users_configure(struct users *users, const struct config *config);

status *users_acquire(struct users *users, uid_t uid, struct user **out_user);

/* These four work on any thread. The first two accept NULL. */
struct user *user_ref(struct user *user);
void user_unref(struct user *user);

/* The failure names the limit. */
status *user_charge(struct user *user, enum quota quota, size_t amount);
void user_release(struct user *user, enum quota quota, size_t amount);
