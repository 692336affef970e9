/* A node's attributes. A node with one of the wrong kind is refused when it is parsed, so the getters
 * need not fail: they note the mismatch on the node's attribute and return the fallback. */
#pragma once

#include "engine/ir/graph.h"

enum attribute_kind {
    ATTRIBUTE_INT,
    ATTRIBUTE_FLOAT,
    ATTRIBUTE_STRING,
    ATTRIBUTE_TENSOR,
    ATTRIBUTE_GRAPH,
    ATTRIBUTE_INTS,
    ATTRIBUTE_FLOATS,
    ATTRIBUTE_STRINGS,
    ATTRIBUTE_OTHER,
};

struct ints {
    const int64_t *items;
    size_t count;
};

struct floats {
    const float *items;
    size_t count;
};

struct strings {
    const char *const *items;
    size_t count;
};

#define INTS(...) \
    ((struct ints){ (const int64_t[]){ __VA_ARGS__ }, ARRAY_COUNT(((int64_t[]){ __VA_ARGS__ })) })

struct attribute {
    const char *name;
    enum attribute_kind kind;
    bool misread; /* A getter asked for another kind. */
    union {
        int64_t integer;
        float real;
        const char *string;
        struct constant *tensor;
        size_t subgraph; /* An index into node->subgraphs. */
        struct ints ints;
        struct floats floats;
        struct strings strings;
    };
};

const struct attribute *node_attribute(const struct node *node, const char *name);

/* What these return lives as long as the graph, so params may point to it. An absent list is empty. */
int64_t node_int(const struct node *node, const char *name, int64_t fallback);
float node_float(const struct node *node, const char *name, float fallback);
const char *node_string(const struct node *node, const char *name, const char *fallback);
struct constant *node_tensor(const struct node *node, const char *name);
struct ints node_ints(const struct node *node, const char *name);
struct floats node_floats(const struct node *node, const char *name);
struct strings node_strings(const struct node *node, const char *name);

/* The position of a string attribute in `choices`, which ends with NULL; the first is the default. */
status *node_choice(const struct node *node, const char *name, const char *const *choices, int *out_choice);

/* For passes: a list that is an attribute in old opsets and an int64 input in new ones. False when it is
 * computed at run time; an absent one is empty. */
bool node_constant_ints(const struct node *node, const char *name, size_t input, struct ints *out_ints);

/* These copy their arguments, and have the node parsed again when the current rewrite ends. */
status *node_set_int(struct node *node, const char *name, int64_t value);
status *node_set_float(struct node *node, const char *name, float value);
status *node_set_string(struct node *node, const char *name, const char *value);
status *node_set_ints(struct node *node, const char *name, struct ints value);
status *node_copy_attributes(struct node *node, const struct node *from);
