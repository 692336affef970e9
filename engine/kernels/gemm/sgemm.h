/* A one-thread f32 matrix product for operands that change with every call, such as attention's. It takes
 * any sizes and strides as arguments, so a new shape compiles nothing. Constant weights are packed instead.
 */
#pragma once

#include "engine/core/cpu.h"

#include <stdbool.h>
#include <stdint.h>

/* Element (row, column) is data[row * row_stride + column * column_stride]. */
struct matrix {
    const float *data;
    int64_t row_stride;
    int64_t column_stride;
};

static inline struct matrix matrix_at(struct matrix matrix, int64_t row, int64_t column)
{
    matrix.data += row * matrix.row_stride + column * matrix.column_stride;
    return matrix;
}

static inline struct matrix matrix_transposed(struct matrix matrix)
{
    return (struct matrix){ matrix.data, matrix.column_stride, matrix.row_stride };
}

/* c = alpha * a * b, or c += that. `a` is m x k, `b` is k x n, and the rows of `c` are contiguous. */
struct gemm {
    int64_t m;
    int64_t n;
    int64_t k;
    struct matrix a;
    struct matrix b;
    float *c;
    int64_t c_row_stride;
    float alpha;
    bool accumulate;
};

enum {
    GEMM_SCRATCH_BYTES = 64 * 1024
};

/* `scratch` is aligned to 64 bytes. */
SIMD_DECLARE(void, gemm_f32, (const struct gemm *gemm, void *scratch));
