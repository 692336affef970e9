/* The pieces of the normalisations whose statistics belong to channels, and of RMS normalisation. */
#pragma once

#include "engine/core/cpu.h"

#include <stdint.h>

struct moments {
    double mean;
    double squares; /* The sum of the squared distances from the mean. */
};

/* `count` and `rows` are positive, and at most a few thousand: the sums are in f32. */
SIMD_DECLARE(struct moments, row_moments, (const float *x, int64_t count));
SIMD_DECLARE(void, column_moments,
             (const float *x, int64_t rows, int64_t columns, struct moments *out_moments));

/* y = (x - centre) * scale + shift. Subtracting first keeps the digits of data that lies far from zero. */
struct affine {
    const float *centre;
    const float *scale;
    const float *shift;
};

/* With the first coefficients for a whole row, or with one set for each column. `y` may be `x`. */
SIMD_DECLARE(void, affine_row, (const float *x, float *y, int64_t count, struct affine affine));
SIMD_DECLARE(void, affine_columns,
             (const float *x, float *y, int64_t rows, int64_t columns, struct affine affine));

/* `scale` may be NULL, and `y` may be `x`. */
SIMD_DECLARE(void, rms_normalize_row,
             (const float *x, const float *scale, float *y, int64_t count, float epsilon));

/* y = x / (bias + alpha * the sum of the squares from `before` channels back to `after` ahead) ^ beta */
struct response {
    int64_t channels;
    int64_t before;
    int64_t after;
    float bias;
    float alpha;
    float beta;
};

/* `scratch` has room for before + channels + after floats. */
SIMD_DECLARE(void, normalize_response,
             (const struct response *response, const float *x, float *y, float *scratch));
