/* What the server and a model say of themselves. */
#include "daemon/api/http/routes.h"
#include "daemon/api/kserve/lookup.h"
#include "proto/kserve/reply.h"
#include "proto/triton/datatypes.h"

#include <inttypes.h>

typedef void model_writer(struct text *json, const struct served_model *served);
typedef void tensor_writer(struct text *json, const struct port *port, const struct triton_tensor *config);

struct description {
    struct lookup lookup;
    model_writer *write;
};

void serve_server_metadata(struct exchange *exchange)
{
    text_append_string(&exchange->reply.body,
                       "{\"name\":\"inferd\",\"version\":\"" INFERD_VERSION
                       "\",\"extensions\":[\"binary_tensor_data\","
                       "\"classification\",\"model_configuration\",\"model_repository\",\"parameters\","
                       "\"schedule_policy\",\"statistics\"]}");
    exchange_finish_take(exchange, NULL);
}

static void append_tensors(struct text *json, const char *key, const struct signature_tensors *tensors,
                           tensor_writer *write)
{
    text_printf(json, ",\"%s\":[", key);
    for (size_t i = 0; i < tensors->count; i++) {
        text_append_string(json, i ? "," : "");
        write(json, &tensors->ports[i], &tensors->items[i].config);
    }
    text_append_string(json, "]");
}

static void append_tensor_metadata(struct text *json, const struct port *port,
                                   const struct triton_tensor *config)
{
    kserve_open_tensor(json, port->name, kserve_type_name(port->dtype), &port->shape);
    text_append_string(json, "}");
}

static void append_versions(struct text *json, const struct served_model *served)
{
    const struct model_entry *entry =
        registry_versions(served->server->registry, served->entry->owner, served->entry->name);
    int64_t below = -1;

    /* The chain is in descending order, and Triton's list ascends. */
    text_append_string(json, ",\"versions\":[");
    for (;;) {
        const struct model_entry *next = NULL;

        for (const struct model_entry *each = entry; each && each->version > below; each = each->next_version)
            next = model_entry_is_available(each) ? each : next;
        if (!next)
            break;
        text_printf(json, "%s\"%" PRId64 "\"", below < 0 ? "" : ",", next->version);
        below = next->version;
    }
    text_append_string(json, "]");
}

static void write_metadata(struct text *json, const struct served_model *served)
{
    append_versions(json, served);
    text_append_string(json, ",\"platform\":\"onnx_onnxv1\"");
    append_tensors(json, "inputs", &served->signature->inputs, append_tensor_metadata);
    append_tensors(json, "outputs", &served->signature->outputs, append_tensor_metadata);
}

static void open_tensor_config(struct text *json, const struct triton_tensor *config)
{
    text_append_string(json, "{\"name\":");
    text_append_json(json, config->name);
    text_printf(json, ",\"data_type\":\"TYPE_%s\",\"is_shape_tensor\":false,\"dims\":",
                kserve_type_name(config->dtype));
    kserve_append_shape(json, &config->dims);
    if (config->has_reshape) {
        text_append_string(json, ",\"reshape\":{\"shape\":");
        kserve_append_shape(json, &config->reshape);
        text_append_string(json, "}");
    }
}

static void append_input_config(struct text *json, const struct port *port,
                                const struct triton_tensor *config)
{
    open_tensor_config(json, config);
    text_append_string(json, ",\"allow_ragged_batch\":false,\"optional\":false,\"format\":");
    text_append_json(json, config->format ?: "FORMAT_NONE");
    text_append_string(json, "}");
}

static void append_output_config(struct text *json, const struct port *port,
                                 const struct triton_tensor *config)
{
    open_tensor_config(json, config);
    text_append_string(json, ",\"label_filename\":");
    text_append_json(json, config->label_filename ?: "");
    text_append_string(json, "}");
}

static void append_parameters(struct text *json, const struct triton_config *config)
{
    text_append_string(json, ",\"parameters\":{");
    for (size_t i = 0; i < config->parameter_count; i++) {
        text_append_string(json, i ? "," : "");
        text_append_json(json, config->parameters[i].key);
        text_append_string(json, ":{\"string_value\":");
        text_append_json(json, config->parameters[i].value);
        text_append_string(json, "}");
    }
    text_append_string(json, "}");
}

static void append_version_policy(struct text *json, const struct triton_config *config)
{
    text_append_string(json, ",\"version_policy\":");
    if (config->specific_versions) {
        text_append_string(json, "{\"specific\":{\"versions\":[");
        for (size_t i = 0; i < config->specific_count; i++)
            text_printf(json, "%s%" PRId64, i ? "," : "", config->specific_versions[i]);
        text_append_string(json, "]}}");
    } else if (config->latest_versions == TRITON_ALL_VERSIONS) {
        text_append_string(json, "{\"all\":{}}");
    } else {
        text_printf(json, "{\"latest\":{\"num_versions\":%" PRId64 "}}", MAX(config->latest_versions, 1));
    }
}

/* It names the platform and the backend as a Triton repository of ONNX models does. */
static void write_config(struct text *json, const struct served_model *served)
{
    const struct signature *signature = served->signature;

    text_printf(json,
                ",\"platform\":\"onnxruntime_onnx\",\"backend\":\"onnxruntime\",\"max_batch_size\":%" PRId64,
                signature->max_batch_size);
    append_version_policy(json, &signature->config);
    append_parameters(json, &signature->config);
    append_tensors(json, "input", &signature->inputs, append_input_config);
    append_tensors(json, "output", &signature->outputs, append_output_config);
    text_append_string(json, ",\"default_model_filename\":");
    text_append_json(json, signature->config.model_filename ?: "model.onnx");
    text_append_string(json, signature->max_batch_size ? ",\"dynamic_batching\":{}" : "");
}

static void found(struct lookup *lookup, struct served_model *served, status *failure)
{
    SCOPED(free) struct description *description = CONTAINER_OF(lookup, struct description, lookup);
    struct text *json = &lookup->exchange->reply.body;

    if (served) {
        text_append_string(json, "{\"name\":");
        text_append_json(json, served->entry->name);
        description->write(json, served);
        text_append_string(json, "}");
    }
    served_model_unref(served);
    exchange_finish_take(lookup->exchange, failure);
}

static void cancel(struct exchange *exchange)
{
    lookup_cancel(exchange->context);
}

static void describe(struct exchange *exchange, model_writer *write)
{
    struct description *description = malloc(sizeof *description);

    if (!description) {
        exchange_finish_take(exchange, status_no_memory());
        return;
    }
    *description = (struct description){ { exchange, found }, write };
    exchange->context = &description->lookup;
    exchange->cancel = cancel;
    lookup_start(&description->lookup);
}

void serve_model_metadata(struct exchange *exchange)
{
    describe(exchange, write_metadata);
}

void serve_model_config(struct exchange *exchange)
{
    describe(exchange, write_config);
}
