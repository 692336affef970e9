/* What a dense layer does around panel_multiply(). It works in strips of adjacent output columns. */
#pragma once

#include "engine/kernels/gemm/panel.h"

enum {
    STRIP_COLUMNS = PANEL_MAX_COLUMNS
};

/* Row-major weights, [depth][column]. */
struct weight_matrix {
    const void *data;
    enum element element; /* f32, i8, or u8, from which 128 is taken. */
    int64_t depth;
    int64_t columns;
};

/* Writes every word of the panels that hold the strip which starts at column `first`; each has `words` rows.
 * For integers, `out_sums` gets the sum of each column of those panels. */
SIMD_DECLARE(void, strip_pack,
             (const struct weight_matrix *weights, int64_t first, enum element element, int64_t words,
              void *panels, int32_t *out_sums));

/* Copies one row of f32 to f32 or bf16, or one of bytes to u8 or i16, and pads it with zeroes to whole words.
 * An i8 gains 128. Returns the sum of the integers written. */
SIMD_DECLARE(int32_t, strip_stage_row,
             (void *to, enum element to_element, const void *from, enum element from_element, int64_t count));

/* out = activation(sums + bias) + residual. The vectors start at the strip's first column, and are padded to
 * its last. */
struct strip_finish {
    const void *sums; /* Rows of STRIP_COLUMNS. */
    int64_t rows;
    int64_t columns;
    const float *bias;
    struct activation activation;
    const float *residual; /* Optional; laid out like `out`, which it may be. */
    void *out;
    int64_t out_stride;

    /* Only for integers. Their sums are first corrected for both zero points, then scaled. Without scales
     * they are the result. */
    const int32_t *column_sums;
    const int32_t *column_zeroes;
    const float *column_scales;
    const int32_t *row_sums; /* Of the input less its zero point. */
    const float *row_scales; /* Optional; a further scale for each row. */
    int32_t input_zero;
    float input_scale;
};

SIMD_DECLARE(void, strip_finish, (const struct strip_finish *finish));
