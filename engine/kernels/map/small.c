#include "engine/kernels/map/small.h"

#include "base/half.h"

#include <math.h>

enum {
    F32_MANTISSA_BITS = 23,
    F32_BIAS = 127,
    NONE = -1,
};

/* `largest`, `infinity` and `nan` are codes. A NaN in the place of negative zero has the sign bit's. */
struct format {
    int sign;
    int mantissa_bits;
    int bias;
    int largest;
    int infinity;
    int nan;
};

static const struct format e4m3fn = { 0x80, 3, 7, 0x7e, NONE, 0x7f };
static const struct format e4m3fnuz = { 0x80, 3, 8, 0x7f, NONE, 0x80 };
static const struct format e5m2 = { 0x80, 2, 15, 0x7b, 0x7c, 0x7e };
static const struct format e5m2fnuz = { 0x80, 2, 16, 0x7f, NONE, 0x80 };
static const struct format e2m1 = { 0x8, 1, 1, 0x7, NONE, NONE };

static inline float power_of_two(int exponent)
{
    return f32_from_bits((uint32_t)(exponent + F32_BIAS) << F32_MANTISSA_BITS);
}

static inline float decode(struct format format, int code)
{
    int magnitude = code & (format.sign - 1);
    float value = f32_from_bits((uint32_t)magnitude << (F32_MANTISSA_BITS - format.mantissa_bits));

    if (magnitude >> format.mantissa_bits == 0)
        value = (float)magnitude * power_of_two(1 - format.bias - format.mantissa_bits);
    else
        value *= power_of_two(F32_BIAS - format.bias);
    if (magnitude > format.largest || code == format.nan)
        value = magnitude == format.infinity ? INFINITY : NAN;
    return code & format.sign ? -value : value;
}

static inline int encode(struct format format, float value, bool saturates)
{
    int dropped = F32_MANTISSA_BITS - format.mantissa_bits;
    int sign = signbit(value) ? format.sign : 0;
    uint32_t bits = f32_bits(fabsf(value));
    int code = (int)((bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped) -
               ((F32_BIAS - format.bias) << format.mantissa_bits);

    /* The 4-bit float has no NaN, and ONNX's own conversion gives negative zero. */
    if (isnan(value))
        return format.nan == NONE ? format.sign : format.nan | sign;
    if (fabsf(value) < power_of_two(1 - format.bias))
        code = (int)rintf(fabsf(value) * power_of_two(format.bias + format.mantissa_bits - 1));
    if (code > format.largest && (saturates || format.nan == NONE))
        code = format.largest;
    else if (code > format.largest)
        code = format.infinity == NONE ? format.nan : format.infinity;
    return code == 0 && format.nan == format.sign ? 0 : code | sign;
}

/* float8e8m0 is an f32's exponent alone. It has no zero, and its code 0 is a subnormal f32. */
enum {
    E8M0_NAN = 0xff,
    E8M0_SMALLEST_BITS = 1 << (F32_MANTISSA_BITS - 1),
};

static inline float decode_exponent(uint32_t code)
{
    return code == E8M0_NAN ? NAN : f32_from_bits(code ? code << F32_MANTISSA_BITS : E8M0_SMALLEST_BITS);
}

static inline uint32_t encode_exponent(float value, bool saturates, enum small_rounding rounding)
{
    static const uint32_t nudges[] = { (1 << F32_MANTISSA_BITS) - 1, 0, 1 << (F32_MANTISSA_BITS - 1) };
    uint32_t bits = f32_bits(value) & INT32_MAX;
    uint32_t code = bits <= E8M0_SMALLEST_BITS ? 0 : (bits + nudges[rounding]) >> F32_MANTISSA_BITS;

    if (isnan(value) || (!saturates && (code >= E8M0_NAN || bits < E8M0_SMALLEST_BITS)))
        return E8M0_NAN;
    return code < E8M0_NAN ? code : E8M0_NAN - 1;
}

#define FLOAT(format)                                            \
    MAP_UNARY(widen_##format, float, uint8_t, decode(format, x)) \
    MAP_UNARY(narrow_##format, uint8_t, float, encode(format, x, alpha == SMALL_SATURATES))

#define INTEGERS(bits)                                                                                   \
    MAP_UNARY(widen_u##bits, int32_t, uint8_t, x % (1U << (bits)))                                       \
    MAP_UNARY(widen_i##bits, int32_t, uint8_t, (int32_t)((uint32_t)x << (32 - (bits))) >> (32 - (bits))) \
    MAP_UNARY(narrow_##bits, uint8_t, uint32_t, x % (1U << (bits)))

FLOAT(e4m3fn)
FLOAT(e4m3fnuz)
FLOAT(e5m2)
FLOAT(e5m2fnuz)
FLOAT(e2m1)
INTEGERS(4)
INTEGERS(2)
MAP_UNARY(widen_e8m0, float, uint8_t, decode_exponent(x))
MAP_UNARY(narrow_e8m0, uint8_t, float,
          encode_exponent(x, alpha == SMALL_SATURATES, (enum small_rounding)beta))

const struct small_type small_types[DTYPE_COUNT] = {
    [DTYPE_F8_E4M3FN] = { widen_e4m3fn, narrow_e4m3fn, DTYPE_F32 },
    [DTYPE_F8_E4M3FNUZ] = { widen_e4m3fnuz, narrow_e4m3fnuz, DTYPE_F32 },
    [DTYPE_F8_E5M2] = { widen_e5m2, narrow_e5m2, DTYPE_F32 },
    [DTYPE_F8_E5M2FNUZ] = { widen_e5m2fnuz, narrow_e5m2fnuz, DTYPE_F32 },
    [DTYPE_F8_E8M0] = { widen_e8m0, narrow_e8m0, DTYPE_F32 },
    [DTYPE_F4_E2M1] = { widen_e2m1, narrow_e2m1, DTYPE_F32 },
    [DTYPE_U4] = { widen_u4, narrow_4, DTYPE_I32, 0, 15 },
    [DTYPE_I4] = { widen_i4, narrow_4, DTYPE_I32, -8, 7 },
    [DTYPE_U2] = { widen_u2, narrow_2, DTYPE_I32, 0, 3 },
    [DTYPE_I2] = { widen_i2, narrow_2, DTYPE_I32, -2, 1 },
};

float small_to_f32(enum dtype dtype, const void *element)
{
    union {
        float real;
        int32_t integer;
    } wide;

    small_types[dtype].widen(&wide, (const void *[MAP_MAX_OPERANDS]){ element }, 1, 0, 0);
    return small_types[dtype].compute == DTYPE_F32 ? wide.real : (float)wide.integer;
}
