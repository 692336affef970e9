/* An exact u8 x s8 product for AVX2, which has no dot product of bytes.
 *
 * vpmaddubsw multiplies 32 bytes at once, but adds pairs of products in 16 bits. We add two of its results
 * before widening them, so four products meet in 16 bits: a quad. No input can overflow a quad whose positive
 * weights sum to at most 128, and its negative ones likewise. Packing cuts each quad down to that, and what
 * it cuts off goes into spills: further steps, which visit the same depths again. Of weights with seven bits,
 * a few steps in a hundred spill. */
#pragma once

#include "engine/kernels/gemm/strip.h"

enum {
    QUAD_COLUMNS = 16,
    QUAD_STEP_DEPTH = 8,
};

/* Two words of a panel. The quads are the first halves of a column's two words, and the second halves. */
struct quad_step {
    int8_t weights[2][QUAD_COLUMNS][PANEL_WORD_BYTES];
};

/* The steps of QUAD_COLUMNS columns. */
struct quad_panel {
    struct quad_step *steps;
    int64_t step_count;
    struct quad_step *spills;
    int32_t *spill_depths;
    int64_t spill_count;
};

/* Packs the panel that starts at column `first`, sums its columns, and returns the number of its spills. With
 * a NULL panel it only counts those. */
SIMD_DECLARE(int64_t, quad_pack,
             (const struct weight_matrix *weights, int64_t first, const struct quad_panel *panel,
              int32_t *out_sums));

/* Each row of u8 can be read up to a whole step. `sums` has rows of STRIP_COLUMNS. */
SIMD_DECLARE(void, quad_multiply,
             (const struct quad_panel *panel, const uint8_t *a, int64_t a_stride, int64_t rows,
              int32_t *sums));
