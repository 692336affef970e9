/* Writes new nodes in front of an existing one. The first failure sticks, and later calls then return
 * NULL and do nothing, so a rewrite reads as the formula that it builds and checks once:
 *
 *     struct builder builder = builder_at(node);
 *     struct value *sum = BUILD(&builder, "Add", node->inputs[0], node->inputs[1]);
 *     struct value *result = BUILD(&builder, "Softmax", sum);
 *     build_set_int(&builder, "axis", -1);
 *     return BUILD_REPLACE(&builder, result);
 *
 * A kind is looked up among our own operators, then in the default domain at the newest opset. New nodes
 * are named after the existing one, so that errors name a node that the user knows. */
#pragma once

#include "engine/ir/attribute.h"

struct builder {
    struct node *anchor;
    struct node *last; /* The node built last. */
    status *failure;
};

static inline struct builder builder_at(struct node *anchor)
{
    return (struct builder){ .anchor = anchor };
}

/* Returns the first output; builder->last has the others. NULL inputs are omitted ones. */
struct value *build_node(struct builder *builder, const char *kind, struct value *const *inputs,
                         size_t input_count, size_t output_count);

#define VALUES(...) \
    (struct value *[]){ __VA_ARGS__ }, sizeof((struct value *[]){ __VA_ARGS__ }) / sizeof(struct value *)
#define BUILD(builder, kind, ...) build_node(builder, kind, VALUES(__VA_ARGS__), 1)

/* On the node built last. */
void build_set_int(struct builder *builder, const char *name, int64_t value);
void build_set_float(struct builder *builder, const char *name, float value);
void build_set_string(struct builder *builder, const char *name, const char *value);
void build_set_ints(struct builder *builder, const char *name, struct ints value);

/* Constants. build_constant() takes a reference of its own. */
struct value *build_constant(struct builder *builder, struct constant *constant);
struct value *build_scalar(struct builder *builder, enum dtype dtype, double number);
struct value *build_ints(struct builder *builder, struct ints ints);

/* Returns the failure, if there was one. */
status *builder_finish(struct builder *builder);

/* Finishes, makes the readers of the anchor's outputs read `results`, and removes the anchor. A result
 * may be NULL or missing where the anchor's output is omitted. */
status *builder_replace(struct builder *builder, struct value *const *results, size_t result_count);

#define BUILD_REPLACE(builder, ...) builder_replace(builder, VALUES(__VA_ARGS__))
