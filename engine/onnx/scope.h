/* What names mean while a file is lowered. A scope is the body of a graph or of one call of a function. */
#pragma once

#include "engine/onnx/file.h"

struct lowering {
    size_t node_count;
    size_t edge_count;
    bool is_half_model; /* Most of its weights are f16 or bf16. */
};

/* What the subgraphs of one node read from the graph around it. */
struct captures {
    struct table seen;
    struct value **values;
    size_t count;
    size_t capacity;
};

void captures_fini(struct captures *captures);

struct scope {
    struct lowering *lowering;
    struct scope *parent;
    struct graph *graph; /* A function's nodes go into its caller's. */
    int graph_depth;
    int function_depth;

    /* Names are visible only within the scopes of one root, which is the model or a call. */
    const struct scope *root;

    /* Of a call. */
    const char *call_name;
    const struct onnx_node *call;
    const struct onnx_attribute **arguments; /* Its attributes, with their own references followed. */

    /* Of a subgraph. */
    struct captures *captures;
    struct table imports;

    struct arena arena;
    struct onnx_binding *bindings;
};

/* Starts a scope that is like its parent, and in which nothing is defined. */
struct scope scope_inside(struct scope *parent);

/* Gives each name back the meaning that it had before. scope_fini() does so too. */
void scope_hide(struct scope *scope);
void scope_fini(struct scope *scope);

/* `value` is NULL for an input that the call of a function omits. */
status *scope_define(struct scope *scope, struct onnx_name *name, struct value *value);
bool scope_defines(const struct scope *scope, const struct onnx_name *name);

/* The value in scope->graph, captured from the graphs around it if need be. NULL for the empty name. */
status *scope_find(struct scope *scope, const struct onnx_name *name, struct value **out_value);

/* What stands for `outer`, a value of the parent's graph, in a subgraph. */
status *scope_import(struct scope *scope, struct value *outer, struct value **out_value);

/* Follows a reference to an attribute of the enclosing function. NULL if the call does not give it. */
const struct onnx_attribute *scope_attribute(const struct scope *scope,
                                             const struct onnx_attribute *attribute);

/* Counts towards the limits on the model with its functions inlined. */
status *lowering_count(struct lowering *lowering, size_t nodes, size_t edges);
