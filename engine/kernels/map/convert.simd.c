#include "engine/kernels/map/convert.h"

#include "base/half.h"
#include "engine/kernels/simd/vector.h"

#define PLAIN(name, to_type, from_type) MAP_UNARY(name, to_type, from_type, x)

/* `limit` is the first power of two that the integer cannot hold. */
#define SATURATED(type, lowest, highest, limit) \
    (x >= (limit) ? (highest) : x > (lowest) ? (type)x : x < 0 ? (lowest) : 0)

#define FROM_FLOAT(suffix, type)                                                                    \
    MAP_UNARY(suffix##_to_i32, int32_t, type, SATURATED(int32_t, INT32_MIN, INT32_MAX, 0x1p31F))    \
    MAP_UNARY(suffix##_to_i64, int64_t, type, SATURATED(int64_t, INT64_MIN, INT64_MAX, 0x1p63F))    \
    MAP_UNARY(suffix##_to_u64, uint64_t, type, x >= 0x1p64F ? UINT64_MAX : x > 0 ? (uint64_t)x : 0) \
    MAP_UNARY(suffix##_to_bool, uint8_t, type, x != 0)

FROM_FLOAT(f32, float)
FROM_FLOAT(f64, double)
PLAIN(f32_to_f64, double, float)
PLAIN(f64_to_f32, float, double)
PLAIN(i32_to_f32, float, int32_t)
PLAIN(i32_to_f64, double, int32_t)
PLAIN(i32_to_i64, int64_t, int32_t)
PLAIN(i64_to_f32, float, int64_t)
PLAIN(i64_to_f64, double, int64_t)
PLAIN(i64_to_i32, uint32_t, uint64_t)
PLAIN(u64_to_f32, float, uint64_t)
PLAIN(u64_to_f64, double, uint64_t)
MAP_UNARY(i32_to_bool, uint8_t, int32_t, x != 0)
MAP_UNARY(i64_to_bool, uint8_t, int64_t, x != 0)
MAP_UNARY(bool_to_f32, float, uint8_t, x != 0)
MAP_UNARY(bool_to_f64, double, uint8_t, x != 0)
MAP_UNARY(bool_to_i32, int32_t, uint8_t, x != 0)
MAP_UNARY(bool_to_i64, int64_t, uint8_t, x != 0)
PLAIN(widen_u8, int32_t, uint8_t)
PLAIN(widen_i8, int32_t, int8_t)
PLAIN(widen_u16, int32_t, uint16_t)
PLAIN(widen_i16, int32_t, int16_t)
PLAIN(widen_u32, int64_t, uint32_t)
PLAIN(narrow_8, uint8_t, uint32_t)
PLAIN(narrow_16, uint16_t, uint32_t)

MAP_KERNEL(widen_bf16)
{
    const uint16_t *halves = operands[0];

    for (int64_t at = 0; at < count; at += LANES)
        vf_store_part((float *)out + at, vf_load_bf16_part(halves + at, count - at), count - at);
}

MAP_KERNEL(narrow_bf16)
{
    const float *floats = operands[0];

    for (int64_t at = 0; at < count; at += LANES)
        vf_store_bf16_part((uint16_t *)out + at, vf_load_part(floats + at, count - at), count - at);
}

MAP_KERNEL(widen_f16)
{
    const uint16_t *halves = operands[0];
    int64_t at = 0;

#if !defined(SIMD_PORTABLE)
    for (; at + 8 <= count; at += 8)
        _mm256_storeu_ps((float *)out + at, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(halves + at))));
#endif
    for (; at < count; at++)
        ((float *)out)[at] = f16_to_f32(halves[at]);
}

MAP_KERNEL(narrow_f16)
{
    const float *floats = operands[0];
    int64_t at = 0;

#if !defined(SIMD_PORTABLE)
    for (; at + 8 <= count; at += 8)
        _mm_storeu_si128((void *)((uint16_t *)out + at),
                         _mm256_cvtps_ph(_mm256_loadu_ps(floats + at), _MM_FROUND_TO_NEAREST_INT));
#endif
    for (; at < count; at++)
        ((uint16_t *)out)[at] = f32_to_f16(floats[at]);
}

const struct convert_table SIMD_NAME(convert_table) = {
    .widen = {
        [DTYPE_U8] = widen_u8, [DTYPE_I8] = widen_i8, [DTYPE_U16] = widen_u16, [DTYPE_I16] = widen_i16,
        [DTYPE_U32] = widen_u32, [DTYPE_F16] = widen_f16, [DTYPE_BF16] = widen_bf16,
    },
    .across = {
        [MAP_F32] = { NULL, f32_to_f64, f32_to_i32, f32_to_i64, f32_to_u64, f32_to_bool },
        [MAP_F64] = { f64_to_f32, NULL, f64_to_i32, f64_to_i64, f64_to_u64, f64_to_bool },
        [MAP_I32] = { i32_to_f32, i32_to_f64, NULL, i32_to_i64, i32_to_i64, i32_to_bool },
        [MAP_I64] = { i64_to_f32, i64_to_f64, i64_to_i32, NULL, NULL, i64_to_bool },
        [MAP_U64] = { u64_to_f32, u64_to_f64, i64_to_i32, NULL, NULL, i64_to_bool },
        [MAP_BOOL] = { bool_to_f32, bool_to_f64, bool_to_i32, bool_to_i64, bool_to_i64, NULL },
    },
    .narrow = {
        [DTYPE_U8] = narrow_8, [DTYPE_I8] = narrow_8, [DTYPE_U16] = narrow_16, [DTYPE_I16] = narrow_16,
        [DTYPE_U32] = i64_to_i32, [DTYPE_F16] = narrow_f16, [DTYPE_BF16] = narrow_bf16,
    },
};
