#include "base/version.h"
#include "daemon/api/triton/describe.h"
#include "proto/triton/datatypes.h"

#include <stdio.h>

cJSON *triton_server_metadata(void)
{
    static const char *const extensions[] = {
        "binary_tensor_data", "classification",  "model_configuration", "model_repository",
        "parameters",         "schedule_policy", "statistics",
    };
    cJSON *json = cJSON_CreateObject();

    json_add_string(json, "name", "inferd");
    json_add_string(json, "version", release_version);
    json_add_take(json, "extensions", cJSON_CreateStringArray(extensions, ARRAY_COUNT(extensions)));
    return json;
}

static void add_tensor_metadata(cJSON *array, const struct signature_tensors *tensors)
{
    for (const struct port *port = tensors->ports; port < tensors->ports + tensors->count; port++) {
        cJSON *json = json_add_object(array, NULL);

        json_add_string(json, "name", port->name);
        json_add_string(json, "datatype",
                        kserve_type_name(port->kind == PORT_TENSOR ? port->dtype : DTYPE_NONE));
        json_add_shape(json, "shape", &port->shape);
    }
}

/* The chain is in descending order, and Triton's list ascends. */
static void add_versions(cJSON *array, const struct model_entry *highest)
{
    for (int64_t added = -1;;) {
        const struct model_entry *next = NULL;

        for (const struct model_entry *each = highest; each && each->version > added;
             each = each->next_version)
            next = model_entry_is_available(each) ? each : next;
        if (!next)
            return;
        added = next->version;
        json_add_int_string(array, NULL, added);
    }
}

cJSON *triton_model_metadata(const struct served_model *served)
{
    const struct model_entry *entry = served->entry;
    cJSON *json = cJSON_CreateObject();

    json_add_string(json, "name", entry->name);
    add_versions(json_add_array(json, "versions"),
                 registry_versions(entry->registry, entry->owner, entry->name));
    json_add_string(json, "platform", "onnx_onnxv1");
    add_tensor_metadata(json_add_array(json, "inputs"), &served->signature->inputs);
    add_tensor_metadata(json_add_array(json, "outputs"), &served->signature->outputs);
    return json;
}

static void add_tensor_configs(cJSON *array, const struct signature_tensors *tensors, bool are_inputs)
{
    for (size_t i = 0; i < tensors->count; i++) {
        const struct triton_tensor *config = &tensors->items[i].config;
        cJSON *json = json_add_object(array, NULL);
        char type[32];

        snprintf(type, sizeof type, "TYPE_%s",
                 config->dtype == DTYPE_STRING ? "STRING" : kserve_type_name(config->dtype));
        json_add_string(json, "name", config->name);
        json_add_string(json, "data_type", type);
        json_add_bool(json, "is_shape_tensor", false);
        json_add_shape(json, "dims", &config->dims);
        if (config->has_reshape)
            json_add_shape(json_add_object(json, "reshape"), "shape", &config->reshape);
        if (are_inputs) {
            json_add_bool(json, "allow_ragged_batch", false);
            json_add_bool(json, "optional", tensors->ports[i].is_optional);
            json_add_string(json, "format", config->format ?: "FORMAT_NONE");
        } else {
            json_add_string(json, "label_filename", config->label_filename ?: "");
        }
    }
}

static void add_version_policy(cJSON *json, const struct triton_config *config)
{
    if (config->specific_versions) {
        cJSON *versions = json_add_array(json_add_object(json, "specific"), "versions");

        for (size_t i = 0; i < config->specific_count; i++)
            json_add_int(versions, NULL, config->specific_versions[i]);
    } else if (config->latest_versions == TRITON_ALL_VERSIONS) {
        json_add_object(json, "all");
    } else {
        json_add_int(json_add_object(json, "latest"), "num_versions", MAX(config->latest_versions, 1));
    }
}

static void add_parameters(cJSON *json, const struct triton_config *config)
{
    for (size_t i = 0; i < config->parameter_count; i++)
        json_add_string(json_add_object(json, config->parameters[i].key), "string_value",
                        config->parameters[i].value);
}

/* It names the platform and the backend as a Triton repository of ONNX models does. */
cJSON *triton_model_config(const struct served_model *served)
{
    const struct signature *signature = served->signature;
    cJSON *json = cJSON_CreateObject();

    json_add_string(json, "name", served->entry->name);
    json_add_string(json, "platform", "onnxruntime_onnx");
    json_add_string(json, "backend", "onnxruntime");
    json_add_int(json, "max_batch_size", signature->max_batch_size);
    add_version_policy(json_add_object(json, "version_policy"), &signature->config);
    add_parameters(json_add_object(json, "parameters"), &signature->config);
    add_tensor_configs(json_add_array(json, "input"), &signature->inputs, true);
    add_tensor_configs(json_add_array(json, "output"), &signature->outputs, false);
    json_add_string(json, "default_model_filename", signature->config.model_filename ?: "model.onnx");
    if (signature->max_batch_size)
        json_add_object(json, "dynamic_batching");
    return json;
}

static void add_index_entry(cJSON *json, const struct model_entry *entry)
{
    enum model_state state = model_entry_state(entry);
    const char *absence = state == MODEL_LOADING ? "LOADING" : "UNAVAILABLE";

    json_add_string(json, "name", entry->name);
    json_add_int_string(json, "version", entry->version);
    json_add_string(json, "state", model_entry_is_available(entry) ? "READY" : absence);
    if (state == MODEL_UNLOADED)
        json_add_string(json, "reason", entry->demand ? "loads on first use" : "unloaded");
    else if (entry->failure)
        json_add_string(json, "reason", status_message(entry->failure));
}

cJSON *triton_repository_index(const struct registry *registry, const struct peer *peer, bool only_ready)
{
    cJSON *json = cJSON_CreateArray();

    for (const struct model_entry *entry = NULL; (entry = registry_next(registry, peer, entry));)
        if (!only_ready || model_entry_is_available(entry))
            add_index_entry(json_add_object(json, NULL), entry);
    return json;
}
