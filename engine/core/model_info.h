/* What a model declares. Immutable, and owned by its model or source. */
#pragma once

#include "base/shape.h"

struct port {
    const char *name;
    enum dtype dtype;
    bool has_shape;                        /* False when the file leaves even the rank open. */
    struct shape shape;                    /* -1 for a dynamic dimension. */
    const char *dim_names[SHAPE_MAX_RANK]; /* NULL where a dimension has no name. */
};

struct model_property {
    const char *key;
    const char *value;
};

struct model_info {
    const struct port *inputs; /* Without those that have an initializer. */
    size_t input_count;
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
