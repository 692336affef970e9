/* What a model declares. Immutable, and owned by its model or source. */
#pragma once

#include "base/shape.h"

enum port_kind {
    PORT_TENSOR,
    PORT_SEQUENCE,
    PORT_MAP,
    PORT_MAP_SEQUENCE,
};

/* The type and the shape are those of the tensor, of a sequence's tensors, or of a map's values. */
struct port {
    const char *name;
    enum dtype dtype;
    bool has_shape;                        /* False when the file leaves even the rank open. */
    struct shape shape;                    /* -1 for a dynamic dimension. */
    const char *dim_names[SHAPE_MAX_RANK]; /* NULL where a dimension has no name. */
    enum port_kind kind;
    enum dtype key_dtype;
    bool is_optional;
    bool has_default;
};

/* The value of any other port travels packed (base/packed.h), and so does an empty optional. An output
 * whose type is not known counts as plain. */
static inline bool port_is_plain(const struct port *port)
{
    return port->kind == PORT_TENSOR && port->dtype != DTYPE_STRING;
}

static inline bool port_may_be_omitted(const struct port *port)
{
    return port->is_optional || port->has_default;
}

struct port_type_text {
    char text[80];
};

/* As ONNX Runtime spells it: "tensor(float)", "seq(map(int64,tensor(float)))". */
struct port_type_text port_type_text(const struct port *port);

/* Whether an input of this shape fits. */
status *port_check_shape(const struct port *port, const struct shape *shape);

struct model_property {
    const char *key;
    const char *value;
};

struct model_info {
    const struct port *inputs;
    size_t input_count;
    /* The inputs that have a default follow those in the array. They are constants, unless the model was
     * loaded with `feeds_defaults`, which counts them among the inputs and not here. */
    size_t default_count;
    const struct port *outputs;
    size_t output_count;
    const struct model_property *properties;
    size_t property_count;
    const char *producer; /* These four are never NULL. */
    const char *graph_name;
    const char *domain;
    const char *description;
    int64_t model_version;
    int64_t opset; /* Of the default domain. */
    size_t node_count;
    size_t weight_bytes; /* As the files hold them. */
};

/* Finds an input or output by name. `role` is "input" or "output"; the failure lists the names that exist
 * and suggests the nearest. */
status *port_find(const struct port *ports, size_t count, const char *role, const char *name,
                  size_t *out_index);
