#include "daemon/metrics/callers.h"

#include "base/arithmetic.h"

#include <math.h>

static void add_rounded(cJSON *json, const char *key, double value)
{
    json_add_take(json, key, cJSON_CreateNumber(round(value * 1e4) / 1e4));
}

static void add_load(cJSON *json, const struct activity *activity, const struct account *account, int threads)
{
    struct activity_rates rates = activity_rates(activity);

    json_add_uint(json, "requests", activity->requests);
    json_add_uint(json, "errors", activity->errors);
    json_add_uint(json, "core_ns", activity->core_ns);
    add_rounded(json, "rate", rates.requests);
    add_rounded(json, "error_rate", rates.errors);
    add_rounded(json, "core_share", MIN(rates.cores / threads, 1));
    json_add_uint(json, "memory_bytes", account->bytes);
    json_add_uint(json, "queued", activity->in_hand);
}

static void add_process(cJSON *json, const struct process *process, int threads)
{
    if (process->user->uid == REMOTE_UID) {
        json_add_string(json, "address", process->name);
    } else {
        json_add_int(json, "pid", process->pid);
        json_add_string(json, "name", process->name);
    }
    json_add_uint(json, "connections", process->held[QUOTA_CONNECTIONS]);
    add_load(json, &process->activity, &process->account, threads);
}

static void add_user(cJSON *json, const struct user *user, int threads)
{
    if (user->uid == REMOTE_UID)
        json_add_string(json, "uid", NULL);
    else
        json_add_uint(json, "uid", user->uid);
    json_add_uint(json, "connections", user->held[QUOTA_CONNECTIONS]);
    add_load(json, &user->activity, &user->account, threads);

    cJSON *processes = json_add_array(json, "processes");

    LIST_FOR_EACH(struct process, process, &user->processes, link)
        if (process->held[QUOTA_CONNECTIONS] || activity_is_recent(&process->activity))
            add_process(json_add_object(processes, NULL), process, threads);
}

void callers_add_json(cJSON *array, const struct users *users, const struct peer *viewer, int threads)
{
    for (const struct user *user = NULL; (user = users_next(users, user));)
        if ((viewer->is_admin || user == viewer->user) &&
            (user->held[QUOTA_CONNECTIONS] || user->account.bytes || activity_is_recent(&user->activity)))
            add_user(json_add_object(array, NULL), user, threads);
}
