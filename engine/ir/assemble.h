/* Puts graphs together piece by piece. This is for the importer and for rewrites that move whole graphs;
 * other rewrites use engine/ir/builder.h. Names are not copied, so they must last as long as the graph. */
#pragma once

#include "engine/ir/attribute.h"

struct op_row;

enum {
    /* After rewriting. The importer's limit is lower, which leaves room for operators to expand. */
    GRAPH_MAX_NODES = 4000000
};

status *graph_new(struct graph **out_graph);
void graph_free(struct graph *graph);
DEFINE_SCOPED(struct graph *, graph_free)

/* Charges the budget for what the graph has grown by. */
status *graph_charge(struct graph *graph);

status *graph_add_value(struct graph *graph, const char *name, struct value **out_value);

/* Takes a reference of its own. */
status *graph_add_constant(struct graph *graph, const char *name, struct constant *constant,
                           struct value **out_value);

/* Both copy the list. The outputs are set once. */
status *graph_set_inputs(struct graph *graph, struct value *const *inputs, size_t count);
status *graph_set_outputs(struct graph *graph, struct value *const *outputs, size_t count);

struct node_outline {
    const struct op_row *row;
    int64_t opset;
    const char *name;
    struct value *const *inputs;
    size_t input_count;
    size_t output_count;
};

/* Adds a node in front of `before`, or at the end if that is NULL. All of its outputs are omitted. */
status *graph_add_node(struct graph *graph, struct node *before, const struct node_outline *outline,
                       struct node **out_node);
status *node_add_output(struct node *node, size_t index, const char *name);

/* Calls the operator's `release`, if that is due. */
void node_release_params(struct node *node);

/* Keeps a reference on the tensor of an attribute until the graph is freed. */
status *graph_hold_constant(struct graph *graph, struct constant *constant);

/* Moves the nodes of node->subgraphs[subgraph], which has no inputs but its captures, in front of `node`.
 * Its outputs replace those of `node`, which is removed. */
status *graph_inline_subgraph(struct node *node, size_t subgraph);

/* Puts the nodes in an order in which they can run. Fails on a cycle. */
status *graph_sort(struct graph *graph);

/* Checks every invariant that graph.h states, but not those of subgraphs. A failure is a bug of ours. */
status *graph_verify(const struct graph *graph);

/* Consumes `failure` and names the node in front of it. NULL passes through. */
status *node_context(status *failure, const struct node *node) __attribute__((warn_unused_result));
