/* Turns the i32 sums of a quantised convolution into its output. */
#pragma once

#include "engine/kernels/gemm/pixels.h"

#include <math.h>

/* An addition behind the convolution, in steps of the final output:
 * round(result * result_scale + residual * residual_scale + shift), clamped, plus `zero`. */
struct requantized_add {
    struct pixels residual; /* u8 or i8; absent when there is no addition. */
    float result_scale;
    float residual_scale;
    float shift;
    float low;
    float high;
    int32_t zero;
};

/* The arrays have an entry for each output channel, and the optional ones count as zeroes. */
struct requantize {
    /* exact = sum - input_zero * column_sums - weight_zeros * row_sums + integer_bias */
    int32_t input_zero;
    const int32_t *column_sums;  /* Optional. Of the weights less their zero point. */
    const int32_t *weight_zeros; /* Optional. */
    const int32_t *integer_bias; /* Optional. */

    /* result = clamp((exact * input_scale * weight_scales + real_bias) / output_scale, low, high) */
    float input_scale;
    const float *weight_scales;
    bool per_channel;       /* Otherwise there is one weight scale. */
    const float *real_bias; /* Optional. */
    float output_scale;
    float low;
    float high;

    int32_t output_zero;
    struct requantized_add add;
    struct pixels out; /* i32 takes `exact`, f32 `result`, and u8 and i8 round(result) + output_zero. */
};

/* The place of some sums in the whole output. */
struct requantize_block {
    struct pixels sums;
    const int32_t *row_sums; /* The sum of the inputs under each pixel; needed with `weight_zeros`. */
    int64_t first_pixel;
    int64_t count;
    int64_t first_channel;
    int64_t channels;
};

/* Turns real bounds into steps of `scale` from `zero`, within the range of a byte. */
static inline void requantize_limit(bool is_signed, float scale, int32_t zero, float *low, float *high)
{
    float least = (float)((is_signed ? INT8_MIN : 0) - zero);

    *low = isinf(*low) && *low < 0 ? least : fminf(fmaxf(*low / scale, least), least + UINT8_MAX);
    *high =
        isinf(*high) && *high > 0 ? least + UINT8_MAX : fmaxf(fminf(*high / scale, least + UINT8_MAX), least);
}

SIMD_DECLARE(void, requantize, (const struct requantize *how, const struct requantize_block *block));
