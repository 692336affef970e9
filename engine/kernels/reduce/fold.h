/* Kernels that fold the rows of a block into one, or that say which row won. */
#pragma once

#include "engine/kernels/map/kernel.h"

#include <stdbool.h>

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

/* The first or last row that holds each of `results`. It is a valid row even if the block has changed. */
typedef void locate_kernel(int64_t *out_rows, const void *results, const void *from,
                           const struct fold_block *block, bool last);

/* For MAP_F32, MAP_F64, MAP_I64 and MAP_U64. */
struct fold_table {
    fold_kernel *fold[FOLD_FUNCTION_COUNT][MAP_TYPE_COUNT];
    locate_kernel *locate[MAP_TYPE_COUNT];
};

SIMD_DECLARE(extern const struct fold_table, fold_table, );
