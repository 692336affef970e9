/* Functions of one f32. */
#include "engine/kernels/map/kernel.h"
#include "engine/kernels/simd/activation.h"
#include "engine/kernels/simd/trigonometry.h"

/* The expression is in the vector x, and in the floats a and b for alpha and beta. */
#define UNARY(name, expression)                                          \
    MAP_KERNEL(name##_f32)                                               \
    {                                                                    \
        const float *xs = operands[0];                                   \
        __attribute__((unused)) float a = (float)alpha;                  \
        __attribute__((unused)) float b = (float)beta;                   \
        int64_t at = 0;                                                  \
        _Pragma("GCC unroll 2") for (; at + LANES <= count; at += LANES) \
        {                                                                \
            vf x = vf_load(xs + at);                                     \
            vf_store((float *)out + at, (expression));                   \
        }                                                                \
        if (at < count) {                                                \
            vf x = vf_load_part(xs + at, count - at);                    \
            vf_store_part((float *)out + at, (expression), count - at);  \
        }                                                                \
    }

#define ACTIVATION(name, kind) UNARY(name, vf_activate((struct activation){ kind, a, b }, x))

static __attribute__((noinline, cold)) vf mend_large_angles(vf x, vf result, float (*exact)(float))
{
    for (int lane = 0; lane < LANES; lane++) {
        if (fabsf(x[lane]) > SINE_LIMIT)
            result[lane] = exact(x[lane]);
    }
    return result;
}

SIMD_INLINE vf circular(vf x, vf result, float (*exact)(float))
{
    vf large = (vf)((vf_abs(x) > SINE_LIMIT) & (vi)vf_splat(1));

    return vf_highest(large) > 0 ? mend_large_angles(x, result, exact) : result;
}

SIMD_INLINE vf floor_of(vf x)
{
    vf nearest = vf_round(x);

    return vf_select(nearest > x, nearest - 1, nearest);
}

/* tanh(softplus(x)) is n / (n + 2), where n = e^x (e^x + 2). */
SIMD_INLINE vf mish(vf x)
{
    vf grown = vf_exp(vf_min(vf_splat(20), x));
    vf n = grown * (grown + 2);

    return x * (n / (n + 2));
}

UNARY(affine, (x * a) + b)
UNARY(abs, vf_abs(x))
UNARY(sign, vf_select(vf_abs(x) > 0, vf_copysign(vf_splat(1), x), x))
UNARY(floor, floor_of(x))
UNARY(ceil, -floor_of(-x))
UNARY(round, vf_round(x))
UNARY(reciprocal, 1 / x)
UNARY(sqrt, vf_square_root(x))
UNARY(half_power, vf_square_root(vf_select(x == -INFINITY, -x, x + 0.0F)))
UNARY(exp, vf_exp(x))
UNARY(log, vf_log(x))
UNARY(erf, vf_erf(x))
UNARY(sin, circular(x, vf_sine_turned(x, 0), sinf))
UNARY(cos, circular(x, vf_sine_turned(x, 1), cosf))
UNARY(tan, circular(x, vf_sine_turned(x, 0) / vf_sine_turned(x, 1), tanf))
UNARY(asin, vf_asin(x))
UNARY(acos, vf_acos(x))
UNARY(atan, vf_atan(x))
UNARY(sinh, vf_sinh(x))
UNARY(cosh, vf_cosh(x))
UNARY(asinh, vf_asinh(x))
UNARY(acosh, vf_acosh(x))
UNARY(atanh, vf_atanh(x))
UNARY(thresholded_relu, vf_select(x > a, x, (vf){ 0 }))
UNARY(selu, vf_select(x > 0, x, vf_expm1(x) * a) * b)
UNARY(celu, vf_select(x > 0, x, vf_expm1(x / a) * a))
UNARY(softplus, vf_max((vf){ 0 }, x) + vf_log1p(vf_exp(-vf_abs(x))))
UNARY(softsign, x / (1 + vf_abs(x)))
UNARY(mish, mish(x))
UNARY(shrink, vf_select(x < -b, x + a, vf_select(x > b, x - a, (vf){ 0 })))
ACTIVATION(tanh, ACTIVATION_TANH)
ACTIVATION(relu, ACTIVATION_RELU)
ACTIVATION(clip, ACTIVATION_CLIP)
ACTIVATION(leaky_relu, ACTIVATION_LEAKY_RELU)
ACTIVATION(gelu, ACTIVATION_GELU)
ACTIVATION(gelu_tanh, ACTIVATION_GELU_TANH)
ACTIVATION(sigmoid, ACTIVATION_SIGMOID)
ACTIVATION(hard_sigmoid, ACTIVATION_HARD_SIGMOID)
ACTIVATION(swish, ACTIVATION_SWISH)
ACTIVATION(hard_swish, ACTIVATION_HARD_SWISH)

const struct map_table SIMD_NAME(map_float_table) = { {
    [MAP_ABS][MAP_F32] = abs_f32,
    [MAP_SIGN][MAP_F32] = sign_f32,
    [MAP_FLOOR][MAP_F32] = floor_f32,
    [MAP_CEIL][MAP_F32] = ceil_f32,
    [MAP_ROUND][MAP_F32] = round_f32,
    [MAP_RECIPROCAL][MAP_F32] = reciprocal_f32,
    [MAP_SQRT][MAP_F32] = sqrt_f32,
    [MAP_HALF_POWER][MAP_F32] = half_power_f32,
    [MAP_EXP][MAP_F32] = exp_f32,
    [MAP_LOG][MAP_F32] = log_f32,
    [MAP_ERF][MAP_F32] = erf_f32,
    [MAP_SIN][MAP_F32] = sin_f32,
    [MAP_COS][MAP_F32] = cos_f32,
    [MAP_TAN][MAP_F32] = tan_f32,
    [MAP_ASIN][MAP_F32] = asin_f32,
    [MAP_ACOS][MAP_F32] = acos_f32,
    [MAP_ATAN][MAP_F32] = atan_f32,
    [MAP_SINH][MAP_F32] = sinh_f32,
    [MAP_COSH][MAP_F32] = cosh_f32,
    [MAP_TANH][MAP_F32] = tanh_f32,
    [MAP_ASINH][MAP_F32] = asinh_f32,
    [MAP_ACOSH][MAP_F32] = acosh_f32,
    [MAP_ATANH][MAP_F32] = atanh_f32,
    [MAP_AFFINE][MAP_F32] = affine_f32,
    [MAP_RELU][MAP_F32] = relu_f32,
    [MAP_CLIP][MAP_F32] = clip_f32,
    [MAP_LEAKY_RELU][MAP_F32] = leaky_relu_f32,
    [MAP_THRESHOLDED_RELU][MAP_F32] = thresholded_relu_f32,
    [MAP_SELU][MAP_F32] = selu_f32,
    [MAP_CELU][MAP_F32] = celu_f32,
    [MAP_GELU][MAP_F32] = gelu_f32,
    [MAP_GELU_TANH][MAP_F32] = gelu_tanh_f32,
    [MAP_SIGMOID][MAP_F32] = sigmoid_f32,
    [MAP_HARD_SIGMOID][MAP_F32] = hard_sigmoid_f32,
    [MAP_SWISH][MAP_F32] = swish_f32,
    [MAP_HARD_SWISH][MAP_F32] = hard_swish_f32,
    [MAP_SOFTPLUS][MAP_F32] = softplus_f32,
    [MAP_SOFTSIGN][MAP_F32] = softsign_f32,
    [MAP_MISH][MAP_F32] = mish_f32,
    [MAP_SHRINK][MAP_F32] = shrink_f32,
} };
