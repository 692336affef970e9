#include "text/modules.h"

#include "text/hub_json.h"
#include "text/safetensors.h"

#include <string.h>

enum {
    MAX_WEIGHTS_BYTES = 256 << 20,
};

static status *add_mode(struct pooling *pooling, const cJSON *name)
{
    REQUIRE(cJSON_IsString(name) && pooling->mode_count < POOLING_MODE_COUNT,
            "\"pooling_mode\" must be a name, or a list of at most %d", POOLING_MODE_COUNT);
    for (enum pooling_mode mode = 0; mode < POOLING_MODE_COUNT; mode++) {
        if (strcmp(name->valuestring, pooling_mode_name(mode)) == 0) {
            pooling->modes[pooling->mode_count++] = mode;
            return NULL;
        }
    }
    return UNSUPPORTED("the pooling mode \"%s\" is not supported", name->valuestring);
}

static status *parse_pooling(const cJSON *config, struct pooling *pooling)
{
    static const char *const flags[POOLING_MODE_COUNT] = {
        "pooling_mode_cls_token",           "pooling_mode_max_tokens",
        "pooling_mode_mean_tokens",         "pooling_mode_mean_sqrt_len_tokens",
        "pooling_mode_weightedmean_tokens", "pooling_mode_lasttoken",
    };
    const cJSON *names = hub_member(config, "pooling_mode");

    if (cJSON_IsArray(names)) {
        for (const cJSON *name = names->child; name; name = name->next)
            TRY(add_mode(pooling, name));
    } else if (names) {
        TRY(add_mode(pooling, names));
    }
    for (enum pooling_mode mode = 0; !names && mode < POOLING_MODE_COUNT; mode++) {
        bool chosen = false;

        TRY(hub_boolean(config, flags[mode], &chosen));
        if (chosen)
            pooling->modes[pooling->mode_count++] = mode;
    }
    if (!pooling->mode_count)
        pooling->modes[pooling->mode_count++] = POOLING_MEAN;
    return hub_boolean(config, "include_prompt", &pooling->include_prompt);
}

static status *read_pooling(const struct hub_files *files, const char *folder, bool required,
                            struct pooling *pooling)
{
    SCOPED(cJSON_Delete) cJSON *config = NULL;

    TRY(hub_read_json(files, folder, "config.json", &config));
    REQUIRE(config || !required, "%s/config.json is missing", folder);
    return config ? status_context(parse_pooling(config, pooling), "%s/config.json", folder) : NULL;
}

static status *parse_dense(const cJSON *config, struct pooling_layer *layer, bool *has_bias)
{
    static const char *const ports[] = { "module_input_name", "module_output_name" };

    layer->activation = ACTIVATION_TANH;
    TRY(hub_count(config, "in_features", &layer->in_width));
    TRY(hub_count(config, "out_features", &layer->out_width));
    TRY(hub_boolean(config, "bias", has_bias));
    TRY(hub_activation(config, "activation_function", &layer->activation));
    REQUIRE(layer->in_width && layer->in_width <= POOLING_MAX_WIDTH && layer->out_width &&
                layer->out_width <= POOLING_MAX_WIDTH,
            "in_features and out_features must be from 1 to %d", POOLING_MAX_WIDTH);
    if (cJSON_IsTrue(hub_member(config, "use_residual")))
        return UNSUPPORTED("use_residual is not supported");
    for (size_t i = 0; i < 2; i++) {
        const char *port = "sentence_embedding";

        TRY(hub_string(config, ports[i], &port));
        if (strcmp(port, "sentence_embedding") != 0)
            return UNSUPPORTED("a Dense layer on \"%s\" is not supported", port);
    }
    return NULL;
}

static status *read_dense(const struct hub_files *files, const char *folder, struct arena *arena,
                          struct pooling_layer *layer)
{
    SCOPED(cJSON_Delete) cJSON *config = NULL;
    SCOPED_FINI(text_fini) struct text weights = { 0 };
    bool has_bias = true;
    bool found;

    TRY(hub_read_json(files, folder, "config.json", &config));
    REQUIRE(config, "%s/config.json is missing", folder);
    TRY_CONTEXT(parse_dense(config, layer, &has_bias), "%s/config.json", folder);
    TRY(hub_read(files, folder, "model.safetensors", MAX_WEIGHTS_BYTES, &weights, &found));
    if (!found)
        return UNSUPPORTED("%s/model.safetensors is missing, and pytorch_model.bin is not supported", folder);

    struct shape matrix = { 2, { (int64_t)layer->out_width, (int64_t)layer->in_width } };
    struct shape column = { 1, { (int64_t)layer->out_width } };
    status *failure = safetensors_read(&weights, "linear.weight", &matrix, arena, &layer->weights);

    if (!failure && has_bias)
        failure = safetensors_read(&weights, "linear.bias", &column, arena, &layer->bias);
    return status_context(failure, "%s/model.safetensors", folder);
}

/* One of those after the Transformer. */
static status *read_module(const struct hub_files *files, const char *type, const char *folder,
                           struct arena *arena, struct pooling *pooling)
{
    const char *name = python_class_name(type);
    bool is_dense = strcmp(name, "Dense") == 0;

    if (strcmp(name, "Dropout") == 0)
        return NULL;
    if (strcmp(name, "Pooling") == 0 && !pooling->mode_count)
        return read_pooling(files, folder, true, pooling);
    if (!is_dense && strcmp(name, "Normalize") != 0)
        return UNSUPPORTED("modules.json: the module \"%s\" is not supported", type);
    if (!pooling->mode_count)
        return UNSUPPORTED("modules.json: the module \"%s\" is supported only after a Pooling", type);
    if (pooling->layer_count == POOLING_MAX_LAYERS)
        return TOO_LARGE("modules.json: at most %d modules may follow the Pooling", POOLING_MAX_LAYERS);

    struct pooling_layer *layer = &pooling->layers[pooling->layer_count++];

    return is_dense ? read_dense(files, folder, arena, layer) : NULL;
}

status *modules_read(const struct hub_files *files, struct arena *arena, struct pooling *pooling,
                     const char **out_transformer_folder)
{
    SCOPED(cJSON_Delete) cJSON *modules = NULL;

    *out_transformer_folder = "";
    pooling->include_prompt = true;
    TRY(hub_read_json(files, "", "modules.json", &modules));
    if (!modules)
        return read_pooling(files, "1_Pooling", false, pooling);
    REQUIRE(cJSON_IsArray(modules), "modules.json must be a list");
    for (const cJSON *module = modules->child; module; module = module->next) {
        const char *type = "";
        const char *folder = "";

        TRY_CONTEXT(hub_string(module, "type", &type) ?: hub_string(module, "path", &folder), "modules.json");
        if (module == modules->child && strcmp(python_class_name(type), "Transformer") == 0)
            TRY_ALLOC(*out_transformer_folder = arena_string(arena, folder, strlen(folder)));
        else
            TRY(read_module(files, type, folder, arena, pooling));
    }
    return NULL;
}
