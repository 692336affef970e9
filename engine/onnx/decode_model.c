/* ModelProto, GraphProto and FunctionProto. */
#include "engine/onnx/decoder.h"

enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER = 2,
    MODEL_DOMAIN = 4,
    MODEL_VERSION = 5,
    MODEL_DESCRIPTION = 6,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_PROPERTY = 14,
    MODEL_FUNCTION = 25,

    GRAPH_NODE = 1,
    GRAPH_NAME = 2,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_SPARSE_INITIALIZER = 15,

    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULT = 11,
    FUNCTION_OVERLOAD = 13,

    OPSET_DOMAIN = 1,
    OPSET_VERSION = 2,

    FIRST_IR_WITH_DEFAULTS = 4,
};

static status *decode_initializer(struct decoder *decoder, const struct wire_field *field,
                                  struct onnx_graph *graph)
{
    struct onnx_tensor *tensor;

    if (field->number == GRAPH_INITIALIZER)
        TRY(decode_tensor(decoder, field, &tensor));
    else
        TRY(decode_sparse_tensor(decoder, field, &tensor));
    REQUIRE(tensor->name, "an initializer has no name");
    TRY_APPEND(decoder->file, graph->initializers, tensor);
    return NULL;
}

static status *graph_field(void *context, const struct wire_field *field)
{
    const struct decoding *decoding = context;
    struct decoder *decoder = decoding->decoder;
    struct onnx_graph *graph = decoding->target;

    switch (field->number) {
    case GRAPH_NODE:
        return decode_node_into(decoder, field, &graph->nodes);
    case GRAPH_NAME:
        return decode_string(decoder, field, &graph->name);
    case GRAPH_INITIALIZER:
    case GRAPH_SPARSE_INITIALIZER:
        return decode_initializer(decoder, field, graph);
    case GRAPH_INPUT:
        return decode_port_into(decoder, field, &graph->inputs);
    case GRAPH_OUTPUT:
        return decode_port_into(decoder, field, &graph->outputs);
    default:
        return NULL;
    }
}

static status *hide_initialized_inputs(struct onnx_file *file, struct onnx_graph *graph)
{
    struct onnx_ports hidden = { 0 };
    size_t kept = 0;

    for (size_t index = 0; index < graph->initializers.count; index++) {
        struct onnx_tensor *tensor = graph->initializers.items[index];

        tensor->name->initializer_of = graph;
        tensor->name->initializer = tensor;
    }
    for (size_t index = 0; index < graph->inputs.count; index++) {
        struct onnx_port port = graph->inputs.items[index];

        if (port.name->initializer_of != graph) {
            graph->inputs.items[kept++] = port;
        } else if (dtype_size(port.name->initializer->dtype)) {
            port.initializer = port.name->initializer;
            port.port.dtype = port.initializer->dtype;
            port.port.has_default = true;
            TRY_APPEND(file, hidden, port);
        }
    }
    graph->inputs.count = kept;
    graph->default_count = hidden.count;
    for (size_t index = 0; index < hidden.count; index++)
        graph->inputs.items[kept + index] = hidden.items[index];
    return NULL;
}

status *decode_graph(struct decoder *decoder, const struct wire_field *field, struct onnx_graph **out_graph)
{
    struct onnx_graph *graph;

    if (decoder->graph_depth++ > ONNX_MAX_GRAPH_DEPTH)
        return TOO_LARGE("subgraphs are nested deeper than the limit of %d", ONNX_MAX_GRAPH_DEPTH);
    TRY(ONNX_NEW(decoder->file, &graph));
    graph->name = "";
    TRY(decode_message(decoder, field, graph_field, graph));
    TRY(hide_initialized_inputs(decoder->file, graph));
    decoder->graph_depth--;
    *out_graph = graph;
    return NULL;
}

static status *opset_field(void *context, const struct wire_field *field)
{
    const struct decoding *decoding = context;
    struct onnx_opset *opset = decoding->target;

    if (field->number == OPSET_DOMAIN)
        return decode_domain(decoding->decoder, field, &opset->domain);
    if (field->number == OPSET_VERSION)
        return wire_integer(&decoding->decoder->source.wire, field, &opset->version);
    return NULL;
}

static status *decode_opset_into(struct decoder *decoder, const struct wire_field *field,
                                 struct onnx_opsets *opsets)
{
    struct onnx_opset opset = { 0 };

