/* Kernels that fold the rows of a block into one, or that say which row won. */
#pragma once

#include "base/dtype.h"
#include "engine/core/cpu.h"

#include <stdint.h>

/* Strides are in elements, and columns are contiguous. There is a result for each column of each slab. */
struct fold_block {
    int64_t slabs;
    int64_t rows;
    int64_t columns;
    int64_t slab_stride;
    int64_t row_stride;
};

/* Integers wrap. Without rows, the result is the fold's identity. */
enum fold_function {
    FOLD_SUM,
    FOLD_SUM_OF_MAGNITUDES,
    FOLD_SUM_OF_SQUARES,
    FOLD_PRODUCT,
    FOLD_MAX, /* NaN wins, in both. */
    FOLD_MIN,
    FOLD_LOG_SUM_EXP, /* For floats alone. */
    FOLD_FUNCTION_COUNT,
};

typedef void fold_kernel(void *results, const void *from, const struct fold_block *block);

/* The first or last row, of at most 2^24, that holds each of `results`. It is a valid row even if the block
 * has changed meanwhile. */
typedef void locate_kernel(int64_t *out_rows, const void *results, const void *from,
                           const struct fold_block *block, bool last);

struct fold_kernels {
    fold_kernel *fold[FOLD_FUNCTION_COUNT];
    locate_kernel *locate;
};

SIMD_DECLARE(extern const struct fold_kernels, folds_f32, );
SIMD_DECLARE(extern const struct fold_kernels, folds_f64, );
SIMD_DECLARE(extern const struct fold_kernels, folds_i64, );
SIMD_DECLARE(extern const struct fold_kernels, folds_u64, );

/* For one of those four types. */
static inline const struct fold_kernels *fold_kernels_of(enum dtype dtype)
{
    if (dtype_is_float(dtype))
        return dtype == DTYPE_F32 ? SIMD_PICK(&folds_f32) : SIMD_PICK(&folds_f64);
    return dtype == DTYPE_I64 ? SIMD_PICK(&folds_i64) : SIMD_PICK(&folds_u64);
}
