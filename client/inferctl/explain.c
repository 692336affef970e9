/* The command explain. A plan can depend on data, so it shows the steps of a real, traced run. */
#include "base/arithmetic.h"
#include "base/clock.h"
#include "client/inferctl/commands.h"
#include "client/inferctl/files.h"
#include "client/inferctl/inputs.h"
#include "client/inferctl/steps.h"

#include <string.h>

enum {
    MIN_PROFILE_RUNS = 3,
    MAX_PROFILE_RUNS = 51,
};

#define PROFILE_NS NS_PER_S

struct sample {
    uint64_t compute_ns;
    char *trace;
};

struct samples {
    struct sample items[MAX_PROFILE_RUNS];
    size_t count;
};

static void samples_fini(struct samples *samples)
{
    while (samples->count > 0)
        free(samples->items[--samples->count].trace);
}

static status *take_sample(inferd_client *client, const struct inferd_request *request,
                           struct samples *samples)
{
    SCOPED(inferd_result_free) inferd_result *result = NULL;
    struct sample *sample = &samples->items[samples->count];

    TRY_CLIENT(inferd_infer(client, request, &result));
    sample->compute_ns = inferd_result_compute_ns(result);
    TRY_ALLOC(sample->trace = strdup(inferd_result_trace(result) ?: "[]"));
    samples->count++;
    return NULL;
}

static int fastest_first(const void *a, const void *b)
{
    uint64_t first = ((const struct sample *)a)->compute_ns;
    uint64_t second = ((const struct sample *)b)->compute_ns;

    return (first > second) - (first < second);
}

/* The first run plans and compiles, so a profile drops it. It keeps the run of median time whole, since
 * steps taken from different runs would not add up to a timeline. */
static status *trace_runs(inferd_client *client, const struct inferd_request *request, bool is_timed,
                          cJSON *report)
{
    SCOPED_FINI(samples_fini) struct samples samples = { 0 };
    cJSON *steps;

    TRY(take_sample(client, request, &samples));
    if (is_timed) {
        int64_t end_ns = clock_now_ns() + PROFILE_NS;

        samples_fini(&samples);
        while (samples.count < (clock_now_ns() < end_ns ? MAX_PROFILE_RUNS : MIN_PROFILE_RUNS))
            TRY(take_sample(client, request, &samples));
        qsort(samples.items, samples.count, sizeof *samples.items, fastest_first);
    }

    struct sample *median = &samples.items[samples.count / 2];

    TRY_ALLOC(cJSON_AddNumberToObject(report, "runs", (double)samples.count));
    TRY_ALLOC(cJSON_AddNumberToObject(report, "compute_ns", (double)median->compute_ns));
    TRY(json_parse_take(TAKE(median->trace), &steps));
    cJSON_AddItemToObjectCS(report, "steps", steps);
    return steps_account(report);
}

static status *make_inputs(const struct arguments *arguments, struct input_maker *maker,
                           struct inputs *out_inputs)
{
    size_t cursor = 0;

    for (size_t i = 1; i < arguments->operand_count; i++)
        TRY(input_maker_set_file(maker, arguments->operands[i]));
    for (const char *shape; (shape = argument_next(arguments, "shape", &cursor));)
        TRY(input_maker_set_shape(maker, shape));
    return input_maker_make(maker, &(uint64_t){ 0 }, out_inputs);
}

static status *report_inputs(const struct inputs *inputs, cJSON *report)
{
    cJSON *list = cJSON_AddArrayToObject(report, "inputs");

    TRY_ALLOC(list);
    for (const struct inferd_value *input = inputs->values; input < inputs->values + inputs->count; input++) {
        struct shape shape = value_shape(input);
        cJSON *entry = cJSON_CreateObject();

        TRY_ALLOC(cJSON_AddItemToArray(list, entry));
        TRY_ALLOC(cJSON_AddStringToObject(entry, "name", input->name));
        TRY_ALLOC(cJSON_AddStringToObject(entry, "dtype", dtype_name((enum dtype)input->dtype)));
        TRY_ALLOC(cJSON_AddRawToObject(entry, "shape", shape_text(&shape).text));
    }
    return NULL;
}

