/* The commands list, info, load and unload. */
#include "client/inferctl/commands.h"
#include "client/inferctl/describe.h"
#include "proto/native/native.h"

#include <string.h>

static status *print_models(const cJSON *models)
{
    SCOPED_FINI(columns_fini) struct columns columns = { "lrlllrll" };
    bool has_reason = false;

    if (cJSON_GetArraySize(models) == 0) {
        fprintf(stderr, "No model is loaded. Try `inferctl load NAME FILE.onnx`.\n");
        return NULL;
    }
    JSON_FOR_EACH(model, models)
        has_reason |= *json_string(model, "reason") || *json_string(model, "warning");
    columns_add_titles(&columns, "NAME VERSION STATE SCOPE PRECISION WEIGHTS SOURCE");
    columns_add(&columns, "%s", has_reason ? "REASON" : "");
    JSON_FOR_EACH(model, models) {
        const char *reason = json_string(model, "reason");
        const char *warning = json_string(model, "warning");

        columns_add(&columns, "%s", json_string(model, "name"));
        columns_add(&columns, "%.0f", json_number(model, "version"));
        columns_add(&columns, "%s", json_string(model, "state"));
        columns_add(&columns, "%s", json_string(model, "scope"));
        columns_add(&columns, "%s", json_string(model, "precision"));
        columns_add(&columns, "%s", bytes_text((size_t)json_number(model, "weight_bytes")).text);
        columns_add(&columns, "%s", *json_string(model, "source") ? json_string(model, "source") : "-");
        columns_add(&columns, "%s%s%s", reason, *reason && *warning ? "; " : "", warning);
    }
    return columns_print(&columns, "");
}

static status *list(const struct arguments *arguments)
{
    SCOPED(inferd_close) inferd_client *client = NULL;
    SCOPED(cJSON_Delete) cJSON *models = NULL;
    char *text;

    TRY(command_connect(arguments, &client));
    TRY_CLIENT(inferd_list(client, &text));
    TRY(json_parse_take(text, &models));
    return arguments->json ? json_print(models) : print_models(models);
}

const struct command command_list = {
    .name = "list",
    .operands = "",
    .summary = "List the models",
    .run = list,
};

static status *info(const struct arguments *arguments)
{
    SCOPED(inferd_close) inferd_client *client = NULL;
    SCOPED(cJSON_Delete) cJSON *model = NULL;
    uint64_t version;

    TRY(argument_model_version(arguments, &version));
    TRY(command_connect(arguments, &client));
    TRY(json_fetch_info(client, arguments->operands[0], version, &model));
    return arguments->json ? json_print(model) : describe_model(model);
}

const struct command command_info = {
    .name = "info",
    .operands = "MODEL",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Show a model's inputs, outputs and metadata",
    .options = (const struct command_option[]){ MODEL_VERSION_OPTION, { 0 } },
    .run = info,
};

static status *load(const struct arguments *arguments)
{
    const char *name = arguments->operands[0];
    const char *path = arguments->operand_count > 1 ? arguments->operands[1] : NULL;
    struct inferd_load_options options = {
        .size = sizeof options,
        .precision = argument_value(arguments, "precision"),
        .optimize = argument_value(arguments, "optimize"),
        .kernels = argument_value(arguments, "kernels"),
        .padding = argument_value(arguments, "padding"),
    };
    SCOPED(inferd_close) inferd_client *client = NULL;
    SCOPED(cJSON_Delete) cJSON *model = NULL;

    if (!path && strcasestr(name, ".onnx") && access(name, F_OK) == 0)
        return USAGE("give a name before the file, as in: inferctl load NAME %s", name);
    TRY(command_connect(arguments, &client));
    TRY_CLIENT(inferd_load(client, name, path, &options));
    if (inferd_load_warning(client))
        print_line(stderr, "inferctl: model \"%s\": %s", name, inferd_load_warning(client));
    TRY(json_fetch_info(client, name, 0, &model));
    if (arguments->json)
        return json_print(model);
    print_line(stdout, "loaded \"%s\" (%s, %s, %s)", name, json_string(model, "scope"),
               json_string(model, "precision"), bytes_text((size_t)json_number(model, "weight_bytes")).text);
    return NULL;
}

const struct command command_load = {
    .name = "load",
    .operands = "NAME [FILE|FOLDER]",
    .min_operands = 1,
    .max_operands = 2,
    .summary = "Serve an ONNX file or a hub folder as NAME, or load NAME from the daemon's --models",
    .options =
        (const struct command_option[]){
            { "precision", NATIVE_PRECISION_CHOICES, "the type to compute in (default: the daemon's)" },
            { "kernels", NATIVE_KERNELS_CHOICES,
              "who runs products and convolutions (default: the daemon's)" },
            { "padding", NATIVE_PADDING_CHOICES,
              "skip lets padded outputs be zeros (default: the daemon's)" },
            { "optimize", NATIVE_OPTIMIZE_CHOICES, "none runs the graph as written (default: the daemon's)" },
            { 0 },
        },
    .run = load,
};

static status *unload(const struct arguments *arguments)
{
    const char *name = arguments->operands[0];
    SCOPED(inferd_close) inferd_client *client = NULL;
    SCOPED(cJSON_Delete) cJSON *model = cJSON_CreateObject();

    TRY(command_connect(arguments, &client));
    TRY_CLIENT(inferd_unload(client, name));
    if (!arguments->json) {
        print_line(stdout, "unloaded \"%s\"", name);
        return NULL;
    }
    TRY_ALLOC(cJSON_AddStringToObject(model, "name", name) &&
              cJSON_AddStringToObject(model, "state", "unloaded"));
    return json_print(model);
}

const struct command command_unload = {
    .name = "unload",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Stop serving a model, and free its memory",
    .run = unload,
};
