/* Scalar conversions of the two 16-bit float formats. Narrowing rounds to nearest even. They use
 * integer arithmetic on subnormals, so flush-to-zero does not change them. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint32_t f32_bits(float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float f32_from_bits(uint32_t bits)
{
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float bf16_to_f32(uint16_t half)
{
    return f32_from_bits((uint32_t)half << 16);
}

static inline uint16_t f32_to_bf16(float value)
{
    uint32_t bits = f32_bits(value);

    if ((bits & 0x7fffffff) > 0x7f800000)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float f16_to_f32(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    uint32_t magnitude = half & 0x7fff;

    if (magnitude >= 0x7c00)
        return f32_from_bits(sign | 0x7f800000 | magnitude << 13);
    if (magnitude < 0x400)
        return f32_from_bits(sign | f32_bits((float)magnitude * 0x1p-24F));
    return f32_from_bits(sign | ((magnitude << 13) + ((127 - 15) << 23)));
}

static inline uint16_t f32_to_f16(float value)
{
    uint32_t sign = f32_bits(value) >> 16 & 0x8000;
    uint32_t magnitude = f32_bits(value) & 0x7fffffff;

    if (magnitude > 0x7f800000)
        return (uint16_t)(sign | 0x7e00);
    if (magnitude >= f32_bits(65520.0F))
        return (uint16_t)(sign | 0x7c00);
    /* Beside 0.5, a float's last place is the unit of a subnormal half, so the sum does the rounding. */
    if (magnitude < f32_bits(0x1p-14F))
        return (uint16_t)(sign | (f32_bits(f32_from_bits(magnitude) + 0.5F) - f32_bits(0.5F)));
    magnitude += 0xfff + (magnitude >> 13 & 1) - ((127 - 15) << 23);
    return (uint16_t)(sign | magnitude >> 13);
}
