/* How NumPy's matrix product reads its operands' shapes. */
#pragma once

#include "engine/kernels/gemm/sgemm.h"
#include "engine/ops/arguments.h"

/* A stack of matrices. Its strides are broadcast to the product's stack. */
struct matrix_stack {
    int64_t strides[SHAPE_MAX_RANK];
    int64_t row_stride;
    int64_t column_stride;
};

struct product_shape {
    struct shape stack;
    int64_t m;
    int64_t n;
    int64_t k;
    struct shape result;
};

/* A vector is a row on the left and a column on the right, and leaves no axis in the result. */
status *product_shape_find(const struct shape *a, const struct shape *b, struct product_shape *out_shape);

/* `tensor` has at least two axes, and all but its last two broadcast to `stack`. */
struct matrix_stack matrix_stack_of(const struct tensor *tensor, const struct shape *stack);

/* The same for an operand of the product, which may be a vector. */
struct matrix_stack matrix_stack_of_operand(const struct tensor *tensor, bool is_left,
                                            const struct shape *stack);

/* In elements. */
static inline int64_t matrix_stack_offset(const struct matrix_stack *matrices, const struct shape *stack,
                                          int64_t index, int64_t row, int64_t column)
{
    return strided_offset(stack->dims, matrices->strides, stack->rank, index) + row * matrices->row_stride +
           column * matrices->column_stride;
}

static inline struct matrix matrix_stack_at(const struct matrix_stack *matrices, const struct shape *stack,
                                            const float *data, int64_t index)
{
    return (struct matrix){ data + matrix_stack_offset(matrices, stack, index, 0, 0), matrices->row_stride,
                            matrices->column_stride };
}
