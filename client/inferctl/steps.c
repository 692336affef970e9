#include "client/inferctl/steps.h"

#include "base/arithmetic.h"
#include "client/inferctl/files.h"

#include <string.h>

enum {
    SHOWN_NODE_BYTES = 100 /* An attention block can fold in a hundred nodes. --json gives all of them. */
};

struct total {
    const char *operator_name;
    size_t steps;
    double duration_ns;
    double flops;
};

static void add_step(struct total *total, const cJSON *step)
{
    total->steps++;
    total->duration_ns += json_number(step, "duration_ns");
    total->flops += json_number(step, "flops");
}

static void add_timing(struct columns *columns, const struct total *part, const struct total *whole)
{
    columns_add(columns, "%.3f", part->duration_ns * 1e-6);
    columns_add(columns, "%.1f%%", whole->duration_ns > 0 ? 100 * part->duration_ns / whole->duration_ns : 0);
    if (part->flops > 0 && part->duration_ns > 0)
        columns_add(columns, "%.1f", part->flops / part->duration_ns);
    else
        columns_add(columns, "-");
}

/* Exporters name nodes by path, and the folders that a name shares with the one before say nothing new. */
static const char *without_shared_folders(const char *name, const char *previous)
{
    const char *rest = name;

    for (size_t i = 0; name[i] && name[i] == previous[i]; i++)
        if (i > 0 && name[i] == '/')
            rest = name + i + 1;
    return rest;
}

static void append_nodes(struct text *text, const cJSON *step)
{
    const char *node = json_string(step, "node");
    const char *previous = node;
    int hidden = 0;

    text_append_string(text, node);
    JSON_FOR_EACH(fused, json_member(step, "fused")) {
        const char *name = cJSON_GetStringValue(fused) ?: "";

        if (strcmp(name, node) == 0 || strcmp(name, previous) == 0)
            continue;
        if (text->length < SHOWN_NODE_BYTES)
            text_printf(text, " + %s", without_shared_folders(name, previous));
        else
            hidden++;
        previous = name;
    }
    if (hidden)
        text_printf(text, " + %d more", hidden);
}

/* `whole` is NULL without timing. */
static status *print_each(const cJSON *steps, const struct total *whole)
{
    SCOPED_FINI(columns_fini) struct columns columns = { whole ? "rrrrllllrrlll" : "rllllrrlll" };
    int number = 0;

    columns_add_titles(&columns, whole ? "STEP MS SHARE GFLOP/S" : "STEP");
    columns_add_titles(&columns,
                       "OPERATOR SHAPE PRECISION LAYOUT UNITS SKIPPED BACKEND IMPLEMENTATION NODES");
    JSON_FOR_EACH(step, steps) {
        SCOPED_FINI(text_fini) struct text shape = { 0 };
        SCOPED_FINI(text_fini) struct text nodes = { 0 };
        struct total part = { 0 };

        add_step(&part, step);
        text_append_json_shape(&shape, json_member(step, "shape"));
        append_nodes(&nodes, step);
        columns_add(&columns, "%d", ++number);
        if (whole)
            add_timing(&columns, &part, whole);
        columns_add(&columns, "%s", json_string(step, "operator"));
        columns_add(&columns, "%s", text_string(&shape));
        columns_add(&columns, "%s", json_string(step, "precision"));
        columns_add(&columns, "%s", json_string(step, "layout"));
        columns_add(&columns, "%.0f", json_number(step, "units"));
        if (json_number(step, "skipped") > 0)
            columns_add(&columns, "%.0f%%", 100 * json_number(step, "skipped"));
        else
            columns_add(&columns, "-");
        columns_add(&columns, "%s", json_string(step, "backend"));
        columns_add(&columns, "%s", json_string(step, "implementation"));
        columns_add(&columns, "%s", text_string(&nodes));
    }
    return columns_print(&columns, "");
}

static int slowest_first(const void *a, const void *b)
{
    double difference = ((const struct total *)b)->duration_ns - ((const struct total *)a)->duration_ns;

    return (difference > 0) - (difference < 0);
}

