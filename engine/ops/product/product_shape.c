#include "engine/ops/product/product_shape.h"

static struct shape stack_axes(const struct shape *shape)
{
    struct shape stack = *shape;

    stack.rank = MAX(0, shape->rank - 2);
    return stack;
}

status *product_shape_find(const struct shape *a, const struct shape *b, struct product_shape *out_shape)
{
    struct shape a_stack = stack_axes(a);
    struct shape b_stack = stack_axes(b);

    REQUIRE(a->rank > 0 && b->rank > 0, "cannot multiply shapes %s and %s: a scalar is no matrix",
            shape_text(a).text, shape_text(b).text);
    struct product_shape found = {
        .m = a->rank > 1 ? a->dims[a->rank - 2] : 1,
        .n = b->rank > 1 ? b->dims[b->rank - 1] : 1,
        .k = a->dims[a->rank - 1],
    };
    int64_t depth = b->dims[MAX(0, b->rank - 2)];
    REQUIRE(found.k == depth, "inner dimensions differ, %lld and %lld, in shapes %s and %s",
            (long long)found.k, (long long)depth, shape_text(a).text, shape_text(b).text);
    TRY(shape_broadcast(&a_stack, &b_stack, &found.stack));
    found.result = found.stack;
    if (a->rank > 1)
        found.result.dims[found.result.rank++] = found.m;
    if (b->rank > 1)
        found.result.dims[found.result.rank++] = found.n;
    *out_shape = found;
    return NULL;
}

struct matrix_stack matrix_stack_of(const struct tensor *tensor, const struct shape *stack)
{
    struct tensor outer = *tensor;
    int rank = tensor->shape.rank;
    struct matrix_stack matrices = { .row_stride = tensor->strides[rank - 2],
                                     .column_stride = tensor->strides[rank - 1] };

    outer.shape.rank -= 2;
    tensor_broadcast_strides(&outer, stack, matrices.strides);
    return matrices;
}

struct matrix_stack matrix_stack_of_operand(const struct tensor *tensor, bool is_left,
                                            const struct shape *stack)
{
    if (tensor->shape.rank > 1)
        return matrix_stack_of(tensor, stack);
    return is_left ? (struct matrix_stack){ .column_stride = tensor->strides[0] }
                   : (struct matrix_stack){ .row_stride = tensor->strides[0] };
}
