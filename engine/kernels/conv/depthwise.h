/* Convolution in which each channel sees only itself. Sums are f32, which is exact for 8-bit integers up
 * to DEPTHWISE_MAX_INTEGER_TAPS taps. */
#pragma once

#include "engine/kernels/gemm/pixels.h"

enum {
    DEPTHWISE_MAX_ROWS = 64,
    DEPTHWISE_MAX_INTEGER_TAPS = 256,
};

/* A run of output pixels in one row. */
struct depthwise {
    const void *rows[DEPTHWISE_MAX_ROWS]; /* The input row under each row of taps, or NULL in the padding. */
    enum element element;
    float zero; /* Taken from integer inputs. */
    int64_t width;
    int64_t channels;
    int64_t pixel_stride;

    const float *weights; /* [row][tap][channel] */
    int64_t weights_row_stride;
    int64_t tap_stride;
    int64_t row_count;
    int64_t taps;
    int64_t stride;
    int64_t dilation;

    int64_t left; /* The input column under the first tap of the first output; negative in the padding. */
    int64_t count;
    struct finish finish; /* At the first output, which is i32 for integer inputs. */
};

SIMD_DECLARE(void, depthwise_row, (const struct depthwise *job));
