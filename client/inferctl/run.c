/* The command run: one request, from .npy files. */
#include "base/arithmetic.h"
#include "base/decimal.h"
#include "base/half.h"
#include "base/json_string.h"
#include "client/inferctl/commands.h"
#include "client/inferctl/files.h"
#include "client/inferctl/inputs.h"
#include "client/inferctl/output.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum {
    PREVIEW_ELEMENTS = 10,
    MAX_STEM_BYTES = 200,
};

static char *print_element(char *out, enum dtype dtype, const char *item)
{
    int unused_bits = 64 - 8 * (int)dtype_size(dtype);
    uint64_t bits = 0;
    double wide;

    memcpy(&bits, item, dtype_size(dtype));
    switch (dtype) {
    case DTYPE_BOOL:
        return stpcpy(out, bits ? "true" : "false");
    case DTYPE_F16:
        return decimal_print_f32(out, f16_to_f32((uint16_t)bits));
    case DTYPE_BF16:
        return decimal_print_f32(out, bf16_to_f32((uint16_t)bits));
    case DTYPE_F32:
        return decimal_print_f32(out, f32_from_bits((uint32_t)bits));
    case DTYPE_F64:
        memcpy(&wide, &bits, sizeof wide);
        return decimal_print_f64(out, wide);
    default:
        return dtype_is_signed_integer(dtype)
                   ? decimal_print_i64(out, (int64_t)(bits << unused_bits) >> unused_bits)
                   : decimal_print_u64(out, bits);
    }
}

static void append_value(struct text *json, const struct inferd_value *value, int64_t limit);

static bool holds_values(const struct inferd_value *value)
{
    return value->dtype == INFERD_SEQUENCE || value->dtype == INFERD_MAP;
}

static const char *type_name(const struct inferd_value *value)
{
    if (holds_values(value))
        return value->dtype == INFERD_MAP ? "map" : "sequence";
    return value->dtype == INFERD_NONE ? "none" : dtype_name((enum dtype)value->dtype);
}

static void append_element(struct text *text, const struct inferd_value *value, int64_t index, int64_t limit)
{
    enum dtype dtype = (enum dtype)value->dtype;
    const struct inferd_string *strings = value->data;
    char number[DECIMAL_PRINT_BYTES];

    if (holds_values(value)) {
        text_append_string(text, "{");
        append_value(text, (const struct inferd_value *)value->data + index, limit);
        text_append_string(text, "}");
    } else if (dtype == DTYPE_STRING) {
        text_append_json_bytes(text, strings[index].data, strings[index].length);
    } else {
        char *end = print_element(number, dtype, (const char *)value->data + index * dtype_size(dtype));

        text_append(text, number, (size_t)(end - number));
    }
}

static void append_elements(struct text *text, const struct inferd_value *value, int64_t limit,
                            const char *separator)
{
    struct shape shape = value_shape(value);
    int64_t count = value->dtype == INFERD_NONE ? 0 : shape_count(&shape);

    for (int64_t i = 0; i < MIN(count, limit); i++) {
        text_append_string(text, i ? separator : "");
        append_element(text, value, i, limit);
    }
    if (count > limit)
        text_append_string(text, " ...");
}

static void append_type(struct text *json, const struct inferd_value *value)
{
    struct shape shape = value_shape(value);

    text_printf(json, "\"dtype\":\"%s\",\"shape\":%s,", type_name(value), shape_text(&shape).text);
}

/* The members of a JSON object. */
static void append_value(struct text *json, const struct inferd_value *value, int64_t limit)
{
    append_type(json, value);
    text_append_string(json, "\"data\":[");
    append_elements(json, value, limit, ",");
    text_append_string(json, "]");
}

/* A name from a model must not steer the path, so only letters, digits and a few signs stay. */
static void append_stem(struct text *path, const char *name)
{
    for (size_t i = 0; name[i] && i < MAX_STEM_BYTES; i++) {
        bool is_plain =
            isalnum((unsigned char)name[i]) || (name[i] & 0x80) || (i > 0 && strchr(".-", name[i]));

        text_append(path, is_plain ? &name[i] : "_", 1);
    }
}

static bool is_taken(const struct text *paths, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (strcmp(text_string(&paths[i]), text_string(&paths[index])) == 0)
            return true;
    return false;
}

static status *save_output(const inferd_result *result, size_t index, const char *folder, struct text *paths)
{
    const struct inferd_value *output = inferd_result_output(result, index);
    struct text *path = &paths[index];

    /* A .npy file holds only numbers, so any other output is printed. */
    if (!dtype_is_plain((enum dtype)output->dtype))
        return NULL;
    text_printf(path, "%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/");
    append_stem(path, output->name);

    size_t stem_end = path->length;

    text_append_string(path, ".npy");
    for (int copy = 2; !path->failed && is_taken(paths, index); copy++) {
        text_truncate(path, stem_end);
        text_printf(path, "-%d.npy", copy);
    }
    TRY(text_status(path));
    return file_write_npy(path->data, output);
}

static status *print_table(const inferd_result *result, const struct text *paths)
{
    SCOPED_FINI(columns_fini) struct columns columns = { "llll" };

    for (size_t i = 0; i < inferd_result_count(result); i++) {
        const struct inferd_value *output = inferd_result_output(result, i);
        SCOPED_FINI(text_fini) struct text preview = { 0 };
        struct shape shape = value_shape(output);

        append_elements(&preview, output, PREVIEW_ELEMENTS, " ");
        columns_add(&columns, "%s", output->name);
        columns_add(&columns, "%s", type_name(output));
        columns_add(&columns, "%s", shape_text(&shape).text);
        columns_add(&columns, "%s", paths[i].data ?: text_string(&preview));
    }
    return columns_print(&columns, "");
}

