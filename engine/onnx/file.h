/* An ONNX file as plain structures, and the stages that it goes through:
 *
 *     decode     bytes to the structures below
 *     prune      drops what no output needs
 *     survey     finds each node's operator or function, and lists what the engine lacks
 *     external   reads the tensors that lie in other files
 *     lower      makes the graph
 *
 * Everything lives in the file's arena. The graph's names and attributes point into it. */
#pragma once

#include "base/table.h"
#include "engine/engine.h"
#include "engine/ir/op.h"
#include "engine/onnx/wire_file.h"
#include "mem/deferred.h"

/* A growing array in the arena. */
#define ONNX_LIST(type)                                       \
    struct {                                                  \
        type *items; /* NOLINT(bugprone-macro-parentheses) */ \
        size_t count;                                         \
    }

/* Each distinct name exists once, so names compare as pointers. The empty name is NULL. */
struct onnx_name {
    const char *text;
    size_t length;
    struct onnx_binding *binding;            /* While lowering: what it means in the innermost scope. */
    const struct onnx_graph *initializer_of; /* The last graph that was seen to have it as an initializer. */
    struct onnx_tensor *initializer;
    struct onnx_external *external; /* The file of this name. */
    struct onnx_node *producer;     /* These two are the pruning's. */
    size_t needed_by;
};

struct onnx_names {
    struct onnx_name **items;
    size_t count;
};

struct onnx_tensor {
    struct onnx_name *name;
    enum dtype dtype; /* It may be one that the engine lacks, and there is no constant then. */
    struct shape shape;
    struct constant *constant;
    uint64_t external_offset;
    bool is_unused;
    /* A sparse tensor is these two, and gets its constant while it is lowered. */
    struct onnx_tensor *values;
    struct onnx_tensor *indices;
};

struct onnx_external {
    const char *name;
    ONNX_LIST(struct onnx_tensor *) tensors;
    bool is_read;
};

struct onnx_attribute {
    struct onnx_name *name;
    struct onnx_name *reference; /* It stands for this attribute of the enclosing function. */
    struct attribute value;      /* Without its tensor or subgraph. */
    struct onnx_tensor *tensor;
    struct onnx_graph *graph;
};

struct onnx_attributes {
    struct onnx_attribute *items;
    size_t count;
};

/* What a node calls, or what a function is called. */
struct onnx_callee {
    struct onnx_name *domain; /* NULL for the default domain. */
    struct onnx_name *kind;
    struct onnx_name *overload;
};

struct onnx_node {
    struct onnx_name *name;
    struct onnx_callee callee;
    struct onnx_names inputs;
    struct onnx_names outputs;
    struct onnx_attributes attributes;

    size_t part_of; /* These two are the pruning's. */
    bool is_needed;

    /* From the survey. A supported node has one of the first two. */
    const struct op_row *row;
    struct onnx_function *function;
    bool is_constant;
    int64_t opset;
};

struct onnx_port {
    struct onnx_name *name;
    struct port port;
    const char *unsupported;         /* The kind of value, if the engine lacks it. */
    struct onnx_tensor *initializer; /* Of an input that has one. */
    bool is_unused;
};

struct onnx_ports {
    struct onnx_port *items;
    size_t count;
};

struct onnx_nodes {
    struct onnx_node **items;
    size_t count;
};

struct onnx_graph {
    const char *name;
    struct onnx_nodes nodes;
    ONNX_LIST(struct onnx_tensor *) initializers;
    struct onnx_ports inputs;
    size_t default_count; /* The inputs that have an initializer follow the others, uncounted. */
    struct onnx_ports outputs;
};

struct onnx_opset {
    struct onnx_name *domain;
    int64_t version;
};

struct onnx_opsets {
    struct onnx_opset *items;
    size_t count;
};

struct onnx_function {
    struct onnx_callee callee;
    struct onnx_names inputs;
    struct onnx_names outputs;
    struct onnx_attributes defaults;
    struct onnx_nodes nodes;
    struct onnx_opsets opsets;
    bool is_called;
};

struct onnx_file {
    struct arena arena;
    size_t charged_bytes;
    bool defers; /* The large tensors of the file that is being read. */
    struct deferral deferral;

    struct onnx_graph *graph;
    struct onnx_opsets opsets;
    ONNX_LIST(struct onnx_function *) functions;
    ONNX_LIST(struct onnx_tensor *) tensors; /* All of them, wherever they stand. */
    ONNX_LIST(struct onnx_external *) externals;
    ONNX_LIST(struct model_property) properties;
    ONNX_LIST(struct unsupported_operator) unsupported;
    const struct onnx_name *first_unsupported_node;
    size_t pruning_count;
    int64_t ir_version;
    struct port *outputs; /* Those of `info`. */
    struct model_info info;
    uint8_t identity[DIGEST_BYTES]; /* Without the external data. */
};

void onnx_file_fini(struct onnx_file *file);

/* Lets go of the tensors' data, once a graph has taken what it needs. */
void onnx_file_release_tensors(struct onnx_file *file);

/* Zeroed memory that is charged to the budget and counts against the limit on structure. */
status *onnx_allocate(struct onnx_file *file, size_t count, size_t item_bytes, void *out_pointer);
status *onnx_list_grow(struct onnx_file *file, void *items_pointer, size_t count, size_t item_bytes);

#define ONNX_NEW(file, out_pointer) onnx_allocate(file, 1, sizeof **(out_pointer), out_pointer)

/* Appends to an ONNX_LIST or the like, and returns on failure. */
#define TRY_APPEND(file, list, ...)                                                                \
    do {                                                                                           \
        TRY(onnx_list_grow(file, &(list).items, (list).count, sizeof(__typeof__(*(list).items)))); \
        (list).items[(list).count++] = (__VA_ARGS__);                                              \
    } while (0)

static inline const char *onnx_text(const struct onnx_name *name)
{
    return name ? name->text : "";
}

/* ---- The stages. After a failure, only onnx_file_fini() may follow. ---- */

status *onnx_decode(struct onnx_file *file, const struct wire_input *input);

/* For a file that failed to decode: what it is instead, and what to do about it. NULL if unknown. */
const char *onnx_recognize_other(const struct wire_input *input);

/* The same, but only for what a failed download leaves in place of any file. */
const char *onnx_recognize_stand_in(const struct wire_input *input);

status *onnx_prune(struct onnx_file *file);

/* Also completes file->info. */
status *onnx_survey(struct onnx_file *file);

/* Fails with the whole list, if anything is unsupported. */
status *onnx_require_supported(const struct onnx_file *file);

/* Counts the inputs that have a default among the inputs. It comes before the lowering. */
void onnx_open_defaults(struct onnx_file *file);

status *onnx_read_external(const struct onnx_file *file, struct onnx_external *external, int fd);

status *onnx_lower(struct onnx_file *file, struct graph **out_graph);

/* A file packs elements of fewer than 8 bits. onnx_unpack() spreads those at the start of a constant over
 * all of it, and leaves a constant of any other type alone. */
int onnx_elements_per_byte(enum dtype dtype);
size_t onnx_packed_bytes(const struct onnx_tensor *tensor);
void onnx_unpack(struct constant *constant);

/* The tensor as the graph holds it: dense, and f32 in place of f16 and bf16. Borrowed. */
status *onnx_tensor_constant(struct onnx_tensor *tensor, struct constant **out_constant);

static inline bool dtype_is_half(int64_t dtype)
{
    return dtype == DTYPE_F16 || dtype == DTYPE_BF16;
}
