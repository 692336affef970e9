/* The maximum or the mean of a box of channels-last pixels. */
#pragma once

#include "engine/kernels/gemm/pixels.h"

/* Neighbouring outputs whose boxes are alike. */
struct pool_run {
    struct pixels input; /* At the first tap of the first output. */
    int64_t taps[3];
    int64_t tap_strides[3]; /* In elements. */
    int64_t step;           /* Elements from one output's box to the next. */
    struct pixels out;      /* Of the input's type. */
    int64_t count;
    int64_t channels;
    bool maximum; /* NaN wins. Otherwise the result is the sum over `divisor`. */
    float divisor;
};

SIMD_DECLARE(void, pool_pixels, (const struct pool_run *run));
