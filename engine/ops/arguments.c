#include "engine/ops/arguments.h"

#include <inttypes.h>

status *require_type(enum dtype dtype, uint32_t types, const char *role)
{
    REQUIRE(types & TYPE_BIT(dtype), "%s cannot be of type %s", role, dtype_name(dtype));
    return NULL;
}

status *require_same_type(enum dtype first, enum dtype second)
{
    REQUIRE(first == second, "the inputs' types differ, %s and %s", dtype_name(first), dtype_name(second));
    return NULL;
}

status *node_dtype(const struct node *node, const char *name, enum dtype *out_dtype)
{
    int64_t number = node_int(node, name, DTYPE_NONE);

    REQUIRE(number >= 0 && number <= UINT8_MAX, "\"%s\" is %" PRId64 ", which is no type", name, number);
    *out_dtype = (enum dtype)number;
    if (*out_dtype != DTYPE_NONE && !dtype_is_plain(*out_dtype))
        return UNSUPPORTED("the type %s is not supported", dtype_name(*out_dtype));
    return NULL;
}

status *node_dtype_or_string(const struct node *node, const char *name, enum dtype *out_dtype)
{
    *out_dtype = DTYPE_STRING;
    return node_int(node, name, DTYPE_NONE) == DTYPE_STRING ? NULL : node_dtype(node, name, out_dtype);
}

status *op_int_list(const struct op_call *call, size_t input, struct ints attribute, const char *role,
                    struct int_list *out_list)
{
    const struct tensor *tensor = op_input(call, input);
    int64_t count = tensor ? tensor_count(tensor) : (int64_t)attribute.count;

    if (tensor)
        TRY(require_type(tensor->dtype, TYPES_INTEGER, role));
    if (count > (int64_t)ARRAY_COUNT(out_list->items))
        return TOO_LARGE("%s has %" PRId64 " items, too many for the highest rank, %d", role, count,
                         SHAPE_MAX_RANK);
    out_list->given = tensor || attribute.count;
    out_list->count = (int)count;
    for (int64_t index = 0; index < count; index++)
        out_list->items[index] = tensor ? tensor_int(tensor, index) : attribute.items[index];
    return NULL;
}

status *int_list_shape(const struct int_list *list, struct shape *out_shape)
{
    out_shape->rank = list->count;
    if (list->count > SHAPE_MAX_RANK)
        return shape_check(out_shape);
    for (int axis = 0; axis < list->count; axis++)
        out_shape->dims[axis] = list->items[axis];
    return NULL;
}

status *int_list_axes(struct int_list *list, int rank, uint32_t *out_set)
{
    *out_set = 0;
    for (int index = 0; index < list->count; index++) {
        int axis = 0;

        TRY(shape_axis(rank, list->items[index], &axis));
        REQUIRE(!(*out_set >> axis & 1), "axis %d is named twice", axis);
        *out_set |= UINT32_C(1) << axis;
        list->items[index] = axis;
    }
    return NULL;
}

status *int_list_axes_or_first(struct int_list *list, int rank, int count)
{
    uint32_t set = 0;

    if (!list->given) {
        list->count = count;
        for (int index = 0; index < count; index++)
            list->items[index] = index;
    }
    return int_list_axes(list, rank, &set);
}

status *op_int_scalar(const struct op_call *call, size_t input, const char *role, int64_t *out_value)
{
    const struct tensor *tensor = &call->inputs[input];

    REQUIRE(tensor_count(tensor) == 1, "%s must have one element, but has shape %s", role,
            shape_text(&tensor->shape).text);
    *out_value = tensor_int(tensor, 0);
    return NULL;
}

status *parse_axis(const struct node *node, void *params)
{
    *(int64_t *)params = node_int(node, "axis", 0);
    return NULL;
}
