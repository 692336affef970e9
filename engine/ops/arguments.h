/* Reading what an operator is told: lists of integers, axes, and the types that it takes. */
#pragma once

#include "engine/ir/op.h"

/* Sets of types. */
#define TYPE_BIT(dtype) (UINT32_C(1) << (dtype))
#define TYPES_FLOAT (TYPE_BIT(DTYPE_F32) | TYPE_BIT(DTYPE_F64))
#define TYPES_INDEX (TYPE_BIT(DTYPE_I32) | TYPE_BIT(DTYPE_I64))
#define TYPES_UNSIGNED (TYPE_BIT(DTYPE_U8) | TYPE_BIT(DTYPE_U16) | TYPE_BIT(DTYPE_U32) | TYPE_BIT(DTYPE_U64))
#define TYPES_INTEGER (TYPES_UNSIGNED | TYPES_INDEX | TYPE_BIT(DTYPE_I8) | TYPE_BIT(DTYPE_I16))
#define TYPES_NUMBER (TYPES_FLOAT | TYPES_INTEGER)
#define TYPES_BOOL TYPE_BIT(DTYPE_BOOL)
#define TYPES_STRING TYPE_BIT(DTYPE_STRING)

/* `role` names the input in the failure. */
status *require_type(enum dtype dtype, uint32_t types, const char *role);
status *require_same_type(enum dtype first, enum dtype second);

/* An attribute that names a type, which is DTYPE_NONE if it is absent. */
status *node_dtype(const struct node *node, const char *name, enum dtype *out_dtype);
status *node_dtype_or_string(const struct node *node, const char *name, enum dtype *out_dtype);

/* At most two integers for each axis. */
struct int_list {
    bool given;
    int count;
    int64_t items[2 * SHAPE_MAX_RANK];
};

/* A list that is an attribute in old opsets and one of the `value_inputs` in new ones. */
status *op_int_list(const struct op_call *call, size_t input, struct ints attribute, const char *role,
                    struct int_list *out_list);

/* A list of dimensions, unchecked. */
status *int_list_shape(const struct int_list *list, struct shape *out_shape);

/* Brings each item into [0, rank), and refuses a repeated one. `out_set` gets a bit for each. */
status *int_list_axes(struct int_list *list, int rank, uint32_t *out_set);

/* The same for a list of axes whose default is the first `count`. */
status *int_list_axes_or_first(struct int_list *list, int rank, int count);

/* One of the `value_inputs`, which must hold one integer. */
status *op_int_scalar(const struct op_call *call, size_t input, const char *role, int64_t *out_value);

/* A tensor as [outer, size, inner] around one axis. */
struct axis_split {
    int64_t outer;
    int64_t size;
    int64_t inner;
};

static inline struct axis_split split_at_axis(const struct shape *shape, int axis)
{
    return (struct axis_split){ shape_product(shape, 0, axis), shape->dims[axis],
                                shape_product(shape, axis + 1, shape->rank) };
}

/* For an operator whose only attribute is `axis`, with a default of 0; its params are an int64_t. */
status *parse_axis(const struct node *node, void *params);
