/* Softmax and layer normalisation. `to` may be `from`. */
#pragma once

#include "engine/core/cpu.h"

#include <stdint.h>

SIMD_DECLARE(void, softmax_row, (float *to, const float *from, int64_t count, bool logarithm));

/* The same down each of `columns` adjacent columns, whose rows are `stride` elements apart. */
SIMD_DECLARE(void, softmax_columns,
             (float *to, const float *from, int64_t count, int64_t columns, int64_t stride, bool logarithm));

/* Softmax of columns that are too long for one call: measure each block of rows, join the measures, and then
 * write each block. A block has at most SOFTMAX_STRIP columns. */
enum {
    SOFTMAX_STRIP = 16
};

struct softmax_measure {
    double peak;
    double peaks; /* How many elements equal it. */
    double rest;  /* The sum of exp(element - peak) over the others. */
};

SIMD_DECLARE(void, softmax_measure,
             (const float *from, int64_t count, int64_t columns, int64_t stride,
              struct softmax_measure *out_measures));
SIMD_DECLARE(void, softmax_write,
             (float *to, const float *from, int64_t count, int64_t columns, int64_t stride,
              const struct softmax_measure *measures, bool logarithm));

struct row_statistics {
    float mean;
    float inverse_deviation;
};

/* `scale` and `bias` are optional. */
SIMD_DECLARE(struct row_statistics, normalize_row,
             (float *to, const float *from, int64_t count, const float *scale, const float *bias,
              float epsilon));

/* The highest element that is not NaN. */
SIMD_DECLARE(float, row_peak, (const float *from, int64_t count));
