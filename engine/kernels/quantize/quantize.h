/* Linear quantisation of contiguous runs. Rounding is to nearest even after a true division, as ONNX
 * defines it, and NaN becomes the lowest value. */
#pragma once

#include "base/dtype.h"
#include "engine/core/cpu.h"

#include <stdint.h>

struct quantization {
    enum dtype dtype; /* u8, i8, u16, i16 or i32. */
    const float *scales;
    const void *zero_points; /* Of `dtype`; NULL for zero. */
    bool per_element;        /* Else the first scale and zero point serve the whole run. */
};

struct value_range {
    float lowest;
    float highest;
};

SIMD_DECLARE(void, quantize_run,
             (const float *from, void *to, int64_t count, const struct quantization *how));
SIMD_DECLARE(void, dequantize_run,
             (const void *from, float *to, int64_t count, const struct quantization *how));

/* The same for a `dtype` that is small. A small float that does not saturate overflows as in a Cast. */
void quantize_small(const float *from, uint8_t *to, int64_t count, const struct quantization *how,
                    bool saturates);
void dequantize_small(const uint8_t *from, float *to, int64_t count, const struct quantization *how);

/* The range of the elements and of zero. NaN is ignored. */
SIMD_DECLARE(struct value_range, range_with_zero, (const float *from, int64_t count));

/* DynamicQuantizeLinear's choice for a range that holds zero. */
static inline void quantization_for_range(struct value_range range, float *out_scale, uint8_t *out_zero_point)
{
    float scale = range.highest == range.lowest ? 1 : (range.highest - range.lowest) / 255;
    float zero_point = -range.lowest / scale;

    *out_scale = scale;
    *out_zero_point = zero_point < 255 ? (uint8_t)__builtin_rintf(zero_point) : 255;
}
