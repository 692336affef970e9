/* Circular and hyperbolic functions on vectors; for .simd.c files only. The polynomials are Taylor series
 * on a reduced range. Relative errors are under 1e-6, and NaN passes through. */
#pragma once

#include "engine/kernels/simd/math.h"

#define LN_2 0.693147181F
#define HALF_PI 1.57079633F

SIMD_INLINE vf vf_square_root(vf x)
{
#if defined(SIMD_AVX512)
    return _mm512_sqrt_ps(x);
#elif defined(SIMD_AVX2)
    return _mm256_sqrt_ps(x);
#else
    return (vf){ sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3]) };
#endif
}

SIMD_INLINE vf vf_expm1(vf x)
{
    vf near_zero = x + x * x *
                           VF_POLYNOMIAL(x, 1.0F / 40320, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24,
                                         1.0F / 6, 0.5F);

    return vf_select(vf_abs(x) < 0.5F, near_zero, vf_exp(x) - 1);
}

/* The second term gives back what rounding 1 + x lost. */
SIMD_INLINE vf vf_log1p(vf x)
{
    vf sum = 1 + x;

    return vf_log(sum) + vf_select((sum > 0) & (sum < INFINITY), (x - (sum - 1)) / sum, (vf){ 0 });
}

/* Beyond this, vf_sine_turned() cannot reduce its argument exactly enough. */
#define SINE_LIMIT 1e6F

/* sin(x + quarter_turns * pi / 2) */
SIMD_INLINE vf vf_sine_turned(vf x, int32_t quarter_turns)
{
    typedef double wide __attribute__((vector_size(LANES * 8)));

    vf turns = vf_round(x * (1 / HALF_PI));
    wide wide_turns = __builtin_convertvector(turns, wide);
    /* pi / 2 in two parts, of which the first multiplies exactly. */
    wide wide_rest =
        __builtin_convertvector(x, wide) - wide_turns * 0x1.921fb544p0 - wide_turns * 6.077100506506192e-11;
    vf rest = __builtin_convertvector(wide_rest, vf);
    vf square = rest * rest;
    vf sine =
        rest + rest * square * VF_POLYNOMIAL(square, 1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6);
    vf cosine = VF_POLYNOMIAL(square, -1.0F / 3628800, 1.0F / 40320, -1.0F / 720, 1.0F / 24, -0.5F, 1);
    /* Adding 1.5 * 2^23 leaves a small whole number in the low bits. */
    vu quadrant = (vu)(turns + 0x1.8p23F) + (uint32_t)quarter_turns;

    return (vf)((vu)vf_select((quadrant & 1) != 0, cosine, sine) ^ (quadrant & 2) << 30);
}

SIMD_INLINE vf vf_atan(vf x)
{
    vf magnitude = vf_abs(x);
    vi steep = magnitude > 2.41421356F;
    vi middling = magnitude > 0.41421356F;
    vf one = vf_splat(1);
    vf rest = vf_select(steep, -one, vf_select(middling, magnitude - 1, magnitude)) /
              vf_select(steep, magnitude, vf_select(middling, magnitude + 1, one));
    vf angle = vf_select(steep, vf_splat(HALF_PI), vf_select(middling, vf_splat(HALF_PI / 2), (vf){ 0 }));
    vf series = VF_POLYNOMIAL(rest * rest, -1.0F / 15, 1.0F / 13, -1.0F / 11, 1.0F / 9, -1.0F / 7, 1.0F / 5,
                              -1.0F / 3, 1);

    return vf_copysign(angle + rest * series, x);
}

SIMD_INLINE vf vf_asin(vf x)
{
    return vf_atan(x / vf_square_root((1 - x) * (1 + x)));
}

SIMD_INLINE vf vf_acos(vf x)
{
    return 2 * vf_atan(vf_square_root((1 - x) / (1 + x)));
}

/* Both go by the half argument, since e^x overflows before they do. */
SIMD_INLINE vf vf_sinh(vf x)
{
    vf grown = vf_expm1(vf_min(vf_splat(50), vf_abs(x) * 0.5F));
    vf half_sinh = (grown + grown / (grown + 1)) * 0.5F;

    return vf_copysign(half_sinh * (grown + 1 + 1 / (grown + 1)), x);
}

SIMD_INLINE vf vf_cosh(vf x)
{
    vf root = vf_exp(vf_abs(x) * 0.5F);

    return root * 0.5F * root + 0.5F / (root * root);
}

/* Above this, the square of x swallows a 1, and may overflow. */
#define HUGE_ARGUMENT 1e4F

SIMD_INLINE vf vf_asinh(vf x)
{
    vf magnitude = vf_abs(x);
    vi huge = magnitude > HUGE_ARGUMENT;
    vf beyond_one = magnitude + x * x / (1 + vf_square_root(1 + x * x));

    return vf_copysign(vf_log1p(vf_select(huge, magnitude - 1, beyond_one)) + (vf)(huge & (vi)vf_splat(LN_2)),
                       x);
}

SIMD_INLINE vf vf_acosh(vf x)
{
    vi huge = x > HUGE_ARGUMENT;
    vf beyond_one = x - 1 + vf_square_root(x - 1) * vf_square_root(x + 1);

    return vf_log1p(vf_select(huge, x - 1, beyond_one)) + (vf)(huge & (vi)vf_splat(LN_2));
}

SIMD_INLINE vf vf_atanh(vf x)
{
    vf magnitude = vf_abs(x);

    return vf_copysign(0.5F * vf_log1p(2 * magnitude / (1 - magnitude)), x);
}
