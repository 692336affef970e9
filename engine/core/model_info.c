#include "engine/core/model_info.h"

#include "base/suggest.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    LISTED_NAMES = 12
};

status *port_find(const struct port *ports, size_t count, const char *role, const char *name,
                  size_t *out_index)
{
    for (size_t index = 0; index < count; index++) {
        if (strcmp(ports[index].name, name) == 0) {
            *out_index = index;
            return NULL;
        }
    }
    SCOPED_FINI(text_fini) struct text names = { 0 };
    struct suggestion suggestion = { .given = name };
    for (size_t index = 0; index < count; index++) {
        suggestion_offer(&suggestion, ports[index].name);
        if (index < LISTED_NAMES)
            text_printf(&names, "%s\"%.100s\"", index ? ", " : "", ports[index].name);
    }
    if (count > LISTED_NAMES)
        text_printf(&names, " and %zu more", count - LISTED_NAMES);
    return INVALID("no %s is named \"%.200s\"; the model has %s%s", role, name,
                   count ? text_string(&names) : "none", suggestion_text(&suggestion).text);
}

static bool shape_fits(const struct port *port, const struct shape *shape)
{
    if (!port->has_shape)
        return true;
    /* ONNX Runtime lets a scalar come as [1], and computes with that shape. */
    if (port->shape.rank == 0)
        return shape_count(shape) == 1;
    if (port->shape.rank != shape->rank)
        return false;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (port->shape.dims[axis] >= 0 && port->shape.dims[axis] != shape->dims[axis])
            return false;
    }
    return true;
}

static status *wrong_shape(const struct port *port, const struct shape *shape)
{
    SCOPED_FINI(text_fini) struct text expected = { 0 };

    for (int axis = 0; axis < port->shape.rank; axis++) {
        text_append_string(&expected, axis ? ", " : "");
        if (port->shape.dims[axis] >= 0)
            text_printf(&expected, "%" PRId64, port->shape.dims[axis]);
        else
            text_printf(&expected, "%.100s", port->dim_names[axis] ?: "?");
    }
    return INVALID("expected shape [%s], got %s", text_string(&expected), shape_text(shape).text);
}

status *port_check_shape(const struct port *port, const struct shape *shape)
{
    return shape_fits(port, shape) ? NULL : wrong_shape(port, shape);
}

static const char *onnx_type_name(enum dtype dtype)
{
    if (dtype == DTYPE_F32)
        return "float";
    return dtype == DTYPE_F64 ? "double" : dtype_name(dtype);
}

struct port_type_text port_type_text(const struct port *port)
{
    bool is_sequence = port->kind == PORT_SEQUENCE || port->kind == PORT_MAP_SEQUENCE;
    bool is_map = port->kind == PORT_MAP || port->kind == PORT_MAP_SEQUENCE;
    struct port_type_text result;

    snprintf(result.text, sizeof result.text, "%s%s%s%s%stensor(%s)%.*s",
             port->is_optional ? "optional(" : "", is_sequence ? "seq(" : "", is_map ? "map(" : "",
             is_map ? onnx_type_name(port->key_dtype) : "", is_map ? "," : "", onnx_type_name(port->dtype),
             port->is_optional + is_sequence + is_map, ")))");
    return result;
}
