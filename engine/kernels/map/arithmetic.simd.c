/* The arithmetic that the compiler can vectorise from plain C. */
#include "engine/kernels/map/kernel.h"

#include <math.h>

#define WRAPPING(suffix, type)                       \
    MAP_BINARY(add_##suffix, type, type, x + y)      \
    MAP_BINARY(subtract_##suffix, type, type, x - y) \
    MAP_BINARY(multiply_##suffix, type, type, (x)*y) \
    MAP_UNARY(negate_##suffix, type, type, -x)

#define FLOATING(suffix, type)                                       \
    WRAPPING(suffix, type)                                           \
    MAP_BINARY(divide_##suffix, type, type, x / y)                   \
    MAP_BINARY(max_##suffix, type, type, (x > y) | isnan(x) ? x : y) \
    MAP_BINARY(min_##suffix, type, type, (x < y) | isnan(x) ? x : y) \
    MAP_BINARY(prelu_##suffix, type, type, x < 0 ? x * y : x)

#define ORDERED(suffix, type)                           \
    MAP_BINARY(max_##suffix, type, type, x > y ? x : y) \
    MAP_BINARY(min_##suffix, type, type, x < y ? x : y)

#define SIGNED(suffix, type, unsigned_type)                                          \
    WRAPPING(suffix, unsigned_type)                                                  \
    ORDERED(suffix, type)                                                            \
    MAP_BINARY(prelu_##suffix, type, type, x < 0 ? (type)((unsigned_type)x * y) : x) \
    MAP_UNARY(abs_##suffix, type, type, x < 0 ? (type)(0 - (unsigned_type)x) : x)    \
    MAP_UNARY(sign_##suffix, type, type, (x > 0) - (x < 0))                          \
    MAP_UNARY(relu_##suffix, type, type, x > 0 ? x : 0)

FLOATING(f32, float)
FLOATING(f64, double)
SIGNED(i32, int32_t, uint32_t)
SIGNED(i64, int64_t, uint64_t)
ORDERED(u64, uint64_t)
MAP_UNARY(sign_u64, uint64_t, uint64_t, x != 0)
MAP_UNARY(same_u64, uint64_t, uint64_t, x)

const struct map_table SIMD_NAME(map_arithmetic_table) = { {
    [MAP_ADD] = { add_f32, add_f64, add_i32, add_i64, add_i64 },
    [MAP_SUBTRACT] = { subtract_f32, subtract_f64, subtract_i32, subtract_i64, subtract_i64 },
    [MAP_MULTIPLY] = { multiply_f32, multiply_f64, multiply_i32, multiply_i64, multiply_i64 },
    [MAP_NEGATE] = { negate_f32, negate_f64, negate_i32, negate_i64, negate_i64 },
    [MAP_DIVIDE] = { divide_f32, divide_f64 },
    [MAP_MAX] = { max_f32, max_f64, max_i32, max_i64, max_u64 },
    [MAP_MIN] = { min_f32, min_f64, min_i32, min_i64, min_u64 },
    [MAP_PRELU] = { prelu_f32, prelu_f64, prelu_i32, prelu_i64, same_u64 },
    [MAP_ABS] = { [MAP_I32] = abs_i32, abs_i64, same_u64 },
    [MAP_SIGN] = { [MAP_I32] = sign_i32, sign_i64, sign_u64 },
    [MAP_RELU] = { [MAP_I32] = relu_i32, relu_i64, same_u64 },
} };
