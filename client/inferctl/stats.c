/* The command stats. It prints whatever the daemon reports, so a newer daemon's counters show too. */
#include "client/inferctl/callers.h"
#include "client/inferctl/commands.h"
#include "client/inferctl/output.h"

#include <string.h>

enum {
    WRAP_AFTER_BYTES = 60
};

static void append_counter(struct text *text, const cJSON *counter)
{
    const char *key = counter->string;
    const char *unit = strrchr(key, '_') ?: key;

    if (cJSON_IsString(counter))
        text_printf(text, "%s %s", key, counter->valuestring);
    else if (cJSON_IsBool(counter))
        text_printf(text, "%s %s", key, cJSON_IsTrue(counter) ? "yes" : "no");
    else if (strstr(unit, "bytes") && counter->valuedouble >= 1024)
        text_printf(text, "%s %s", key, bytes_text((size_t)counter->valuedouble).text);
    else if (strcmp(unit, "_ns") == 0)
        text_printf(text, "%.*s %.1f s", (int)(unit - key), key, counter->valuedouble * 1e-9);
    else
        text_printf(text, "%s %.15g", key, counter->valuedouble);
}

static void add_group(struct columns *columns, const cJSON *group)
{
    SCOPED_FINI(text_fini) struct text line = { 0 };
    const char *title = group->string;

    JSON_FOR_EACH(counter, group) {
        append_counter(&line, counter);
        text_append_string(&line, counter->next ? "," : "");
        if (counter->next && line.length < WRAP_AFTER_BYTES) {
            text_append_string(&line, " ");
            continue;
        }
        columns_add(columns, "%s", title);
        columns_add(columns, "%s", text_string(&line));
        text_truncate(&line, 0);
        title = "";
    }
}

static status *print_groups(const cJSON *stats)
{
    SCOPED_FINI(columns_fini) struct columns columns = { "ll" };

    JSON_FOR_EACH(group, stats)
        if (cJSON_IsObject(group))
            add_group(&columns, group);
    return columns_print(&columns, "");
}

static status *print_models(const cJSON *models)
{
    SCOPED_FINI(columns_fini) struct columns columns = { "lrrrrrrr" };

    if (cJSON_GetArraySize(models) == 0)
        return NULL;
    columns_add_titles(&columns,
                       "MODEL VERSION WEIGHTS REQUESTS ERRORS QUEUED QUEUE/REQUEST COMPUTE/REQUEST");
    JSON_FOR_EACH(model, models) {
        double requests = json_number(model, "requests");
        double ms_per_ns = requests > 0 ? 1e-6 / requests : 0;

        columns_add(&columns, "%s", json_string(model, "name"));
        columns_add(&columns, "%.0f", json_number(model, "version"));
        columns_add(&columns, "%s", bytes_text((size_t)json_number(model, "weight_bytes")).text);
        columns_add(&columns, "%.0f", requests);
        columns_add(&columns, "%.0f", json_number(model, "errors"));
        columns_add(&columns, "%.0f", json_number(model, "queued"));
        columns_add(&columns, "%.3f ms", json_number(model, "queue_ns") * ms_per_ns);
        columns_add(&columns, "%.3f ms", json_number(model, "compute_ns") * ms_per_ns);
    }
    putchar('\n');
    return columns_print(&columns, "");
}

static status *stats(const struct arguments *arguments)
{
    SCOPED(inferd_close) inferd_client *client = NULL;
    SCOPED(cJSON_Delete) cJSON *counters = NULL;

    TRY(command_connect(arguments, &client));
    TRY(stats_fetch(client, &counters));
    if (arguments->json)
        return json_print(counters);
    TRY(print_groups(counters));
    TRY(print_models(json_member(counters, "models")));
    return callers_print(counters, SIZE_MAX);
}

const struct command command_stats = {
    .name = "stats",
    .operands = "",
    .summary = "Show the counters of caches, buffers, memory, models and callers",
    .run = stats,
};
