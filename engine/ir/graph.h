/* A model's graph: nodes in an order in which they can run, joined by values that are assigned once.
 * Nodes, values and names live in the graph's arena until it is freed, also once they are removed.
 * The loader thread edits it; afterwards it is immutable and shared.
 *
 * Shapes are unknown here. A rewrite that is right only for some shapes or types keeps the nodes that it
 * replaces as its `parts`, and each plan then decides which of the two forms to run.
 *
 * f16 and bf16 are widened to f32 on import, with a Cast at each such input and output of the model. */
#pragma once

#include "base/arena.h"
#include "base/list.h"
#include "engine/ir/constant.h"

struct attribute;
struct node;
struct op;
struct port;

/* The domain of the operators that only our own rewrites make. A file may not use it. */
#define DOMAIN_INTERNAL "inferd"
#define DOMAIN_MICROSOFT "com.microsoft"

struct value {
    const char *name;
    size_t index;              /* Unique in its graph, and below graph->value_count. */
    struct node *producer;     /* NULL for an input of the graph or a constant. */
    struct constant *constant; /* Let go by graph_release_constants() once nothing refers to the value. */
    struct list uses;          /* Of struct use: the nodes of the graph that read it, without parts. */
    size_t node_uses;          /* The length of that list. */
    size_t part_uses;          /* How often parts read it. */
    size_t output_uses;        /* How often it is an output of the graph. */
    struct list other_uses;    /* Of struct use: those two kinds. */
    struct list unused_link;   /* In graph->unused_constants. */
};

struct use {
    struct list link;
    struct node *node; /* NULL for an output of the graph. */
    size_t input;      /* Which of the node's inputs this is. */
};

struct node {
    struct list link;
    struct graph *graph;
    const char *name;   /* Never empty: a node without one is named after its first output. */
    const char *domain; /* "" for the default domain. */
    const char *kind;
    int64_t opset;
    const struct op *op;
    void *params; /* What op->parse made of the attributes. Zeroed until then. */
    bool parsed;  /* op->release is due. */
    bool changed; /* It is new or edited, so it will be parsed and expanded when the current pass ends. */
    bool is_part;

    struct value **inputs; /* NULL for an omitted one. Changed only through the functions below. */
    struct use *uses;      /* One for each input. */
    size_t input_count;
    size_t input_capacity;
    struct value **outputs; /* NULL for an omitted one. */
    size_t output_count;
    struct attribute *attributes;
    size_t attribute_count;

    /* What subgraphs read from outside is passed explicitly: the node's last `capture_count` inputs are
     * also the last inputs of each of its subgraphs. Outer constants become constants of the subgraph. */
    struct graph **subgraphs;
    size_t subgraph_count;
    size_t capture_count;

    struct node **parts; /* In running order; see graph_fuse(). */
    size_t part_count;
    const char **folded; /* The names of the nodes that were rewritten into this one for good. */
    size_t folded_count;
};

struct graph {
    struct arena arena;
    const char *name;
    struct list nodes;
    size_t node_count;
    struct value **values; /* By index. */
    size_t value_count;
    size_t value_capacity;
    struct value **inputs;
    size_t input_count;
    struct value **outputs; /* Any value: an input, a constant, or the same one twice. */
    size_t output_count;

    /* What the file says of them, which may be nothing. Captures are not among them. */
    const struct port *const *declared_inputs;
    const struct port *const *declared_outputs;

    struct list unused_constants; /* Of struct value: candidates for graph_release_constants(). */
    struct list held;             /* The tensors of attributes, and inlined subgraphs. */
    size_t charged_bytes;
};

/* The body may remove `node` or nodes before it, and insert nodes before it; it may not touch the next. */
#define GRAPH_FOR_EACH_NODE(entry, graph) LIST_FOR_EACH_SAFE(struct node, entry, &(graph)->nodes, link)

/* ---- Questions. All accept a NULL node or value, so that a match reads as one chain. ---- */

/* In the default domain, or in ours. */
bool node_is(const struct node *node, const char *kind);

/* NULL past the last, or for an omitted one. */
struct value *node_input(const struct node *node, size_t index);
struct value *node_output(const struct node *node, size_t index);
struct constant *node_constant(const struct node *node, size_t index);

/* The input of a two-input node that is not `value`; NULL if `value` is neither. */
struct value *node_other_input(const struct node *node, const struct value *value);

/* The value's producer, if it is of this kind. */
struct node *value_producer(const struct value *value, const char *kind);

/* Inputs of nodes and outputs of the graph. */
size_t value_use_count(const struct value *value);

/* By a node, by a part or as an output of the graph. */
bool value_is_read(const struct value *value);

/* The only node that reads the value, once, provided that the value is no output of the graph. */
struct node *value_sole_consumer(const struct value *value);

/* True for a constant of one element, of any rank and numeric type. */
bool value_scalar(const struct value *value, double *out_number);

/* ---- Edits. engine/ir/builder.h makes new nodes. ---- */

/* `value` may be NULL. An index past the last adds inputs. */
status *node_set_input(struct node *node, size_t index, struct value *value);

/* Everything that read `from`, parts and the graph's outputs included, reads `to`. */
void graph_replace_uses(struct graph *graph, struct value *from, struct value *to);

/* Nothing may read its outputs any more. */
void graph_remove_node(struct node *node);

/* Frees the constants that nothing reads any more. It follows each pass and each `prepare`; a pass that
 * replaces large weights also calls it after each rewrite, so that the old ones do not pile up. */
void graph_release_constants(struct graph *graph);

/* Records, for `explain`, that `gone` and whatever it had absorbed are now a part of `node`'s work. */
status *node_absorb(struct node *node, const struct node *gone);

/* Replaces `parts` with one node of an operator of ours, which stands where the last part stood and takes
 * over that part's outputs. `parts` are in running order, and nothing else reads what the others make.
 * The new node's inputs are `inputs`, followed by whatever else the parts read from outside, constants
 * excepted. The parts are parsed and prepared as usual, before the new node, so it can use their params
 * and weights. They run in its place whenever its operator does not accept the tensors at hand. */
status *graph_fuse(struct graph *graph, const char *kind, struct node *const *parts, size_t part_count,
                   struct value *const *inputs, size_t input_count, struct node **out_node);