static void add_overhead(struct columns *columns, const char *name, double duration_ns,
                         const struct total *whole)
{
    columns_add(columns, "%s", name);
    columns_add(columns, "-");
    add_timing(columns, &(struct total){ .duration_ns = duration_ns }, whole);
}

static void add_total(struct columns *columns, const struct total *total, const struct total *whole)
{
    columns_add(columns, "%s", total->operator_name);
    columns_add(columns, "%zu", total->steps);
    add_timing(columns, total, whole);
}

static status *print_totals(const cJSON *report, const struct total *whole)
{
    const cJSON *steps = json_member(report, "steps");
    SCOPED_FINI(columns_fini) struct columns columns = { "lrrrr" };
    SCOPED(free) struct total *totals = calloc(whole->steps + 1, sizeof *totals);
    size_t count = 0;

    TRY_ALLOC(totals);
    JSON_FOR_EACH(step, steps) {
        const char *name = json_string(step, "operator");
        size_t index = 0;

        while (index < count && strcmp(totals[index].operator_name, name) != 0)
            index++;
        count += index == count;
        totals[index].operator_name = name;
        add_step(&totals[index], step);
    }
    qsort(totals, count, sizeof *totals, slowest_first);
    columns_add_titles(&columns, "OPERATOR STEPS MS SHARE GFLOP/S");
    for (size_t i = 0; i < count; i++)
        add_total(&columns, &totals[i], whole);
    add_overhead(&columns, "(between steps)", json_number(report, "between_steps_ns"), whole);
    add_overhead(&columns, "(tracing)", json_number(report, "tracing_ns"), whole);
    add_total(&columns, whole, whole);
    putchar('\n');
    return columns_print(&columns, "");
}

status *steps_account(cJSON *report)
{
    double steps_ns = 0;
    double tracing_ns = 0;

    JSON_FOR_EACH(step, json_member(report, "steps")) {
        steps_ns += json_number(step, "duration_ns");
        tracing_ns += json_number(step, "tracing_ns");
    }

    double rest_ns = MAX(json_number(report, "compute_ns") - steps_ns, 0);

    tracing_ns = MIN(tracing_ns, rest_ns);
    TRY_ALLOC(cJSON_AddNumberToObject(report, "steps_ns", steps_ns));
    TRY_ALLOC(cJSON_AddNumberToObject(report, "between_steps_ns", rest_ns - tracing_ns));
    TRY_ALLOC(cJSON_AddNumberToObject(report, "tracing_ns", tracing_ns));
    return NULL;
}

status *steps_print(const cJSON *report, bool is_timed)
{
    const cJSON *steps = json_member(report, "steps");
    struct total whole = { "all" };

    JSON_FOR_EACH(step, steps)
        add_step(&whole, step);
    whole.duration_ns = json_number(report, "compute_ns");
    TRY(print_each(steps, is_timed ? &whole : NULL));
    JSON_FOR_EACH(step, steps) {
        if (!json_member(step, "padding"))
            continue;
        putchar('\n');
        print_line(stdout, "Padding is %s.", json_string(step, "padding"));
        break;
    }
    return is_timed ? print_totals(report, &whole) : NULL;
}

status *steps_write_trace(const cJSON *steps, const char *model, const char *path)
{
    SCOPED_FINI(text_fini) struct text json = { 0 };

    text_append_string(&json,
                       "{\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":1,\"tid\":1,"
                       "\"args\":{\"name\":");
    text_append_json(&json, model);
    text_append_string(&json, "}}");
    JSON_FOR_EACH(step, steps) {
        SCOPED(free) char *details = cJSON_PrintUnformatted(step);

        TRY_ALLOC(details);
        text_append_string(&json, ",\n{\"ph\":\"X\",\"name\":");
        text_append_json(&json, json_string(step, "operator"));
        text_printf(&json, ",\"pid\":1,\"tid\":1,\"ts\":%.3f,\"dur\":%.3f,\"args\":%s}",
                    json_number(step, "start_ns") * 1e-3, json_number(step, "duration_ns") * 1e-3, details);
    }
    text_append_string(&json, "\n]}\n");
    TRY(text_status(&json));
    return file_write_string(path, json.data);
}
