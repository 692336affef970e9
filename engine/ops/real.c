#include "engine/ops/real.h"

#include <inttypes.h>

status *expect_real(const struct tensor *tensor, const char *role)
{
    REQUIRE(!tensor || tensor->dtype == DTYPE_F32 || tensor->dtype == DTYPE_F64,
            "%s is %s; expected a floating-point type", role, dtype_name(tensor->dtype));
    return NULL;
}

status *expect_dtype(const struct tensor *tensor, const char *role, enum dtype dtype)
{
    REQUIRE(!tensor || tensor->dtype == dtype, "%s is %s; expected %s", role, dtype_name(tensor->dtype),
            dtype_name(dtype));
    return NULL;
}

status *expect_index_dtype(const struct tensor *tensor, const char *role)
{
    REQUIRE(!tensor || tensor->dtype == DTYPE_I32 || tensor->dtype == DTYPE_I64,
            "%s is %s; expected int32 or int64", role, dtype_name(tensor->dtype));
    return NULL;
}

status *expect_rank(const struct tensor *tensor, const char *role, int lowest, int highest)
{
    if (!tensor || (tensor->shape.rank >= lowest && tensor->shape.rank <= highest))
        return NULL;
    if (lowest == highest)
        return INVALID("%s has shape %s; expected rank %d", role, shape_text(&tensor->shape).text, lowest);
    return INVALID("%s has shape %s; expected rank %d to %d", role, shape_text(&tensor->shape).text, lowest,
                   highest);
}

status *expect_shape(const struct tensor *tensor, const char *role, struct shape shape)
{
    REQUIRE(!tensor || shape_equal(&tensor->shape, &shape), "%s has shape %s; expected %s", role,
            shape_text(&tensor->shape).text, shape_text(&shape).text);
    return NULL;
}

status *expect_count(const struct tensor *tensor, const char *role, int64_t count)
{
    REQUIRE(!tensor || tensor_count(tensor) == count, "%s has %" PRId64 " elements; expected %" PRId64, role,
            tensor_count(tensor), count);
    return NULL;
}

status *expect_integer(const struct tensor *tensor, const char *role, int64_t fallback, int64_t *out_number)
{
    TRY(expect_index_dtype(tensor, role));
    TRY(expect_count(tensor, role, 1));
    *out_number = tensor ? tensor_int(tensor, 0) : fallback;
    return NULL;
}

status *node_widened_dtype(const struct node *node, const char *name, enum dtype fallback,
                           enum dtype *out_dtype)
{
    TRY(node_dtype(node, name, out_dtype));
    if (*out_dtype == DTYPE_F16 || *out_dtype == DTYPE_BF16)
        *out_dtype = DTYPE_F32;
    if (*out_dtype == DTYPE_NONE)
        *out_dtype = fallback;
    return NULL;
}

status *op_require_gapless(struct op_call *call, size_t input)
{
    struct tensor wanted = call->inputs[input];

    tensor_set_order_like(&wanted, &call->inputs[input]);
    return op_require_layout(call, input, &wanted);
}
