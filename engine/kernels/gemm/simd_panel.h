/* panel_columns() as a constant; for .simd.c files only. */
#pragma once

#include "engine/kernels/gemm/panel.h"
#include "engine/kernels/gemm/simd_pixels.h"

#if defined(SIMD_AVX512)
#define PANEL_COLUMNS 64
#else
#define PANEL_COLUMNS 16
#endif
#define PANEL_VECTORS (PANEL_COLUMNS / LANES)

/* Puts `value`, an f32 or an i32 by `element`, at a depth of the panel where there are zeroes. */
SIMD_INLINE void panel_put(void *panel, enum element element, int64_t depth, int64_t column, vf value)
{
    int64_t per_word = PANEL_WORD_BYTES / element_bytes(element);
    float *word = (float *)panel + depth / per_word * PANEL_COLUMNS + column;
    vu bits = (vu)value;

    if (element == ELEMENT_F32) {
        vf_store(word, value);
        return;
    }
    if (element == ELEMENT_BF16)
        bits = vf_round_to_bf16(value) >> 16;
    else
        bits &= element == ELEMENT_I8 ? 0xff : 0xffff;
    vf_store(word, (vf)((vu)vf_load(word) | bits << (int)(depth % per_word * element_bytes(element) * 8)));
}
