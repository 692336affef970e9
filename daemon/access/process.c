#include "daemon/access/process.h"

#include "base/clock.h"

enum {
    /* For each user. Whoever connects anew for each request must still show in the statistics. */
    MAX_DEPARTED = 64
};

/* The list is in the order of last connection, so the newest are kept. */
static void forget_departed(struct user *user)
{
    size_t departed = 0;

    for (struct list *link = user->processes.previous; link != &user->processes;) {
        struct process *process = CONTAINER_OF(link, struct process, link);

        link = link->previous;
        if (process->references == 0 && process->held[QUOTA_MODELS] == 0 &&
            (!activity_is_recent(&process->activity) || ++departed > MAX_DEPARTED)) {
            list_remove(&process->link);
            free(process);
        }
    }
}

status *process_acquire(struct user *user, uint64_t id, struct process **out_process)
{
    LIST_FOR_EACH(struct process, process, &user->processes, link) {
        if (process->id == id) {
            list_remove(&process->link);
            list_append(&user->processes, &process->link);
            *out_process = process_ref(process);
            return NULL;
        }
    }
    forget_departed(user);

    struct process *process = calloc(1, sizeof *process);
    TRY_ALLOC(process);
    process->user = user;
    process->id = id;
    process->activity.parent = &user->activity;
    process->account.parent = &user->account;
    list_append(&user->processes, &process->link);
    *out_process = process_ref(process);
    return NULL;
}

struct process *process_ref(struct process *process)
{
    user_ref(process->user);
    process->references++;
    return process;
}

void process_unref(struct process *process)
{
    struct user *user = process->user;

    process->references--;
    user_unref(user);
}

size_t process_limit(const struct process *process, enum quota quota)
{
    size_t limit = process->user->limits[quota];

    return limit - limit / SPARED_PART;
}

static status *check_share(struct process *process, enum quota quota, size_t amount)
{
    struct user *user = process->user;
    size_t limit = user->limits[quota];
    size_t left = limit - MIN((size_t)user->held[quota], limit);
    size_t alone = process_limit(process, quota);

    if (amount > alone)
        return user_refusal(user, quota, amount, STATUS_TOO_LARGE, amount <= limit);

    /* The last of something that is counted would otherwise be spared by everybody. */
    size_t own = process->held[quota] + amount;
    if (amount + (own == 1 ? 0 : MIN(own, limit / SPARED_PART)) <= left)
        return NULL;

    enum status_code code = own > alone ? quota_full_code(quota) : STATUS_OVERLOADED;
    if (code == STATUS_OVERLOADED && quota_is_bytes(quota)) {
        process->crowded_ns = clock_now_ns();
        if (user->on_crowding)
            user->on_crowding(user->context);
    }
    return user_refusal(user, quota, amount, code, amount <= left);
}

/* A few small requests always get in, or a process whose runs fill the memory could not even queue one. */
static status *check_memory(struct process *process, enum quota quota, size_t bytes)
{
    if (quota == QUOTA_SHARED_BYTES)
        return budget_check_share(&process->account, MEMORY_SHARED, bytes);
    if (quota == QUOTA_MESSAGE_BYTES && process->held[quota] + bytes > budget_reserve_bytes() / 16)
        return budget_check_share(&process->account, MEMORY_MESSAGES, bytes);
    return NULL;
}

static void hold(struct process *process, enum quota quota, size_t amount)
{
    process->held[quota] += amount;
    if (quota_is_bytes(quota))
        account_add(&process->account, amount);
}

status *process_charge(struct process *process, enum quota quota, size_t amount)
{
    TRY(check_share(process, quota, amount));
    TRY(check_memory(process, quota, amount));
    TRY(user_charge(process->user, quota, amount));
    hold(process, quota, amount);
    return NULL;
}

status *process_charge_reply(struct process *process, size_t bytes)
{
    struct user *user = process->user;
    status *failure = check_share(process, QUOTA_MESSAGE_BYTES, bytes);

    if (status_code(failure) == STATUS_TOO_LARGE ||
        (failure && user->held[QUOTA_MESSAGE_BYTES] + bytes > 2 * user->limits[QUOTA_MESSAGE_BYTES]))
        return failure;
    status_free(failure);
    if (bytes > budget_reserve_bytes() / 16)
        TRY(check_memory(process, QUOTA_MESSAGE_BYTES, bytes));
    user->held[QUOTA_MESSAGE_BYTES] += bytes;
    hold(process, QUOTA_MESSAGE_BYTES, bytes);
    return NULL;
}

void process_release(struct process *process, enum quota quota, size_t amount)
{
    if (quota_is_bytes(quota))
        account_subtract(&process->account, amount);
    process->held[quota] -= amount;
    user_release(process->user, quota, amount);
}
