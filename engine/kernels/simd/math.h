/* Elementary functions on vectors; for .simd.c files only. The polynomials are minimax fits, and
 * tests/engine/test_simd_math.c holds each function to its stated error. NaN passes through all of them. */
#pragma once

#include "engine/kernels/simd/vector.h"

#include <math.h>

#define LOG2_E 1.44269504F

/* Coefficients from the highest power down. */
#define VF_POLYNOMIAL(x, ...) \
    vf_horner(x, (const float[]){ __VA_ARGS__ }, ARRAY_COUNT(((float[]){ __VA_ARGS__ })))

SIMD_INLINE vf vf_horner(vf x, const float *coefficients, size_t count)
{
    vf sum = vf_splat(coefficients[0]);

#pragma GCC unroll 10
    for (size_t index = 1; index < count; index++)
        sum = sum * x + coefficients[index];
    return sum;
}

/* x * 2^power, for a whole `power` within +-250. */
SIMD_INLINE vf vf_scale(vf x, vf power)
{
#if defined(SIMD_AVX512)
    return _mm512_scalef_ps(x, power);
#else
    /* Adding 1.5 * 2^23 leaves a small whole number in the low bits. Two factors cover the whole range. */
    vi whole = (vi)(power + 0x1.8p23F) - (vi)vf_splat(0x1.8p23F);
    vi half = whole >> 1;
    return x * (vf)((vu)(half + 127) << 23) * (vf)((vu)(whole - half + 127) << 23);
#endif
}

/* e^x for an x within +-105, and zero in the lanes of `vanishes`. */
SIMD_INLINE vf vf_exp_of_bounded(vf x, vi vanishes)
{
    vf power = vf_round(x * LOG2_E);
    /* ln 2 in two parts, of which the first multiplies exactly. */
    vf rest = x - power * 0.693359375F + power * 2.12194440e-4F;
    vf series = VF_POLYNOMIAL(rest, 1.381461318e-03F, 8.368709928e-03F, 4.166838737e-02F, 1.666652069e-01F,
                              4.999999345e-01F, 1, 1);
    return vf_scale(vf_select(vanishes, (vf){ 0 }, series), power);
}

/* Relative error under 3e-7. A masked score gives zero without an underflow, which is slow on some CPUs. */
SIMD_INLINE vf vf_exp(vf x)
{
    return vf_exp_of_bounded(vf_clamp(x, -105, 90), x < -104);
}

/* 1 + e^x, with no subnormal on the way. */
SIMD_INLINE vf vf_one_plus_exp(vf x)
{
    return 1 + vf_exp_of_bounded(vf_clamp(x, -40, 90), (vi){ 0 });
}

/* 2^x for an x within +-0.5. */
SIMD_INLINE vf vf_exp2_of_fraction(vf x)
{
    return VF_POLYNOMIAL(x, 1.326472721e-03F, 9.671512812e-03F, 5.550733745e-02F, 2.402224208e-01F,
                         6.931469776e-01F, 1);
}

/* 2^x for x <= 0, cheaper than vf_exp() and as exact. Results under 2^-126 may become zero. */
SIMD_INLINE vf vf_exp2_nonpositive(vf x)
{
#if defined(SIMD_AVX512)
    x = vf_max(vf_splat(-152), x);
#else
    x = vf_max(vf_splat(-127), x);
#endif
    vf power = vf_round(x);
    vf series = vf_exp2_of_fraction(x - power);
#if defined(SIMD_AVX512)
    return _mm512_scalef_ps(series, power);
#else
    return series * (vf)((vu)(power + (0x1.8p23F + 127)) << 23);
#endif
}

/* The same with subnormal results. At the bound the first factor is zero, so nothing underflows there. */
SIMD_INLINE vf vf_exp2_gradual(vf x)
{
    x = vf_max(vf_splat(-151), x);

    vf power = vf_round(x);
    return vf_exp2_of_fraction(x - power) * (vf)((vu)(power + (0x1.8p23F + 151)) << 23) * 0x1p-24F;
}