static status *print_json(const char *model, const inferd_result *result, const struct text *paths)
{
    SCOPED_FINI(text_fini) struct text json = { 0 };

    text_append_string(&json, "{\"model\":");
    text_append_json(&json, model);
    text_printf(&json, ",\"queue_ns\":%" PRIu64 ",\"compute_ns\":%" PRIu64 ",\"outputs\":[",
                inferd_result_queue_ns(result), inferd_result_compute_ns(result));
    for (size_t i = 0; i < inferd_result_count(result); i++) {
        const struct inferd_value *output = inferd_result_output(result, i);

        text_append_string(&json, i ? ",{\"name\":" : "{\"name\":");
        text_append_json(&json, output->name);
        text_append_string(&json, ",");
        if (paths[i].data) {
            append_type(&json, output);
            text_append_string(&json, "\"file\":");
            text_append_json(&json, paths[i].data);
        } else {
            append_value(&json, output, INT64_MAX);
        }
        text_append_string(&json, "}");
    }
    text_append_string(&json, "]}\n");
    TRY(text_status(&json));
    return file_write_string("-", json.data);
}

static status *report(const struct arguments *arguments, const inferd_result *result)
{
    const char *folder = argument_value(arguments, "out");
    size_t count = inferd_result_count(result);
    SCOPED(free) struct text *paths = calloc(count + 1, sizeof *paths);

    TRY_ALLOC(paths);
    for (size_t i = 0; i < count; i++) {
        const struct inferd_value *output = inferd_result_output(result, i);

        if (dtype_is_small((enum dtype)output->dtype))
            return UNSUPPORTED("output \"%s\" is %s, which inferctl can neither print nor save", output->name,
                               dtype_name((enum dtype)output->dtype));
    }

    status *failure = folder ? folder_make(folder) : NULL;

    for (size_t i = 0; folder && !failure && i < count; i++)
        failure = save_output(result, i, folder, paths);
    if (!failure)
        failure =
            arguments->json ? print_json(arguments->operands[0], result, paths) : print_table(result, paths);
    for (size_t i = 0; i < count; i++)
        text_fini(&paths[i]);
    return failure;
}

/* `outputs` has room for every option. */
static status *read_options(const struct arguments *arguments, struct inferd_output *outputs,
                            struct inferd_request *request)
{
    const char *folder = argument_value(arguments, "out");
    int64_t priority = 0;
    int64_t timeout_ns = 0;
    size_t cursor = 0;

    if (folder && !*folder)
        return USAGE("--out needs a folder");
    TRY(argument_model_version(arguments, &request->version));
    TRY(argument_integer(arguments, "priority", 1, 9, &priority));
    TRY(argument_duration(arguments, "timeout", &timeout_ns));
    request->priority = (uint32_t)priority;
    request->timeout_ns = (uint64_t)timeout_ns;
    request->outputs = outputs;
    for (const char *name; (name = argument_next(arguments, "output", &cursor));)
        outputs[request->output_count++].name = name;
    return NULL;
}

static status *read_inputs(const struct arguments *arguments, struct input_maker *maker,
                           struct inputs *out_inputs)
{
    for (size_t i = 1; i < arguments->operand_count; i++)
        TRY(input_maker_set_file(maker, arguments->operands[i]));
    TRY(input_maker_require_files(maker));
    return input_maker_make(maker, &(uint64_t){ 0 }, out_inputs);
}

static status *run(const struct arguments *arguments)
{
    struct inferd_request request = { .size = sizeof request, .model = arguments->operands[0] };
    SCOPED(free) struct inferd_output *outputs = calloc(arguments->option_count + 1, sizeof *outputs);
    SCOPED(inferd_close) inferd_client *client = NULL;
    SCOPED(cJSON_Delete) cJSON *info = NULL;
    SCOPED(input_maker_free) struct input_maker *maker = NULL;
    SCOPED_FINI(inputs_fini) struct inputs inputs = { 0 };
    SCOPED(inferd_result_free) inferd_result *result = NULL;

    TRY_ALLOC(outputs);
    TRY(read_options(arguments, outputs, &request));
    TRY(command_connect(arguments, &client));
    TRY(json_fetch_info(client, request.model, request.version, &info));
    TRY(input_maker_new(json_member(info, "inputs"), &maker));
    TRY_CONTEXT(read_inputs(arguments, maker, &inputs), "model \"%s\"", request.model);
    request.inputs = inputs.values;
    request.input_count = inputs.count;
    TRY_CLIENT(inferd_infer(client, &request, &result));
    return report(arguments, result);
}

const struct command command_run = {
    .name = "run",
    .operands = "MODEL NAME=FILE.npy...",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .summary = "Run a model once, on inputs from .npy files",
    .options =
        (const struct command_option[]){
            { "out", "DIR", "write each output to DIR/NAME.npy" },
            { "output", "NAME", "compute only this output; may be repeated" },
            { "priority", "N", "from 1 (highest) to 9" },
            { "timeout", "SECONDS", "give up after this long, queueing included" },
            MODEL_VERSION_OPTION,
            { 0 },
        },
    .run = run,
};
