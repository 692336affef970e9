#include "daemon/models/describe.h"

#include "daemon/json/json.h"
#include "daemon/models/text_model.h"
#include "daemon/models/warning.h"

#include <stdio.h>

static const char *scope_name(const struct model_entry *entry)
{
    if (entry->origin == MODEL_FROM_SESSION)
        return "session";
    return entry->owner ? "private" : "public";
}

/* Without `served`, it shows the options that a load would use. */
static void add_summary(cJSON *json, const struct model_entry *entry, const struct served_model *served)
{
    struct model_options options = model_wanted_options(entry, served);
    SCOPED_FINI(text_fini) struct text warnings = { 0 };

    warning_append_all(&warnings, entry, served);
    json_add_string(json, "name", entry->name);
    json_add_int(json, "version", entry->version);
    json_add_string(json, "state", model_state_name(served ? MODEL_READY : model_entry_state(entry)));
    json_add_string(json, "reason", entry->failure ? status_message(entry->failure) : "");
    json_add_string(json, "warning", text_string(&warnings));
    json_add_string(json, "scope", scope_name(entry));
    json_add_string(json, "source", entry->source ?: "");
    json_add_string(json, "precision", precision_name(precision_on_this_cpu(options.precision)));
    json_add_string(json, "kernels", kernels_name(options.kernels));
    json_add_string(json, "padding", padding_name(options.padding));
    json_add_string(json, "optimize", options.optimize ? "all" : "none");
    json_add_uint(json, "weight_bytes", served ? model_weight_bytes(served->model) : 0);
}

void describe_all(const struct registry *registry, const struct peer *peer, struct text *out_json)
{
    cJSON *json = cJSON_CreateArray();

    for (const struct model_entry *entry = NULL; (entry = registry_next(registry, peer, entry));)
        add_summary(json_add_object(json, NULL), entry, entry->served);
    json_print_take(json, out_json);
}

static void add_port(cJSON *json, const struct port *port)
{
    json_add_string(json, "name", port->name);
    json_add_string(json, "dtype", dtype_name(port->dtype));
    if (!port_is_plain(port) || port->is_optional)
        json_add_string(json, "type", port_type_text(port).text);
    if (port_may_be_omitted(port))
        json_add_bool(json, "may_be_omitted", true);
    if (!port->has_shape) {
        json_add_string(json, "shape", NULL);
        return;
    }

    cJSON *shape = json_add_array(json, "shape");

    for (int axis = 0; axis < port->shape.rank; axis++) {
        if (port->shape.dims[axis] >= 0)
            json_add_int(shape, NULL, port->shape.dims[axis]);
        else
            json_add_string(shape, NULL, port->dim_names[axis]);
    }
}

static void add_ports(cJSON *array, const struct port *ports, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_port(json_add_object(array, NULL), &ports[i]);
}

static void add_text(cJSON *json, const struct text_model *text)
{
    json_add_string(json, "kind", text_kind_name(text->description->kind));
    json_add_uint(json, "max_tokens", text->max_tokens);
    if (text->description->default_prompt)
        json_add_string(json, "default_prompt", text->description->default_prompt->name);

    cJSON *prompts = json_add_object(json, "prompts");

    for (size_t i = 0; i < text->description->prompt_count; i++)
        json_add_string(prompts, text->description->prompts[i].name, text->description->prompts[i].text);
}

void describe_model(const struct served_model *served, struct text *out_json)
{
    const struct model_info *info = model_info(served->model);
    char identity[2 * MODEL_IDENTITY_BYTES + 1];
    cJSON *json = cJSON_CreateObject();

    add_summary(json, served->entry, served);
    add_ports(json_add_array(json, "inputs"), info->inputs, info->input_count);
    add_ports(json_add_array(json, "defaults"), info->inputs + info->input_count, info->default_count);
    add_ports(json_add_array(json, "outputs"), info->outputs, info->output_count);
    if (served->text && !served->text->failure)
        add_text(json_add_object(json, "text"), served->text);
    json_add_string(json, "producer", info->producer);
    json_add_string(json, "graph_name", info->graph_name);
    json_add_string(json, "domain", info->domain);
    json_add_string(json, "description", info->description);
    json_add_int(json, "model_version", info->model_version);
    json_add_int(json, "opset", info->opset);
    json_add_uint(json, "nodes", info->node_count);

    cJSON *metadata = json_add_object(json, "metadata");

    for (size_t i = 0; i < info->property_count; i++)
        json_add_string(metadata, info->properties[i].key, info->properties[i].value);
    for (size_t i = 0; i < MODEL_IDENTITY_BYTES; i++)
        snprintf(identity + 2 * i, 3, "%02x", served->identity[i]);
    json_add_string(json, "identity", identity);
    json_print_take(json, out_json);
}
