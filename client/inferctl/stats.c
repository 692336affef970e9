/* The command stats. It prints whatever the daemon reports, so a newer daemon's counters show too. */
#include "client/inferctl/commands.h"
#include "client/inferctl/output.h"

#include <string.h>

static void append_value(struct text *text, const cJSON *value)
{
    if (cJSON_IsString(value))
        text_append_string(text, value->valuestring);
    else if (cJSON_IsBool(value))
        text_append_string(text, cJSON_IsTrue(value) ? "yes" : "no");
    else if (strstr(value->string, "bytes"))
        text_append_string(text, bytes_text((size_t)value->valuedouble).text);
    else
        text_printf(text, "%.15g", value->valuedouble);
}

static status *print_groups(const cJSON *stats)
{
    SCOPED_FINI(columns_fini) struct columns columns = { "ll" };

    JSON_FOR_EACH(group, stats) {
        SCOPED_FINI(text_fini) struct text line = { 0 };

        if (cJSON_IsArray(group))
            continue;
        if (!cJSON_IsObject(group))
            append_value(&line, group);
        JSON_FOR_EACH(counter, group) {
            text_printf(&line, "%s%s ", line.length ? ", " : "", counter->string);
            append_value(&line, counter);
        }
        columns_add(&columns, "%s", group->string);
        columns_add(&columns, "%s", text_string(&line));
    }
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
    char *text;

    TRY(command_connect(arguments, &client));
    TRY_CLIENT(inferd_stats(client, &text));
    TRY(json_parse_take(text, &counters));
    if (arguments->json)
        return json_print(counters);
    TRY(print_groups(counters));
    return print_models(json_member(counters, "models"));
}

const struct command command_stats = {
    .name = "stats",
    .operands = "",
    .summary = "Show the counters of caches, buffers, memory and models",
    .run = stats,
};