    if (opsets->count == ONNX_MAX_OPSETS)
        return TOO_LARGE("the model imports more than the limit of %d operator sets", ONNX_MAX_OPSETS);
    TRY(decode_message(decoder, field, opset_field, &opset));
    TRY_APPEND(decoder->file, *opsets, opset);
    return NULL;
}

static status *function_field(void *context, const struct wire_field *field)
{
    const struct decoding *decoding = context;
    struct decoder *decoder = decoding->decoder;
    struct onnx_function *function = decoding->target;

    switch (field->number) {
    case FUNCTION_NAME:
        return decode_name(decoder, field, &function->callee.kind);
    case FUNCTION_DOMAIN:
        return decode_domain(decoder, field, &function->callee.domain);
    case FUNCTION_OVERLOAD:
        return decode_name(decoder, field, &function->callee.overload);
    case FUNCTION_INPUT:
        return decode_name_into(decoder, field, &function->inputs);
    case FUNCTION_OUTPUT:
        return decode_name_into(decoder, field, &function->outputs);
    case FUNCTION_NODE:
        return decode_node_into(decoder, field, &function->nodes);
    case FUNCTION_OPSET:
        return decode_opset_into(decoder, field, &function->opsets);
    case FUNCTION_DEFAULT:
        return decode_attribute_into(decoder, field, &function->defaults);
    default:
        return NULL;
    }
}

static status *add_function(struct decoder *decoder, const struct wire_field *field)
{
    struct onnx_function *function;

    TRY(ONNX_NEW(decoder->file, &function));
    TRY(decode_message(decoder, field, function_field, function));
    REQUIRE(function->callee.kind, "a function has no name");
    TRY_APPEND(decoder->file, decoder->file->functions, function);
    return NULL;
}

static status *add_property(struct decoder *decoder, const struct wire_field *field)
{
    struct model_property property;

    TRY(decode_property(decoder, field, &property));
    TRY_APPEND(decoder->file, decoder->file->properties, property);
    return NULL;
}

static status *model_field(void *context, const struct wire_field *field)
{
    struct decoder *decoder = context;
    struct onnx_file *file = decoder->file;

    switch (field->number) {
    case MODEL_IR_VERSION:
        return wire_integer(&decoder->source.wire, field, &file->ir_version);
    case MODEL_PRODUCER:
        return decode_string(decoder, field, &file->info.producer);
    case MODEL_DOMAIN:
        return decode_string(decoder, field, &file->info.domain);
    case MODEL_DESCRIPTION:
        return decode_string(decoder, field, &file->info.description);
    case MODEL_VERSION:
        return wire_integer(&decoder->source.wire, field, &file->info.model_version);
    case MODEL_GRAPH:
        REQUIRE(!file->graph, "the file is damaged: it holds two graphs");
        return decode_graph(decoder, field, &file->graph);
    case MODEL_OPSET:
        return decode_opset_into(decoder, field, &file->opsets);
    case MODEL_PROPERTY:
        return add_property(decoder, field);
    case MODEL_FUNCTION:
        return add_function(decoder, field);
    default:
        return NULL;
    }
}

static void decoder_fini(struct decoder *decoder)
{
    table_fini(&decoder->names);
}

status *onnx_decode(struct onnx_file *file, const struct wire_input *input)
{
    SCOPED_FINI(decoder_fini) struct decoder decoder = { .file = file };

    REQUIRE(input->bytes > 0, "the file is empty");
    file->info = (struct model_info){ .producer = "", .domain = "", .description = "" };
    wire_file_init(&decoder.source, input);

    struct wire_field whole = wire_whole(&decoder.source.wire);

    TRY(wire_visit(&decoder.source.wire, &whole, model_field, &decoder));
    REQUIRE(file->graph, "the file is cut short or is no ONNX model: it holds no graph");
    REQUIRE(file->opsets.count > 0, "the file is cut short or is no ONNX model: it names no operator set");
    REQUIRE(file->graph->outputs.count > 0, "the model has no outputs");
    /* Before, every initializer had to be listed as an input. */
    if (file->ir_version < FIRST_IR_WITH_DEFAULTS)
        file->graph->default_count = 0;
    file->info.node_count = decoder.node_count;
    wire_identity(&decoder.source, file->identity);
    return NULL;
}
