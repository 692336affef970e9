/* Element-wise kernels over contiguous runs. They exist for a few wide types, in which the others are
 * computed: see map_compute_type(). */
#pragma once

#include "base/dtype.h"
#include "engine/core/cpu.h"

#include <stdint.h>

enum {
    MAP_MAX_OPERANDS = 3
};

/* `out` may be an operand whose elements have its size. Operands that the function lacks are ignored, but
 * the array has all three entries. */
typedef void map_kernel(void *out, const void *const *operands, int64_t count, double alpha, double beta);

/* An activation's `alpha` and `beta` are its attributes, in the order in which ONNX lists them. */
enum map_function {
    MAP_ABS,
    MAP_NEGATE,
    MAP_SIGN,
    MAP_FLOOR,
    MAP_CEIL,
    MAP_ROUND,

    /* From here to MAP_MISH, a division or a series makes them several times slower than the others. */
    MAP_RECIPROCAL,
    MAP_SQRT,
    MAP_HALF_POWER, /* pow(x, 0.5), which differs from the square root at -0 and at minus infinity. */
    MAP_EXP,
    MAP_LOG,
    MAP_ERF,
    MAP_SIN,
    MAP_COS,
    MAP_TAN,
    MAP_ASIN,
    MAP_ACOS,
    MAP_ATAN,
    MAP_SINH,
    MAP_COSH,
    MAP_TANH,
    MAP_ASINH,
    MAP_ACOSH,
    MAP_ATANH,
    MAP_SELU, /* With a beta of 1 it is Elu. */
    MAP_CELU,
    MAP_GELU,
    MAP_GELU_TANH,
    MAP_SIGMOID,
    MAP_SWISH,
    MAP_SOFTPLUS,
    MAP_SOFTSIGN,
    MAP_MISH,

    MAP_AFFINE, /* alpha * x + beta, for f32 alone. */
    MAP_RELU,
    MAP_CLIP, /* To [alpha, beta]. */
    MAP_LEAKY_RELU,
    MAP_THRESHOLDED_RELU,
    MAP_HARD_SIGMOID,
    MAP_HARD_SWISH,
    MAP_SHRINK,

    /* Integers wrap, and their quotient and remainder by zero are zero. */
    MAP_ADD,
    MAP_SUBTRACT,
    MAP_MULTIPLY,
    MAP_DIVIDE,
    MAP_REMAINDER, /* With the dividend's sign. */
    MAP_MODULO,    /* With the divisor's sign. */
    MAP_POWER,
    MAP_MAX, /* NaN wins, in both. */
    MAP_MIN,
    MAP_PRELU,

    /* Bitwise on integers, logical on booleans. */
    MAP_NOT,
    MAP_AND,
    MAP_OR,
    MAP_XOR,
    MAP_SHIFT_LEFT,
    MAP_SHIFT_RIGHT,

    /* From here on, the result is boolean. */
    MAP_EQUAL,
    MAP_LESS,
    MAP_LESS_OR_EQUAL,
    MAP_IS_NAN,
    MAP_IS_INF, /* Negative if alpha is set, positive if beta is. */
    MAP_FUNCTION_COUNT,
};

enum map_type {
    MAP_F32,
    MAP_F64,
    MAP_I32,
    MAP_I64,
    MAP_U64,
    MAP_BOOL,
    MAP_TYPE_COUNT,
};

/* The narrowest of the types above that holds every value of `dtype`, and its index. */
enum dtype map_compute_type(enum dtype dtype);
enum map_type map_type_of(enum dtype compute_type);

/* NULL if the function makes no sense for this compute type. */
map_kernel *map_kernel_find(enum map_function function, enum dtype compute_type);

/* Rough costs of an element: for any kernel, and what this one takes beyond that. */
#define MAP_STEP_NS 0.08
double map_extra_ns(enum map_function function, enum dtype compute_type);

/* For elements of 1, 2, 4 or 8 bytes. A selection's operands are a boolean, the element for true and the
 * element for false. */
map_kernel *map_select_kernel(size_t element_bytes);
map_kernel *map_copy_kernel(size_t element_bytes);

/* ---- For the files that define kernels ---- */

struct map_table {
    map_kernel *kernels[MAP_FUNCTION_COUNT][MAP_TYPE_COUNT];
};

struct map_sized_table {
    map_kernel *select[4]; /* By the logarithm of the size. */
    map_kernel *copy[4];
};

SIMD_DECLARE(extern const struct map_table, map_float_table, );
SIMD_DECLARE(extern const struct map_table, map_arithmetic_table, );
SIMD_DECLARE(extern const struct map_table, map_logic_table, );
SIMD_DECLARE(extern const struct map_sized_table, map_sized_table, );
extern const struct map_table map_scalar_table;

#define MAP_KERNEL(name) \
    static void name(void *out, const void *const *operands, int64_t count, double alpha, double beta)

/* Kernels from an expression in x, or in x and y, which the compiler vectorises. */
#define MAP_UNARY(name, result_type, type, expression)             \
    MAP_KERNEL(name)                                               \
    {                                                              \
        const type *xs = operands[0];                              \
        _Pragma("omp simd") for (int64_t at = 0; at < count; at++) \
        {                                                          \
            type x = xs[at];                                       \
            ((result_type *)out)[at] = (result_type)(expression);  \
        }                                                          \
    }

#define MAP_BINARY(name, result_type, type, expression)            \
    MAP_KERNEL(name)                                               \
    {                                                              \
        const type *xs = operands[0];                              \
        const type *ys = operands[1];                              \
        _Pragma("omp simd") for (int64_t at = 0; at < count; at++) \
        {                                                          \
            type x = xs[at];                                       \
            type y = ys[at];                                       \
            ((result_type *)out)[at] = (result_type)(expression);  \
        }                                                          \
    }
