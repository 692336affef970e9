/* The innermost loop of a product whose right operand has contiguous rows; for .simd.c files only. */
#pragma once

#include "engine/kernels/gemm/sgemm.h"
#include "engine/kernels/simd/vector.h"

enum {
    TILE_MAX_ROWS = 8,
    TILE_VECTORS = 2,
    TILE_COLUMNS = TILE_VECTORS * LANES,
};

struct tile_operands {
    struct matrix a;
    const float *b;
    int64_t b_row_stride;
    int64_t depth;
    float *c; /* Whole vectors are stored. */
    int64_t c_row_stride;
    bool accumulates;
    bool has_pairs; /* Each word of `a` and `b` is two bf16. A constant; only where isa_has_bf16(). */
};

SIMD_INLINE vf add_product(vf sum, const float *left, vf right, bool has_pairs)
{
#if defined(SIMD_AVX512)
    if (has_pairs) {
        uint32_t word;

        memcpy(&word, left, sizeof word);
        return vf_dot_bf16(sum, right, (vf)((vu){ 0 } + word));
    }
#endif
    return sum + *left * right;
}

SIMD_INLINE void multiply_tile(const struct tile_operands *operands, int64_t first, int rows, int vectors)
{
    const struct matrix a = operands->a;
    const float *left = a.data + first * a.row_stride;
    const float *right = operands->b;
    vf sums[TILE_MAX_ROWS][TILE_VECTORS] = { 0 };

#pragma GCC unroll 2
    for (int64_t step = operands->depth; step > 0; step--) {
#pragma GCC unroll 8
        for (int row = 0; row < rows; row++) {
#pragma GCC unroll 2
            for (int64_t vector = 0; vector < vectors; vector++)
                sums[row][vector] = add_product(sums[row][vector], left + row * a.row_stride,
                                                vf_load(right + vector * LANES), operands->has_pairs);
        }
        left += a.column_stride;
        right += operands->b_row_stride;
    }
    const int64_t c_row_stride = operands->c_row_stride;
    const bool accumulates = operands->accumulates;
    float *c = operands->c + first * c_row_stride;
#pragma GCC unroll 8
    for (int row = 0; row < rows; row++, c += c_row_stride) {
#pragma GCC unroll 2
        for (int64_t vector = 0; vector < vectors; vector++)
            vf_store(c + vector * LANES,
                     accumulates ? vf_load(c + vector * LANES) + sums[row][vector] : sums[row][vector]);
    }
}

/* c = a * b, for `count` rows and a constant number of vectors. */
SIMD_INLINE void multiply_tiles(const struct tile_operands *operands, int64_t count, int vectors)
{
    const int tall = vectors == 1 || VECTOR_REGISTERS > 16 ? 8 : 6;
    int64_t first = 0;

    /* A tile of six and two or three single rows keep fewer sums in flight than two tiles of four. */
    for (; count - first >= tall; first += tall) {
        int64_t left = count - first;

        if (tall == 6 && (left == 8 || left == 9))
            break;
        multiply_tile(operands, first, tall, vectors);
    }
    for (; count - first >= 4; first += 4)
        multiply_tile(operands, first, 4, vectors);
    if (count - first == 3)
        multiply_tile(operands, first, 3, vectors);
    else if (count - first == 2)
        multiply_tile(operands, first, 2, vectors);
    else if (count - first == 1)
        multiply_tile(operands, first, 1, vectors);
}

/* Copies up to LANES rows of up to LANES elements, as columns, and pads them with zeroes to whole vectors.
 */
SIMD_INLINE void load_transposed(struct matrix from, int64_t rows, int64_t columns, vf out_square[LANES])
{
    if (from.column_stride == 1 && rows >= LANES && columns >= LANES) {
#pragma GCC unroll 16
        for (int row = 0; row < LANES; row++)
            out_square[row] = vf_load(from.data + row * from.row_stride);
    } else if (from.column_stride == 1) {
#pragma GCC unroll 16
        for (int row = 0; row < LANES; row++)
            out_square[row] =
                row < rows ? vf_load_part(from.data + row * from.row_stride, columns) : (vf){ 0 };
    } else {
        float gathered[LANES][LANES] = { 0 };

        for (int64_t row = 0; row < MIN(rows, LANES); row++) {
            for (int64_t column = 0; column < MIN(columns, LANES); column++)
                gathered[row][column] = from.data[row * from.row_stride + column * from.column_stride];
        }
        memcpy(out_square, gathered, sizeof gathered);
    }
    vf_transpose(out_square);
}

/* Copies `depth` rows of at most TILE_COLUMNS columns to rows of exactly that many, padded with zeroes to
 * whole vectors. `to` has room for a whole number of LANES rows. */
SIMD_INLINE void pack_strip(float *to, struct matrix from, int64_t depth, int64_t columns)
{
    for (int64_t column = 0; column < columns; column += LANES) {
        if (from.column_stride == 1) {
            for (int64_t row = 0; row < depth; row++)
                vf_store(to + row * TILE_COLUMNS + column,
                         vf_load_part(from.data + row * from.row_stride + column, columns - column));
            continue;
        }
        for (int64_t row = 0; row < depth; row += LANES) {
            vf square[LANES];

            load_transposed(matrix_transposed(matrix_at(from, row, column)), columns - column, depth - row,
                            square);
#pragma GCC unroll 16
            for (int lane = 0; lane < LANES; lane++)
                vf_store(to + (row + lane) * TILE_COLUMNS + column, square[lane]);
        }
    }
}
