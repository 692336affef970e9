/* For formulas that reshape tensors of unknown rank. A plan works out the lists of dimensions once. */
#pragma once

#include "engine/ops/formula.h"

#define AXES_END INT64_MAX

/* The dimensions from `start` to before `end`. Either may count from the end. */
static inline struct value *build_dims(struct builder *builder, struct value *x, int64_t start, int64_t end)
{
    struct value *dims = build_with_int(builder, "Shape", "start", start, VALUES(x));

    if (end != AXES_END)
        build_set_int(builder, "end", end);
    return dims;
}

/* To the lists of dimensions, one after the other. A 0 is a size. */
static inline struct value *build_reshape_to(struct builder *builder, struct value *x,
                                             struct value *const *lists, size_t list_count)
{
    struct value *dims = build_with_int(builder, "Concat", "axis", 0, lists, list_count);

    return build_with_int(builder, "Reshape", "allowzero", 1, VALUES(x, dims));
}

#define BUILD_RESHAPE_TO(builder, x, ...) build_reshape_to(builder, x, VALUES(__VA_ARGS__))

static inline struct value *build_reshape_like(struct builder *builder, struct value *x, struct value *like)
{
    return BUILD_RESHAPE_TO(builder, x, BUILD(builder, "Shape", like));
}

static inline struct value *build_unsqueeze(struct builder *builder, struct value *x, int64_t axis)
{
    return BUILD(builder, "Unsqueeze", x, build_ints(builder, INTS(axis)));
}

static inline struct value *build_slice(struct builder *builder, struct value *x, int64_t axis, int64_t start,
                                        int64_t end, int64_t step)
{
    return BUILD(builder, "Slice", x, build_ints(builder, INTS(start)), build_ints(builder, INTS(end)),
                 build_ints(builder, INTS(axis)), build_ints(builder, INTS(step)));
}

/* A reduction that drops its axis. */
static inline struct value *build_reduce(struct builder *builder, const char *kind, struct value *x,
                                         int64_t axis)
{
    return build_with_int(builder, kind, "keepdims", 0, VALUES(x, build_ints(builder, INTS(axis))));
}

/* An Einsum of one operand, which can move the axes of a tensor of any rank. */
static inline struct value *build_rearrange(struct builder *builder, struct value *x, const char *equation)
{
    struct value *result = BUILD(builder, "Einsum", x);

    build_set_string(builder, "equation", equation);
    return result;
}
