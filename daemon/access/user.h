/* The users who are connected or own a model, and what each of them holds. */
#pragma once

#include "daemon/access/activity.h"
#include "daemon/config/config.h"
#include "mem/claim.h"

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
    QUOTA_GRPC_CALLS,
    QUOTA_COUNT,
};

struct user {
    uid_t uid;
    int priority_cap;
    size_t queue_requests;
    size_t queue_bytes;
    atomic_size_t limits[QUOTA_COUNT];
    atomic_size_t held[QUOTA_COUNT];
    struct account account; /* Their private models, and all that their processes hold. */
    struct activity activity;
    struct list processes; /* Of struct process; the loop's. Those without references are gone. */
    int64_t crowded_ns;    /* When the loop last saw one of those in want of a quota. */
    void (*on_crowding)(void *context);
    void *context;
    atomic_size_t references;
    struct list link;
};

struct users;

/* The config is borrowed until the next users_configure(). The memory limit must be set by now. */
status *users_new(const struct config *config, struct users **out_users);
void users_free(struct users *users);
void users_configure(struct users *users, const struct config *config);

/* `notice` is called, on any thread, when a quota refuses bytes that could be had later. Set it before the
 * first user. */
void users_on_crowding(struct users *users, void (*notice)(void *context), void *context);

/* All of them, starting from NULL. Some may hold nothing any more. */
const struct user *users_next(const struct users *users, const struct user *previous);

status *users_acquire(struct users *users, uid_t uid, struct user **out_user);

/* The rest works on any thread. The first two accept NULL. */
struct user *user_ref(struct user *user);
void user_unref(struct user *user);

/* For what outlives a process; the rest goes through process_charge(). The failure names the limit. */
status *user_charge(struct user *user, enum quota quota, size_t amount);
void user_release(struct user *user, enum quota quota, size_t amount);

bool quota_is_bytes(enum quota quota);

/* For one who has filled the quota alone: STATUS_OVERLOADED if that passes by itself. */
enum status_code quota_full_code(enum quota quota);

/* `is_share` says that the limit is reached for one process, and not for all of the user's. */
status *user_refusal(const struct user *user, enum quota quota, size_t amount, enum status_code code,
                     bool is_share);
