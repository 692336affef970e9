/* Softmax and layer normalisation. `to` may be `from`. */
#pragma once

#include "engine/core/cpu.h"

#include <stdint.h>

SIMD_DECLARE(void, softmax_row, (float *to, const float *from, int64_t count, bool logarithm));

/* The same down each of `columns` adjacent columns, whose rows are `stride` elements apart. */
SIMD_DECLARE(void, softmax_columns,
             (float *to, const float *from, int64_t count, int64_t columns, int64_t stride, bool logarithm));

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