/* Relative error under 3e-7. */
SIMD_INLINE vf vf_log(vf x)
{
    vi is_tiny = x < 0x1p-126F;
    /* The bits of a subnormal, as a whole number, are 2^149 times its value. */
    vf normal = vf_select(is_tiny, __builtin_convertvector((vi)x, vf), x);
    /* Splits that into 2^power * (1 + rest), with 1 + rest between the roots of a half and of two. */
    vi exponent = (vi)((vu)normal - (vu)vf_splat(0.70710678F)) >> 23;
    vf rest = (vf)((vu)normal - ((vu)exponent << 23)) - 1;
    vf power = __builtin_convertvector(exponent - (is_tiny & 149), vf);
    vf series =
        VF_POLYNOMIAL(rest, -7.859618715e-02F, 1.288165437e-01F, -1.312875524e-01F, 1.418119102e-01F,
                      -1.662455392e-01F, 2.000228631e-01F, -2.500081041e-01F, 3.333331673e-01F, -0.5F);
    vf result = power * 0.693359375F + (rest + (series * rest * rest - power * 2.12194440e-4F));

    result = vf_select(x < INFINITY, result, x);
    result = vf_select(x < 0, vf_splat(NAN), result);
    return vf_select(x == 0, vf_splat(-INFINITY), result);
}

/* Relative error under 4e-7. */
SIMD_INLINE vf vf_sigmoid(vf x)
{
    return 1 / vf_one_plus_exp(-x);
}

/* Relative error under 4e-7. */
SIMD_INLINE vf vf_tanh(vf x)
{
    vf magnitude = vf_abs(x);
    vf square = x * x;
    vf near_zero = x + x * square *
                           VF_POLYNOMIAL(square, -5.717043193e-03F, 2.065058572e-02F, -5.374349763e-02F,
                                         1.333149128e-01F, -3.333328393e-01F);
    vf decay = vf_exp2_nonpositive(magnitude * (-2 * LOG2_E));

    return vf_select(magnitude < 0.625F, near_zero, vf_copysign((1 - decay) / (1 + decay), x));
}

/* Relative error under 1e-6. */
SIMD_INLINE vf vf_erf(vf x)
{
    vf magnitude = vf_min(vf_splat(4), vf_abs(x));
    vf log2_of_tail = -magnitude * VF_POLYNOMIAL(magnitude, 5.884832367e-05F, -5.505650572e-04F,
                                                 1.808501694e-03F, 2.930472942e-04F, -2.787258936e-02F,
                                                 1.483288421e-01F, 9.184436149e-01F, 1.627907080e+00F);
    /* Near zero the subtraction from 1 would cancel, and the Taylor series is short. */
    vf near_zero = x * VF_POLYNOMIAL(x * x, -2.68661706e-02F, 1.12837917e-01F, -3.76126389e-01F, 1.12837917F);

    return vf_select(magnitude < 0.25F, near_zero, vf_copysign(1 - vf_exp2_nonpositive(log2_of_tail), x));
}

/* x * Phi(x), as max(x, 0) less the normal distribution's tail. Absolute error under 5e-7 * max(1, x). */
SIMD_INLINE vf vf_gelu(vf x)
{
    vf magnitude = vf_min(vf_splat(6), vf_abs(x));
    vf log2_of_tail =
        VF_POLYNOMIAL(magnitude, 3.006821738e-05F, -7.337993637e-04F, 7.938826635e-03F, -5.316110431e-02F,
                      -4.589731899e-01F, -1.151135047e+00F, -9.999994083e-01F);

    /* Unlike a maximum, the sum makes NaN of minus infinity, as the formula does. */
    return (x * 0.5F + vf_abs(x) * 0.5F) - magnitude * vf_exp2_nonpositive(log2_of_tail);
}

/* The tanh approximation of GELU, which equals x * sigmoid(2 * sqrt(2 / pi) * (x + 0.044715 x^3)). */
SIMD_INLINE vf vf_gelu_tanh(vf x)
{
    return x / vf_one_plus_exp(x * (x * x * -7.13548163e-02F - 1.59576912F));
}
