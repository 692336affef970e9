/* Attention's two products in bf16; for attention.simd.c only. A word holds two neighbours along the axis
 * that a product sums over. So each operand keeps the layout that it has in f32, with that axis half as long.
 */
#pragma once

#include "engine/kernels/gemm/simd_tile.h"

#if defined(SIMD_AVX512)
#define HAS_HALVES true
#define NARROW(vector) vf_convert_to_bf16(vector)
#define WIDEN(halves) ((vu)_mm512_cvtepu16_epi32((__m256i)(halves)))
#else
#define HAS_HALVES false
#define NARROW(vector) ((vu16){ 0 })
#define WIDEN(halves) ((vu){ 0 })
#endif

SIMD_INLINE vf pair_halves(vf low, vf high)
{
    return (vf)(WIDEN(NARROW(low)) | WIDEN(NARROW(high)) << 16);
}

/* Each two rows become one, of whole vectors. A last odd row is paired with zeros. It works in place. */
SIMD_INLINE void pair_rows(float *to, int64_t stride, struct matrix from, int64_t rows, int64_t columns)
{
    for (int64_t row = 0; row < rows; row += 2, to += stride) {
        for (int64_t column = 0; column < columns; column += LANES) {
            const float *low = matrix_at(from, row, column).data;
            vf high = row + 1 < rows ? vf_load_part(low + from.row_stride, columns - column) : (vf){ 0 };

            vf_store(to + column, pair_halves(vf_load_part(low, columns - column), high));
        }
    }
}

/* Each two columns become one. */
static struct matrix pair_columns(float *to, struct matrix from, int64_t rows, int64_t columns)
{
    int64_t stride = round_up(columns, LANES) / 2;

    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column += LANES) {
            vu16 halves = NARROW(vf_load_part(matrix_at(from, row, column).data, columns - column));

            memcpy(to + row * stride + column / 2, &halves, sizeof halves);
        }
    }
    return (struct matrix){ to, stride, 1 };
}
