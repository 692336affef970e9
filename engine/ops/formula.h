/* Shorthands for operators that expand into a formula of others. They fail as the builder does. */
#pragma once

#include "engine/ir/builder.h"
#include "engine/ir/op.h"

/* The operator of a table row: FORMULA(2, 3, expand_thing), or FORMULA(2, 3, expand_thing, .max_outputs = 2).
 */
#define FORMULA(fewest_inputs, most_inputs, ...) \
    (&(const struct op){ .min_inputs = (fewest_inputs), .max_inputs = (most_inputs), .expand = __VA_ARGS__ })

static inline struct value *build_transpose(struct builder *builder, struct value *x, struct ints order)
{
    struct value *result = BUILD(builder, "Transpose", x);

    build_set_ints(builder, "perm", order);
    return result;
}

static inline struct value *build_reshape(struct builder *builder, struct value *x, struct ints dims)
{
    return BUILD(builder, "Reshape", x, build_ints(builder, dims));
}

static inline struct value *build_cast(struct builder *builder, struct value *x, enum dtype dtype)
{
    struct value *result = BUILD(builder, "Cast", x);

    build_set_int(builder, "to", dtype);
    return result;
}

/* A scalar of whichever type `like` turns out to have. */
static inline struct value *build_scalar_like(struct builder *builder, double number, struct value *like)
{
    return BUILD(builder, "CastLike", build_scalar(builder, DTYPE_F64, number), like);
}

/* Either term may be NULL. */
static inline struct value *build_optional_add(struct builder *builder, struct value *a, struct value *b)
{
    if (!a || !b)
        return a ? a : b;
    return BUILD(builder, "Add", a, b);
}

/* For f32. */
static inline struct value *build_scaled(struct builder *builder, struct value *x, float factor)
{
    return factor == 1 ? x : BUILD(builder, "Mul", x, build_scalar(builder, DTYPE_F32, factor));
}

/* A node with one integer attribute. */
static inline struct value *build_with_int(struct builder *builder, const char *kind, const char *name,
                                           int64_t number, struct value *const *inputs, size_t input_count)
{
    struct value *result = build_node(builder, kind, inputs, input_count, 1);

    build_set_int(builder, name, number);
    return result;
}

#define BUILD_ON_AXIS(builder, kind, axis, ...) \
    build_with_int(builder, kind, "axis", axis, VALUES(__VA_ARGS__))

/* An output of the node built last; NULL after a failure. */
static inline struct value *build_output(const struct builder *builder, size_t index)
{
    return builder->failure ? NULL : node_output(builder->last, index);
}

/* Gives the node built last every attribute of the node that is being rewritten. */
static inline void build_inherit_attributes(struct builder *builder)
{
    if (!builder->failure)
        builder->failure = node_copy_attributes(builder->last, builder->anchor);
}
