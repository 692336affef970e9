#include "client/inferctl/callers.h"

#include "base/arithmetic.h"
#include "base/process_name.h"

#include <pwd.h>

static status *set_name(cJSON *caller, const char *name)
{
    SCOPED_FINI(text_fini) struct text printable = { 0 };

    text_append_printable(&printable, name);
    cJSON_DeleteItemFromObjectCaseSensitive(caller, "name");
    TRY_ALLOC(cJSON_AddStringToObject(caller, "name", text_string(&printable)));
    return text_status(&printable);
}

/* A look-up of a user can block, so the daemon makes none. */
static status *name_user(cJSON *user)
{
    if (!cJSON_IsNumber(json_member(user, "uid")))
        return set_name(user, "(TCP)");

    uid_t uid = (uid_t)json_number(user, "uid");
    const struct passwd *account = getpwuid(uid);
    char number[24];

    snprintf(number, sizeof number, "%u", (unsigned)uid);
    return set_name(user, account ? account->pw_name : number);
}

/* The system service's sandbox hides other users' processes from it. */
static status *name_process(cJSON *process)
{
    pid_t pid = (pid_t)json_number(process, "pid");

    return pid && !*json_string(process, "name") ? set_name(process, process_name(pid).text) : NULL;
}

static int busiest_first(const void *a, const void *b)
{
    static const char *const keys[] = { "core_share", "rate", "queued", "memory_bytes" };

    for (size_t i = 0; i < ARRAY_COUNT(keys); i++) {
        double lead = json_number(*(cJSON *const *)a, keys[i]) - json_number(*(cJSON *const *)b, keys[i]);

        if (lead != 0)
            return lead > 0 ? -1 : 1;
    }
    return 0;
}

static status *name_and_sort(cJSON *array, status *(*name)(cJSON *caller))
{
    size_t count = (size_t)cJSON_GetArraySize(array);
    SCOPED(free) void *storage = calloc(count + 1, sizeof(cJSON *));
    cJSON **callers = storage;

    TRY_ALLOC(callers);
    for (cJSON *caller = cJSON_GetArrayItem(array, 0); caller; caller = caller->next)
        TRY(name(caller));
    for (size_t i = 0; i < count; i++)
        callers[i] = cJSON_DetachItemFromArray(array, 0);
    qsort(storage, count, sizeof(cJSON *), busiest_first);
    for (size_t i = 0; i < count; i++)
        cJSON_AddItemToArray(array, callers[i]);
    return NULL;
}

status *stats_fetch(inferd_client *client, cJSON **out_stats)
{
    SCOPED(cJSON_Delete) cJSON *stats = NULL;
    char *text;

    TRY_CLIENT(inferd_stats(client, &text));
    TRY(json_parse_take(text, &stats));

    cJSON *users = cJSON_GetObjectItemCaseSensitive(stats, "users");

    JSON_FOR_EACH(user, users)
        TRY(name_and_sort(cJSON_GetObjectItemCaseSensitive(user, "processes"), name_process));
    TRY(name_and_sort(users, name_user));
    *out_stats = TAKE(stats);
    return NULL;
}

size_t callers_count(const cJSON *stats)
{
    size_t count = 0;

    JSON_FOR_EACH(user, json_member(stats, "users"))
        count += 1 + (size_t)cJSON_GetArraySize(json_member(user, "processes"));
    return count;
}

static void add_row(struct columns *columns, const char *indent, const cJSON *caller)
{
    columns_add(columns, "%s%s%s", indent, json_string(caller, "name"), json_string(caller, "address"));
    if (json_number(caller, "pid") > 0)
        columns_add(columns, "%.0f", json_number(caller, "pid"));
    else
        columns_add(columns, "-");
    columns_add(columns, "%.1f", json_number(caller, "rate"));
    columns_add(columns, "%.1f", json_number(caller, "error_rate"));
    columns_add(columns, "%.0f%%", 100 * json_number(caller, "core_share"));
    columns_add(columns, "%s", bytes_text((size_t)json_number(caller, "memory_bytes")).text);
    columns_add(columns, "%.0f", json_number(caller, "queued"));
}

status *callers_print(const cJSON *stats, size_t max_rows)
{
    SCOPED_FINI(columns_fini) struct columns columns = { "lrrrrrr" };
    const cJSON *users = json_member(stats, "users");
    size_t users_left = (size_t)cJSON_GetArraySize(users);
    bool all_fit = callers_count(stats) <= max_rows;

    if (users_left == 0)
        return NULL;
    columns_add_titles(&columns, "CALLER PID RATE ERRORS CORES MEMORY IN-HAND");
    for (const cJSON *user = users->child; user && max_rows > 0; user = user->next, users_left--) {
        const cJSON *process = cJSON_GetArrayItem(json_member(user, "processes"), 0);
        size_t share = all_fit ? max_rows : MIN(MAX(max_rows / users_left, 2), max_rows);
        size_t rows = 1;

        add_row(&columns, "", user);
        for (; process && rows < share; process = process->next, rows++)
            add_row(&columns, "  ", process);
        max_rows -= rows;
    }
    putchar('\n');
    return columns_print(&columns, "");
}
