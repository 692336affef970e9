/* The command check: loads a file with the daemon's own engine, in this process. */
#include "client/inferctl/commands.h"
#include "client/inferctl/describe.h"
#include "client/inferctl/drift.h"
#include "engine/engine.h"

#include <sys/stat.h>

static void append_port(struct text *json, const struct port *port)
{
    text_append_string(json, "{\"name\":");
    text_append_json(json, port->name);
    if (!port_is_plain(port) || port->is_optional)
        text_printf(json, ",\"type\":\"%s\"", port_type_text(port).text);
    text_printf(json, ",\"dtype\":\"%s\",\"shape\":%s", dtype_name(port->dtype),
                port->has_shape ? "[" : "null");
    for (int axis = 0; port->has_shape && axis < port->shape.rank; axis++) {
        text_append_string(json, axis ? "," : "");
        if (port->shape.dims[axis] >= 0)
            text_printf(json, "%lld", (long long)port->shape.dims[axis]);
        else if (port->dim_names[axis])
            text_append_json(json, port->dim_names[axis]);
        else
            text_append_string(json, "null");
    }
    text_append_string(json, port->has_shape ? "]}" : "}");
}

static void append_ports(struct text *json, const char *key, const struct port *ports, size_t count)
{
    text_printf(json, ",\"%s\":[", key);
    for (size_t i = 0; i < count; i++) {
        text_append_string(json, i ? "," : "");
        append_port(json, &ports[i]);
    }
    text_append_string(json, "]");
}

static status *report_source(const char *path, const struct model_source *source, cJSON **out_report)
{
    SCOPED_FINI(text_fini) struct text json = { 0 };
    const struct model_info *info = model_source_info(source);
    size_t lacking_count;
    const struct unsupported_operator *lacking = model_source_unsupported(source, &lacking_count);
    struct stat file = { 0 };

    stat(path, &file);
    text_append_string(&json, "{\"file\":");
    text_append_json(&json, path);
    text_append_string(&json, ",\"producer\":");
    text_append_json(&json, info->producer);
    text_printf(&json, ",\"file_bytes\":%lld,\"weight_bytes\":%zu,\"nodes\":%zu,\"opset\":%lld",
                (long long)file.st_size, info->weight_bytes, info->node_count, (long long)info->opset);
    append_ports(&json, "inputs", info->inputs, info->input_count);
    append_ports(&json, "defaults", info->inputs + info->input_count, info->default_count);
    append_ports(&json, "outputs", info->outputs, info->output_count);
    text_append_string(&json, ",\"unsupported\":[");
    for (size_t i = 0; i < lacking_count; i++) {
        text_append_string(&json, i ? ",{\"operator\":" : "{\"operator\":");
        text_append_json(&json, lacking[i].name);
        text_printf(&json, ",\"count\":%zu}", lacking[i].count);
    }
    text_append_string(&json, "]}");
    TRY(text_status(&json));
    return json_parse_take(TAKE(json.data), out_report);
}

/* An operator that we have can still come with a type or an attribute that we lack. Only a load tells. */
static status *try_load_take(const struct arguments *arguments, struct model_source *given, cJSON *report)
{
    SCOPED(engine_free) struct engine *engine = NULL;
    SCOPED(model_source_free) struct model_source *source = given;
    SCOPED(model_unref) struct model *model = NULL;
    SCOPED(model_unref) struct model *exact = NULL;
    struct model_options options = {
        .precision = argument_choice(arguments, "precision", PRECISION_CHOICES),
        .optimize = true,
        .kernels = argument_choice(arguments, "kernels", KERNELS_CHOICES),
        .padding = argument_choice(arguments, "padding", PADDING_CHOICES),
    };

    engine_thread_init(1);
    TRY(engine_new(&(struct engine_options){ 0 }, &engine));
    TRY(model_load_take(engine, TAKE(source), &options, &model));
    if (!argument_value(arguments, "precision"))
        return NULL;
    TRY_ALLOC(cJSON_AddStringToObject(report, "precision", precision_name(model_precision(model))));
    if (model_precision(model) != options.precision) {
        print_line(stderr, "inferctl: the model runs in f32, since this CPU has no %s",
                   precision_name(options.precision));
        return NULL;
    }
    options.precision = PRECISION_F32;
    TRY(model_source_open_path(arguments->operands[0], &source));
    TRY(model_load_take(engine, TAKE(source), &options, &exact));
    return drift_measure(model, exact, arguments->operands + 1, arguments->operand_count - 1, report);
}

static status *print_report(const cJSON *report, const status *failure)
{
    SCOPED_FINI(columns_fini) struct columns lacking = { "lr" };

    TRY(describe_model(report));
    JSON_FOR_EACH(entry, json_member(report, "unsupported")) {
        columns_add(&lacking, "%s", json_string(entry, "operator"));
        columns_add(&lacking, "%.0f", json_number(entry, "count"));
    }
    if (lacking.cells.length)
        printf("\nunsupported operators\n");
    TRY(drift_print(report));
    if (!failure)
        printf("\ninferd can load this model.\n");
    return columns_print(&lacking, "  ");
}

static status *print_json_report(cJSON *report, const status *failure)
{
    TRY_ALLOC(cJSON_AddBoolToObject(report, "ok", !failure));
    if (failure) {
        TRY_ALLOC(cJSON_AddStringToObject(report, "error", status_message(failure)));
        TRY_ALLOC(cJSON_AddStringToObject(report, "code", status_code_name(status_code(failure))));
    }
    return after_json(json_print(report));
}

static status *check(const struct arguments *arguments)
{
    const char *path = arguments->operands[0];
    SCOPED(model_source_free) struct model_source *source = NULL;
    SCOPED(cJSON_Delete) cJSON *report = NULL;

    if (arguments->operand_count > 1 && !argument_value(arguments, "precision"))
        return USAGE("unexpected argument \"%s\"; inputs need --precision", arguments->operands[1]);
    TRY(model_source_open_path(path, &source));
    TRY(report_source(path, source, &report));

    SCOPED(status_free) status *failure = try_load_take(arguments, TAKE(source), report);

    TRY(arguments->json ? print_json_report(report, failure) : print_report(report, failure));
    return TAKE(failure);
}

const struct command command_check = {
    .name = "check",
    .operands = "FILE.onnx [NAME=FILE.npy]...",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .summary = "Say whether inferd can load a file. Needs no daemon",
    .options =
        (const struct command_option[]){
            { "precision", PRECISION_CHOICES, "show how far the outputs move from those in f32" },
            { "kernels", KERNELS_CHOICES, "who runs products and convolutions (default: auto)" },
            { "padding", PADDING_CHOICES, "skip lets padded outputs be zeros (default: keep)" },
            { 0 },
        },
    .run = check,
};
