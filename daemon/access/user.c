#include "daemon/access/user.h"

#include "daemon/access/process.h"
#include "mem/shared.h"

#include <stdio.h>

enum {
    MAX_DESCRIPTORS = 512,
    /* A call may be an idle stream, or a reply on its way out, and so no request in hand. */
    GRPC_CALLS_PER_REQUEST = 4,
};

struct users {
    const struct config *config;
    /* Holds a reference on each. Those that nothing else refers to are dropped at the next look-up. */
    struct list all;
    void (*on_crowding)(void *context);
    void *context;
};

static size_t or_unlimited(size_t limit)
{
    return limit ? limit : SIZE_MAX / 2;
}

static void configure(struct user *user, const struct config *config)
{
    const struct config_user *settings = config_user_find(config, user->uid);

    user->priority_cap = settings->priority_cap;
    user->queue_requests = settings->limits.queue_requests;
    user->queue_bytes = or_unlimited(settings->limits.queue_bytes);
    user->limits[QUOTA_CONNECTIONS] = settings->limits.connections;
    user->limits[QUOTA_HANDLES] = settings->limits.handles;
    user->limits[QUOTA_MODELS] = settings->limits.models;
    /* By default no one user's tensors can crowd out everybody's models and workspaces. */
    user->limits[QUOTA_SHARED_BYTES] =
        settings->limits.shared_bytes ? settings->limits.shared_bytes : budget_stats().limit_bytes / 2;
    user->limits[QUOTA_SHARED_BUFFERS] = SHARED_MAX_BUFFERS / 2;
    user->limits[QUOTA_MESSAGE_BYTES] = budget_stats().limit_bytes / 4;
    user->limits[QUOTA_DESCRIPTORS] = MAX_DESCRIPTORS;
    user->limits[QUOTA_GRPC_CALLS] = GRPC_CALLS_PER_REQUEST * user->queue_requests;
}

status *users_new(const struct config *config, struct users **out_users)
{
    struct users *users = malloc(sizeof *users);

    TRY_ALLOC(users);
    *users = (struct users){ .config = config };
    list_init(&users->all);
    *out_users = users;
    return NULL;
}

void users_free(struct users *users)
{
    LIST_FOR_EACH_SAFE(struct user, user, &users->all, link)
        user_unref(user);
    free(users);
}

void users_configure(struct users *users, const struct config *config)
{
    users->config = config;
    LIST_FOR_EACH(struct user, user, &users->all, link)
        configure(user, config);
}

void users_on_crowding(struct users *users, void (*notice)(void *context), void *context)
{
    users->on_crowding = notice;
    users->context = context;
}

const struct user *users_next(const struct users *users, const struct user *previous)
{
    return previous ? LIST_NEXT(&users->all, previous, link) : LIST_FIRST(&users->all, struct user, link);
}

status *users_acquire(struct users *users, uid_t uid, struct user **out_user)
{
    LIST_FOR_EACH_SAFE(struct user, user, &users->all, link) {
        if (user->uid == uid) {
            *out_user = user_ref(user);
            return NULL;
        }
        if (user->references == 1 && !activity_is_recent(&user->activity)) {
            list_remove(&user->link);
            user_unref(user);
        }
    }

    struct user *user = calloc(1, sizeof *user);
    TRY_ALLOC(user);
    user->uid = uid;
    user->references = 2;
    user->on_crowding = users->on_crowding;
    user->context = users->context;
    list_init(&user->processes);
    configure(user, users->config);
    list_append(&users->all, &user->link);
    *out_user = user;
    return NULL;
}

struct user *user_ref(struct user *user)
{
    if (user)
        user->references++;
    return user;
}

void user_unref(struct user *user)
{
    if (!user || --user->references > 0)
        return;
    LIST_FOR_EACH_SAFE(struct process, process, &user->processes, link)
        free(process);
    free(user);
}

static const struct {
    const char *what;
    enum status_code code;
    bool is_bytes;
} kinds[QUOTA_COUNT] = {
    [QUOTA_CONNECTIONS] = { "connections", STATUS_OVERLOADED },
    [QUOTA_HANDLES] = { "handles", STATUS_TOO_LARGE },
    [QUOTA_SHARED_BYTES] = { "shared memory (shared_bytes)", STATUS_TOO_LARGE, true },
    [QUOTA_MODELS] = { "models", STATUS_TOO_LARGE },
    [QUOTA_SHARED_BUFFERS] = { "shared buffers", STATUS_TOO_LARGE },
    [QUOTA_MESSAGE_BYTES] = { "requests and replies in transit", STATUS_OVERLOADED, true },
    [QUOTA_DESCRIPTORS] = { "loads and descriptors in hand", STATUS_OVERLOADED },
    [QUOTA_GRPC_CALLS] = { "open gRPC calls (see queue_requests)", STATUS_OVERLOADED },
};

bool quota_is_bytes(enum quota quota)
{
    return kinds[quota].is_bytes;
}

enum status_code quota_full_code(enum quota quota)
{
    return kinds[quota].code;
}

status *user_refusal(const struct user *user, enum quota quota, size_t amount, enum status_code code,
                     bool is_share)
{
    const char *part = is_share ? "this process's share of " : "";
    size_t limit = user->limits[quota];
    char who[32] = "TCP clients";

    if (user->uid != REMOTE_UID)
        snprintf(who, sizeof who, "user %u", (unsigned)user->uid);
    if (!kinds[quota].is_bytes)
        return status_new(code, "%sthe limit of %zu %s for %s is reached", part, limit, kinds[quota].what,
                          who);
    return status_new(code, "%s more would pass %sthe limit of %s of %s for %s, who holds %s",
                      bytes_text(amount).text, part, bytes_text(limit).text, kinds[quota].what, who,
                      bytes_text(user->held[quota]).text);
}

status *user_charge(struct user *user, enum quota quota, size_t amount)
{
    size_t limit = user->limits[quota];
    size_t before = user->held[quota];

    do {
        if (amount > limit || before > limit - amount)
            return user_refusal(user, quota, amount, amount > limit ? STATUS_TOO_LARGE : kinds[quota].code,
                                false);
    } while (!atomic_compare_exchange_weak(&user->held[quota], &before, before + amount));
    return NULL;
}

void user_release(struct user *user, enum quota quota, size_t amount)
{
    user->held[quota] -= amount;
}
