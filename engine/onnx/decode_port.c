/* ValueInfoProto. */
#include "engine/onnx/decoder.h"

enum {
    VALUE_NAME = 1,
    VALUE_TYPE = 2,

    TYPE_TENSOR = 1,
    TYPE_SEQUENCE = 4,
    TYPE_MAP = 5,
    TYPE_SPARSE_TENSOR = 8,
    TYPE_OPTIONAL = 9,

    CONTENT_TYPE = 1,
    MAP_KEY_TYPE = 1,
    MAP_VALUE_TYPE = 2,
    TENSOR_ELEMENT_TYPE = 1,
    TENSOR_SHAPE = 2,
    SHAPE_DIMENSION = 1,
    DIMENSION_VALUE = 1,
    DIMENSION_NAME = 2,
};

static status *dimension_field(void *context, const struct wire_field *field)
{
    const struct decoding *decoding = context;
    struct port *port = decoding->target;
    int axis = port->shape.rank - 1;
    struct onnx_name *name;
    int64_t size;

    if (field->number == DIMENSION_VALUE) {
        TRY(wire_integer(&decoding->decoder->source.wire, field, &size));
        port->shape.dims[axis] = MAX(size, -1);
    } else if (field->number == DIMENSION_NAME) {
        TRY(decode_name(decoding->decoder, field, &name));
        port->dim_names[axis] = name ? name->text : NULL;
        port->shape.dims[axis] = -1;
    }
    return NULL;
}

static status *shape_field(void *context, const struct wire_field *field)
{
    const struct decoding *decoding = context;
    struct port *port = decoding->target;

    if (field->number != SHAPE_DIMENSION)
        return NULL;
    TRY(decode_dimension(&port->shape, (uint64_t)-1));
    return decode_message(decoding->decoder, field, dimension_field, port);
}

static status *tensor_type_field(void *context, const struct wire_field *field)
{
    const struct decoding *decoding = context;
    struct port *port = decoding->target;

    if (field->number == TENSOR_ELEMENT_TYPE)
        return decode_dtype(decoding->decoder, field, &port->dtype);
    if (field->number != TENSOR_SHAPE)
        return NULL;
    port->has_shape = true;
    return decode_message(decoding->decoder, field, shape_field, port);
}

static status *type_field(void *context, const struct wire_field *field);

/* A sequence, an optional or a map. */
static status *container_field(void *context, const struct wire_field *field)
{
    const struct decoding *decoding = context;
    struct onnx_port *port = decoding->target;
    bool is_map = port->port.kind == PORT_MAP || port->port.kind == PORT_MAP_SEQUENCE;

    if (is_map && field->number == MAP_KEY_TYPE)
        return decode_dtype(decoding->decoder, field, &port->port.key_dtype);
    if (field->number == (is_map ? MAP_VALUE_TYPE : CONTENT_TYPE))
        return decode_message(decoding->decoder, field, type_field, port);
    return NULL;
}

/* False for a nesting other than optional, sequence, map; so there are at most three levels. */
static bool enter_container(struct port *port, uint32_t container)
{
    if (container == TYPE_OPTIONAL && !port->is_optional && port->kind == PORT_TENSOR)
        port->is_optional = true;
    else if (container == TYPE_SEQUENCE && port->kind == PORT_TENSOR)
        port->kind = PORT_SEQUENCE;
    else if (container == TYPE_MAP && (port->kind == PORT_TENSOR || port->kind == PORT_SEQUENCE))
        port->kind = port->kind == PORT_TENSOR ? PORT_MAP : PORT_MAP_SEQUENCE;
    else
        return false;
    return true;
}

static status *type_field(void *context, const struct wire_field *field)
{
    const struct decoding *decoding = context;
    struct onnx_port *port = decoding->target;

    if (field->number == TYPE_TENSOR)
        return decode_message(decoding->decoder, field, tensor_type_field, &port->port);
    if (enter_container(&port->port, field->number))
        return decode_message(decoding->decoder, field, container_field, port);
    if (field->number == TYPE_SPARSE_TENSOR)
        port->unsupported = "sparse tensor";
    else if (field->number == TYPE_SEQUENCE || field->number == TYPE_MAP || field->number == TYPE_OPTIONAL)
        port->unsupported = "nested container";
    return NULL;
}

static status *value_field(void *context, const struct wire_field *field)
{
    const struct decoding *decoding = context;
    struct onnx_port *port = decoding->target;

    if (field->number == VALUE_NAME)
        return decode_name(decoding->decoder, field, &port->name);
    return field->number == VALUE_TYPE ? decode_message(decoding->decoder, field, type_field, port) : NULL;
}

/* Whoever makes a tensor for this port may multiply its fixed dimensions. */
static status *check_fixed_dimensions(struct shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = MAX(shape.dims[axis], 1);
    return shape_check(&shape);
}

status *decode_port_into(struct decoder *decoder, const struct wire_field *field, struct onnx_ports *ports)
{
    struct onnx_port port = { 0 };

    if (ports->count == ONNX_MAX_PORTS)
        return TOO_LARGE("a graph has more than the limit of %d inputs or outputs", ONNX_MAX_PORTS);
    TRY_CONTEXT(decode_message(decoder, field, value_field, &port), "\"%s\"", onnx_text(port.name));
    REQUIRE(port.name, "an input or output of a graph has no name");
    port.port.name = port.name->text;
    TRY_CONTEXT(check_fixed_dimensions(port.port.shape), "\"%s\"", port.port.name);
    TRY_APPEND(decoder->file, *ports, port);
    return NULL;
}
