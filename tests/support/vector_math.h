/* Lets a test, which is built once, call each form of the inline functions in engine/kernels/simd/math.h. */
#pragma once

#include "engine/core/cpu.h"

#include <stdint.h>

enum vector_function {
    VECTOR_EXP,
    VECTOR_EXP2_NONPOSITIVE,
    VECTOR_LOG,
    VECTOR_SIGMOID,
    VECTOR_TANH,
    VECTOR_ERF,
    VECTOR_GELU,
    VECTOR_GELU_TANH,
};

SIMD_DECLARE(void, apply_vector_function,
             (enum vector_function function, float *to, const float *from, int64_t count));
