/* A GEMM in f32 by Winograd's inner product, for CPUs that can add vectors beside their multiply-adds.
 *
 *     a1 b1 + a2 b2 = (a1 + b2) (a2 + b1) - a1 a2 - b1 b2
 *
 * The sum of a1 a2 is known for each row, and that of b1 b2 for each column. So a pair of depths costs two
 * additions and one multiply-add. Every third depth is multiplied plainly, which keeps both kinds of unit
 * equally busy.
 *
 * Adding a to b loses the digits of the smaller. So each channel and each column of B, and each row of A, is
 * first scaled by a power of two to a root mean square near 1. The error of a sum is then relative to the
 * norms of its row and its column, whereas a plain product's is relative to the products themselves. The two
 * agree only where enough large values meet weights that are not tiny. A row for which that is not certain,
 * such as one with an outlier or a one-hot row, is multiplied plainly. The row and B alone decide it. */
#pragma once

#include "base/arithmetic.h"
#include "engine/core/cpu.h"

#include <stddef.h>

enum {
    INNER_MAX_COLUMNS = 32,
    INNER_MAX_ROWS = 128,
};

static inline int64_t inner_panel_columns(void)
{
    return isa_in_use == ISA_AVX512 ? INNER_MAX_COLUMNS : isa_in_use == ISA_AVX2 ? 16 : 8;
}

/* Packed weights are a factor for each channel, the most tiny weights that a column has, and then the panels.
 * A panel has a row of its columns' scales, a row of their sums of b1 b2, and a row for each depth, in the
 * order in which they are multiplied. */
struct inner_weights {
    float *data;
    int64_t depth; /* At least three vectors. */
    int64_t columns;
};

/* In floats. `column` is a multiple of inner_panel_columns(). */
static inline int64_t inner_panel_offset(int64_t depth, int64_t column)
{
    return round_up(depth + 1, INNER_MAX_COLUMNS) + column * (2 + depth);
}

enum inner_row_kind {
    INNER_ROW_PAIRED,
    INNER_ROW_PLAIN,    /* Too uneven for pairs. */
    INNER_ROW_UNSCALED, /* It holds a NaN or an infinity, or is near an end of the range of f32. */
};

/* A row of A as the product takes it. */
struct inner_row {
    float scale;
    float pairs; /* The sum of a1 a2. */
    enum inner_row_kind kind;
    _Alignas(64) float values[];
};

/* Whether the row-major `matrix` suits this product. `room` holds depth + 2 * columns floats. */
SIMD_DECLARE(bool, inner_suits, (const float *matrix, int64_t depth, int64_t columns, float *room));

/* Writes every float of the weights, for a matrix that suits. `room` is as above. */
SIMD_DECLARE(void, inner_pack, (const struct inner_weights *weights, const float *matrix, float *room));

SIMD_DECLARE(void, inner_stage_row,
             (const struct inner_weights *weights, const float *from, struct inner_row *to));

/* Rows times one panel. No row's sums depend on the other rows or on their count. */
struct inner_product {
    const struct inner_weights *weights;
    int64_t first_column;
    const struct inner_row *rows;
    int64_t row_count; /* At most INNER_MAX_ROWS. */
    int64_t row_stride_bytes;
    float *sums; /* The panel's whole width is stored. */
    int64_t sums_stride;
};

SIMD_DECLARE(void, inner_multiply, (const struct inner_product *product));
