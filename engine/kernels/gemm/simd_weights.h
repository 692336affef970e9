/* Reads a matrix of weights for packing; for .simd.c files only. */
#pragma once

#include "engine/kernels/gemm/simd_pixels.h"
#include "engine/kernels/gemm/strip.h"

/* The bits that LANES weights of one depth have in a panel; zeroes outside the matrix. */
SIMD_INLINE vu load_weights(const struct weight_matrix *weights, enum element element, int64_t depth,
                            int64_t column)
{
    int64_t index = depth * weights->columns + column;
    int64_t count = weights->columns - column;

    if (depth >= weights->depth || count <= 0)
        return (vu){ 0 };
    if (!element_is_integer(element)) {
        vf loaded = vf_load_part((const float *)weights->data + index, count);

        return element == ELEMENT_F32 ? (vu)loaded : vf_round_to_bf16(loaded) >> 16;
    }
    if (weights->element == ELEMENT_I8)
        return (vu)vi_load_bytes((const uint8_t *)weights->data + index, true, count);
    return (vu)((vi_load_bytes((const uint8_t *)weights->data + index, false, count) - 128) &
                vi_first(MIN(count, LANES)));
}
