#include "daemon/models/describe.h"

#include "daemon/models/warning.h"

#include <inttypes.h>

static void append_string(struct text *json, const char *key, const char *value)
{
    text_printf(json, ",\"%s\":", key);
    text_append_json(json, value);
}

static const char *scope_name(const struct model_entry *entry)
{
    if (entry->origin == MODEL_FROM_SESSION)
        return "session";
    return entry->owner ? "private" : "public";
}

/* Leaves the object open. Without `served`, it shows the options that a load would use. */
static void begin_entry(struct text *json, const struct model_entry *entry, const struct served_model *served)
{
    struct model_options options = model_wanted_options(entry, served);
    SCOPED_FINI(text_fini) struct text warnings = { 0 };

    warning_append_all(&warnings, entry, served);
    text_append_string(json, "{\"name\":");
    text_append_json(json, entry->name);
    text_printf(json, ",\"version\":%" PRId64, entry->version);
    append_string(json, "state", model_state_name(served ? MODEL_READY : model_entry_state(entry)));
    append_string(json, "reason", entry->failure ? status_message(entry->failure) : "");
    append_string(json, "warning", text_string(&warnings));
    append_string(json, "scope", scope_name(entry));
    append_string(json, "precision", precision_name(precision_on_this_cpu(options.precision)));
    append_string(json, "kernels", kernels_name(options.kernels));
    append_string(json, "padding", padding_name(options.padding));
    append_string(json, "optimize", options.optimize ? "all" : "none");
    text_printf(json, ",\"weight_bytes\":%zu", served ? model_weight_bytes(served->model) : 0);
}

void describe_all(const struct registry *registry, const struct peer *peer, struct text *out_json)
{
    const char *separator = "";

    text_append_string(out_json, "[");
    for (const struct model_entry *entry = NULL; (entry = registry_next(registry, peer, entry));
         separator = ",") {
        text_append_string(out_json, separator);
        begin_entry(out_json, entry, entry->served);
        text_append_string(out_json, "}");
    }
    text_append_string(out_json, "]");
}

static void append_shape(struct text *json, const struct port *port)
{
    text_append_string(json, "[");
    for (int axis = 0; axis < port->shape.rank; axis++) {
        text_append_string(json, axis ? "," : "");
        if (port->shape.dims[axis] >= 0)
            text_printf(json, "%" PRId64, port->shape.dims[axis]);
        else if (port->dim_names[axis])
            text_append_json(json, port->dim_names[axis]);
        else
            text_append_string(json, "null");
    }
    text_append_string(json, "]");
}

static void append_ports(struct text *json, const char *key, const struct port *ports, size_t count)
{
    text_printf(json, ",\"%s\":[", key);
    for (size_t i = 0; i < count; i++) {
        text_append_string(json, i ? ",{\"name\":" : "{\"name\":");
        text_append_json(json, ports[i].name);
        append_string(json, "dtype", dtype_name(ports[i].dtype));
        text_append_string(json, ",\"shape\":");
        if (ports[i].has_shape)
            append_shape(json, &ports[i]);
        else
            text_append_string(json, "null");
        text_append_string(json, "}");
    }
    text_append_string(json, "]");
}

void describe_model(const struct served_model *served, struct text *out_json)
{
    const struct model_info *info = model_info(served->model);

    begin_entry(out_json, served->entry, served);
    append_ports(out_json, "inputs", info->inputs, info->input_count);
    append_ports(out_json, "outputs", info->outputs, info->output_count);
    append_string(out_json, "producer", info->producer);
    append_string(out_json, "graph_name", info->graph_name);
    append_string(out_json, "domain", info->domain);
    append_string(out_json, "description", info->description);
    text_printf(out_json, ",\"model_version\":%" PRId64 ",\"opset\":%" PRId64 ",\"nodes\":%zu,\"metadata\":{",
                info->model_version, info->opset, info->node_count);
    for (size_t i = 0; i < info->property_count; i++) {
        text_append_string(out_json, i ? "," : "");
        text_append_json(out_json, info->properties[i].key);
        text_append_string(out_json, ":");
        text_append_json(out_json, info->properties[i].value);
    }
    text_append_string(out_json, "},\"identity\":\"");
    for (size_t i = 0; i < MODEL_IDENTITY_BYTES; i++)
        text_printf(out_json, "%02x", served->identity[i]);
    text_append_string(out_json, "\"}");
}
