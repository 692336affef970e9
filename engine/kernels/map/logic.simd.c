/* Comparisons, bits and selection. */
#include "engine/kernels/map/kernel.h"

#include <math.h>
#include <string.h>

#define ORDERING(suffix, type)                      \
    MAP_BINARY(less_##suffix, uint8_t, type, x < y) \
    MAP_BINARY(less_or_equal_##suffix, uint8_t, type, x <= y)

#define FLOATING(suffix, type)                               \
    ORDERING(suffix, type)                                   \
    MAP_BINARY(equal_##suffix, uint8_t, type, x == y)        \
    MAP_UNARY(is_nan_##suffix, uint8_t, type, isnan(x) != 0) \
    MAP_UNARY(is_inf_##suffix, uint8_t, type,                \
              ((alpha != 0) & (x == -INFINITY)) | ((beta != 0) & (x == INFINITY)))

#define BITWISE(suffix, type)                         \
    MAP_BINARY(equal_##suffix, uint8_t, type, x == y) \
    MAP_UNARY(not_##suffix, type, type, ~x)           \
    MAP_BINARY(and_##suffix, type, type, (x)&y)       \
    MAP_BINARY(or_##suffix, type, type, x | y)        \
    MAP_BINARY(xor_##suffix, type, type, x ^ y)       \
    MAP_BINARY(shift_left_##suffix, type, type, y < 8 * sizeof x ? x << y : 0)

FLOATING(f32, float)
FLOATING(f64, double)
ORDERING(i32, int32_t)
ORDERING(i64, int64_t)
ORDERING(u64, uint64_t)
BITWISE(32, uint32_t)
BITWISE(64, uint64_t)
MAP_BINARY(shift_right_i32, int32_t, int32_t, x >> ((uint32_t)y < 32 ? y : 31))
MAP_BINARY(shift_right_i64, int64_t, int64_t, x >> ((uint64_t)y < 64 ? y : 63))
MAP_BINARY(shift_right_u64, uint64_t, uint64_t, y < 64 ? x >> y : 0)
MAP_UNARY(not_bool, uint8_t, uint8_t, x == 0)
MAP_BINARY(and_bool, uint8_t, uint8_t, (x != 0) & (y != 0))
MAP_BINARY(or_bool, uint8_t, uint8_t, (x | y) != 0)
MAP_BINARY(xor_bool, uint8_t, uint8_t, (x != 0) != (y != 0))
MAP_BINARY(equal_bool, uint8_t, uint8_t, (x != 0) == (y != 0))

const struct map_table SIMD_NAME(map_logic_table) = { {
    [MAP_EQUAL] = { equal_f32, equal_f64, equal_32, equal_64, equal_64, equal_bool },
    [MAP_LESS] = { less_f32, less_f64, less_i32, less_i64, less_u64 },
    [MAP_LESS_OR_EQUAL] = { less_or_equal_f32, less_or_equal_f64, less_or_equal_i32, less_or_equal_i64,
                            less_or_equal_u64 },
    [MAP_IS_NAN] = { is_nan_f32, is_nan_f64 },
    [MAP_IS_INF] = { is_inf_f32, is_inf_f64 },
    [MAP_NOT] = { [MAP_I32] = not_32, not_64, not_64, not_bool },
    [MAP_AND] = { [MAP_I32] = and_32, and_64, and_64, and_bool },
    [MAP_OR] = { [MAP_I32] = or_32, or_64, or_64, or_bool },
    [MAP_XOR] = { [MAP_I32] = xor_32, xor_64, xor_64, xor_bool },
    [MAP_SHIFT_LEFT] = { [MAP_I32] = shift_left_32, shift_left_64, shift_left_64 },
    [MAP_SHIFT_RIGHT] = { [MAP_I32] = shift_right_i32, shift_right_i64, shift_right_u64 },
} };

#define SIZED(bits)                                                        \
    MAP_KERNEL(select_##bits)                                              \
    {                                                                      \
        const uint8_t *conditions = operands[0];                           \
        const uint##bits##_t *xs = operands[1];                            \
        const uint##bits##_t *ys = operands[2];                            \
        _Pragma("omp simd") for (int64_t at = 0; at < count; at++)         \
        {                                                                  \
            uint##bits##_t x = xs[at];                                     \
            uint##bits##_t y = ys[at];                                     \
            ((uint##bits##_t *)out)[at] = conditions[at] ? x : y;          \
        }                                                                  \
    }                                                                      \
    MAP_KERNEL(copy_##bits)                                                \
    {                                                                      \
        memmove(out, operands[0], (size_t)count * sizeof(uint##bits##_t)); \
    }

SIZED(8)
SIZED(16)
SIZED(32)
SIZED(64)

const struct map_sized_table SIMD_NAME(map_sized_table) = {
    .select = { select_8, select_16, select_32, select_64 },
    .copy = { copy_8, copy_16, copy_32, copy_64 },
};
