/* What has no vector form: integer division, exact powers and remainders, and functions of an f64. */
#include "engine/kernels/map/kernel.h"

#include <math.h>

#define UNARY(name, expression)                           \
    MAP_KERNEL(name##_f64)                                \
    {                                                     \
        for (int64_t at = 0; at < count; at++) {          \
            double x = ((const double *)operands[0])[at]; \
            ((double *)out)[at] = (expression);           \
        }                                                 \
    }

/* The divisor that was checked must be the one that divides, though a client may be writing to it. */
#define BINARY(name, type, expression)                         \
    MAP_KERNEL(name)                                           \
    {                                                          \
        for (int64_t at = 0; at < count; at++) {               \
            type x = ((const type *)operands[0])[at];          \
            type y = ((const volatile type *)operands[1])[at]; \
            ((type *)out)[at] = (type)(expression);            \
        }                                                      \
    }

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double softplus(double x)
{
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

static double clip(double x, double low, double high)
{
    double raised = x < low ? low : x;

    return raised > high ? high : raised;
}

static double float_modulo(double x, double y)
{
    double rest = fmod(x, y);

    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

static int64_t quotient(int64_t x, int64_t y)
{
    if (y == -1)
        return (int64_t)(0 - (uint64_t)x);
    return y == 0 ? 0 : x / y;
}

static int64_t integer_remainder(int64_t x, int64_t y)
{
    return y == 0 || y == -1 ? 0 : x % y;
}

static int64_t integer_modulo(int64_t x, int64_t y)
{
    int64_t rest = integer_remainder(x, y);

    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

static uint64_t unsigned_power(uint64_t base, uint64_t exponent)
{
    uint64_t result = 1;

    for (; exponent; exponent >>= 1, base *= base) {
        if (exponent & 1)
            result *= base;
    }
    return result;
}

/* A negative exponent gives a fraction, which truncates to zero. */
static int64_t signed_power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    return (int64_t)unsigned_power((uint64_t)base, (uint64_t)exponent);
}

UNARY(abs, fabs(x))
UNARY(sign, fabs(x) > 0 ? copysign(1, x) : x)
UNARY(round, nearbyint(x))
UNARY(reciprocal, 1 / x)
UNARY(floor, floor(x))
UNARY(ceil, ceil(x))
UNARY(sqrt, sqrt(x))
UNARY(half_power, sqrt(x == -INFINITY ? -x : x + 0.0))
UNARY(exp, exp(x))
UNARY(log, log(x))
UNARY(erf, erf(x))
UNARY(sin, sin(x))
UNARY(cos, cos(x))
UNARY(tan, tan(x))
UNARY(asin, asin(x))
UNARY(acos, acos(x))
UNARY(atan, atan(x))
UNARY(sinh, sinh(x))
UNARY(cosh, cosh(x))
UNARY(tanh, tanh(x))
UNARY(asinh, asinh(x))
UNARY(acosh, acosh(x))
UNARY(atanh, atanh(x))
UNARY(sigmoid, sigmoid(x))
UNARY(softplus, softplus(x))
UNARY(relu, x < 0 ? 0 : x)
UNARY(clip, clip(x, alpha, beta))
UNARY(leaky_relu, x < 0 ? x * alpha : x)
UNARY(thresholded_relu, x > alpha ? x : 0)
UNARY(selu, (x > 0 ? x : alpha * expm1(x)) * beta)
UNARY(celu, x > 0 ? x : alpha * expm1(x / alpha))
UNARY(gelu, erfc(-x *M_SQRT1_2) * x / 2)
UNARY(gelu_tanh, sigmoid(M_2_SQRTPI *M_SQRT2 *(x + 0.044715 * x * x * x)) * x)
UNARY(hard_sigmoid, clip(x *alpha + beta, 0, 1))
UNARY(swish, sigmoid(alpha *x) * x)
UNARY(hard_swish, clip(x *alpha + beta, 0, 1) * x)
UNARY(softsign, x / (1 + fabs(x)))
UNARY(mish, tanh(softplus(x)) * x)
UNARY(shrink, x < -beta ? x + alpha : (x > beta ? x - alpha : 0))

#define SIGNED(suffix, type)                                  \
    BINARY(divide_##suffix, type, quotient(x, y))             \
    BINARY(remainder_##suffix, type, integer_remainder(x, y)) \
    BINARY(modulo_##suffix, type, integer_modulo(x, y))       \
    BINARY(power_##suffix, type, signed_power(x, y))

SIGNED(i32, int32_t)
SIGNED(i64, int64_t)
BINARY(divide_u64, uint64_t, y ? x / y : 0)
BINARY(remainder_u64, uint64_t, y ? x % y : 0)
BINARY(power_u64, uint64_t, unsigned_power(x, y))
BINARY(remainder_f32, float, fmodf(x, y))
BINARY(remainder_f64, double, fmod(x, y))
BINARY(modulo_f32, float, float_modulo(x, y))
BINARY(modulo_f64, double, float_modulo(x, y))
BINARY(power_f32, float, powf(x, y))
BINARY(power_f64, double, pow(x, y))

const struct map_table map_scalar_table = { {
    [MAP_DIVIDE] = { [MAP_I32] = divide_i32, divide_i64, divide_u64 },
    [MAP_REMAINDER] = { remainder_f32, remainder_f64, remainder_i32, remainder_i64, remainder_u64 },
    [MAP_MODULO] = { modulo_f32, modulo_f64, modulo_i32, modulo_i64, remainder_u64 },
    [MAP_POWER] = { power_f32, power_f64, power_i32, power_i64, power_u64 },
    [MAP_ABS][MAP_F64] = abs_f64,
    [MAP_SIGN][MAP_F64] = sign_f64,
    [MAP_FLOOR][MAP_F64] = floor_f64,
    [MAP_CEIL][MAP_F64] = ceil_f64,
    [MAP_ROUND][MAP_F64] = round_f64,
    [MAP_RECIPROCAL][MAP_F64] = reciprocal_f64,
    [MAP_SQRT][MAP_F64] = sqrt_f64,
    [MAP_HALF_POWER][MAP_F64] = half_power_f64,
    [MAP_EXP][MAP_F64] = exp_f64,
    [MAP_LOG][MAP_F64] = log_f64,
    [MAP_ERF][MAP_F64] = erf_f64,
    [MAP_SIN][MAP_F64] = sin_f64,
    [MAP_COS][MAP_F64] = cos_f64,
    [MAP_TAN][MAP_F64] = tan_f64,
    [MAP_ASIN][MAP_F64] = asin_f64,
    [MAP_ACOS][MAP_F64] = acos_f64,
    [MAP_ATAN][MAP_F64] = atan_f64,
    [MAP_SINH][MAP_F64] = sinh_f64,
    [MAP_COSH][MAP_F64] = cosh_f64,
    [MAP_TANH][MAP_F64] = tanh_f64,
    [MAP_ASINH][MAP_F64] = asinh_f64,
    [MAP_ACOSH][MAP_F64] = acosh_f64,
    [MAP_ATANH][MAP_F64] = atanh_f64,
    [MAP_RELU][MAP_F64] = relu_f64,
    [MAP_CLIP][MAP_F64] = clip_f64,
    [MAP_LEAKY_RELU][MAP_F64] = leaky_relu_f64,
    [MAP_THRESHOLDED_RELU][MAP_F64] = thresholded_relu_f64,
    [MAP_SELU][MAP_F64] = selu_f64,
    [MAP_CELU][MAP_F64] = celu_f64,
    [MAP_GELU][MAP_F64] = gelu_f64,
    [MAP_GELU_TANH][MAP_F64] = gelu_tanh_f64,
    [MAP_SIGMOID][MAP_F64] = sigmoid_f64,
    [MAP_HARD_SIGMOID][MAP_F64] = hard_sigmoid_f64,
    [MAP_SWISH][MAP_F64] = swish_f64,
    [MAP_HARD_SWISH][MAP_F64] = hard_swish_f64,
    [MAP_SOFTPLUS][MAP_F64] = softplus_f64,
    [MAP_SOFTSIGN][MAP_F64] = softsign_f64,
    [MAP_MISH][MAP_F64] = mish_f64,
    [MAP_SHRINK][MAP_F64] = shrink_f64,
} };