static status *print_report(const cJSON *report, bool is_timed)
{
    JSON_FOR_EACH(input, json_member(report, "inputs"))
        print_line(stdout, "input %s: %s %s", json_string(input, "name"), json_string(input, "dtype"),
                   json_member(input, "shape")->valuestring);
    putchar('\n');
    TRY(steps_print(report, is_timed));
    if (is_timed)
        printf("\nThis run, the median of %.0f, took %.3f ms in the daemon.\n", json_number(report, "runs"),
               json_number(report, "compute_ns") * 1e-6);
    return NULL;
}

static status *show_plan(const struct arguments *arguments, inferd_client *client,
                         struct inferd_request request)
{
    const char *trace_path = argument_value(arguments, "trace");
    bool is_timed = trace_path || argument_value(arguments, "profile");
    SCOPED(cJSON_Delete) cJSON *report = cJSON_CreateObject();
    SCOPED(cJSON_Delete) cJSON *info = NULL;
    SCOPED(input_maker_free) struct input_maker *maker = NULL;
    SCOPED_FINI(inputs_fini) struct inputs inputs = { 0 };

    TRY(json_fetch_info(client, request.model, request.version, &info));
    TRY(input_maker_new(json_member(info, "inputs"), &maker));
    TRY_CONTEXT(make_inputs(arguments, maker, &inputs), "model \"%s\"", request.model);
    request.inputs = inputs.values;
    request.input_count = inputs.count;
    TRY_ALLOC(cJSON_AddStringToObject(report, "model", request.model));
    TRY(report_inputs(&inputs, report));

    status *failure = trace_runs(client, &request, is_timed, report);

    if (status_code(failure) == STATUS_INVALID_ARGUMENT && arguments->operand_count == 1)
        return status_context(failure, "on made-up inputs, which --shape or NAME=FILE.npy can replace");
    TRY(failure);
    if (trace_path)
        TRY(steps_write_trace(json_member(report, "steps"), request.model, trace_path));
    if (trace_path && strcmp(trace_path, "-") == 0)
        return NULL;
    return arguments->json ? json_print(report) : print_report(report, is_timed);
}

static status *explain(const struct arguments *arguments)
{
    struct inferd_request request = { .size = sizeof request,
                                      .model = arguments->operands[0],
                                      .flags = INFERD_TRACE };
    const char *dump_path = argument_value(arguments, "dump");
    SCOPED(inferd_close) inferd_client *client = NULL;
    SCOPED(free) char *graph = NULL;

    TRY(argument_model_version(arguments, &request.version));
    TRY(command_connect(arguments, &client));
    if (!dump_path)
        return show_plan(arguments, client, request);
    TRY_CLIENT(inferd_dump(client, request.model, request.version, &graph));
    TRY(file_write_string(dump_path, graph));
    /* The graph needs no run, so a dump alone works also where no inputs can be made up. */
    if (arguments->operand_count > 1 || argument_value(arguments, "shape") ||
        argument_value(arguments, "profile") || argument_value(arguments, "trace") ||
        (arguments->json && strcmp(dump_path, "-") != 0))
        return show_plan(arguments, client, request);
    return NULL;
}

const struct command command_explain = {
    .name = "explain",
    .operands = "MODEL [NAME=FILE.npy]...",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .summary = "Show the steps that a model runs as, and where its time goes",
    .options =
        (const struct command_option[]){
            { "shape", "NAME=1x128", "an input's shape; may be repeated" },
            { "profile", NULL, "add each step's time, share and GFLOP/s" },
            { "trace", "FILE", "profile, and write a trace that Perfetto opens" },
            { "dump", "FILE", "write the optimised graph as text; - is standard output" },
            MODEL_VERSION_OPTION,
            { 0 },
        },
    .run = explain,
};
