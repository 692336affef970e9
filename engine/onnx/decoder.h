/* What the decoders of ONNX's messages share. Each reads one field into the file's arena. The numbers of
 * the fields are those of onnx.proto. */
#pragma once

#include "engine/onnx/file.h"
#include "engine/onnx/limits.h"

struct decoder {
    struct onnx_file *file;
    struct table names;
    int graph_depth;
    size_t node_count;
    struct wire_file source;
};

/* The context of a wire_visitor that fills one structure. */
struct decoding {
    struct decoder *decoder;
    void *target;
};

static inline status *decode_message(struct decoder *decoder, const struct wire_field *field,
                                     wire_visitor *visit, void *target)
{
    return wire_visit(&decoder->source.wire, field, visit, &(struct decoding){ decoder, target });
}

/* The result is also an element: see string_of_attribute(). */
status *decode_string(struct decoder *decoder, const struct wire_field *field, const char **out_string);
status *decode_name(struct decoder *decoder, const struct wire_field *field, struct onnx_name **out_name);
status *decode_name_into(struct decoder *decoder, const struct wire_field *field, struct onnx_names *names);
status *decode_domain(struct decoder *decoder, const struct wire_field *field, struct onnx_name **out_domain);
status *decode_dtype(struct decoder *decoder, const struct wire_field *field, enum dtype *out_dtype);
status *decode_property(struct decoder *decoder, const struct wire_field *field,
                        struct model_property *out_property);
status *decoder_intern(struct decoder *decoder, const char *text, size_t length, struct onnx_name **out_name);

/* A wire_number_visitor that adds a dimension to a struct shape. */
status *decode_dimension(void *shape, uint64_t bits);

status *decode_tensor(struct decoder *decoder, const struct wire_field *field,
                      struct onnx_tensor **out_tensor);
status *decode_sparse_tensor(struct decoder *decoder, const struct wire_field *field,
                             struct onnx_tensor **out_tensor);
status *decode_port_into(struct decoder *decoder, const struct wire_field *field, struct onnx_ports *ports);
status *decode_attribute_into(struct decoder *decoder, const struct wire_field *field,
                              struct onnx_attributes *attributes);
status *decode_node_into(struct decoder *decoder, const struct wire_field *field, struct onnx_nodes *nodes);
status *decode_graph(struct decoder *decoder, const struct wire_field *field, struct onnx_graph **out_graph);
