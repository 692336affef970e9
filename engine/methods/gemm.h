/* The methods for C = A B with constant weights B, and the loop that they share.
 *
 * A thread brings a block of rows of A into its cache, and passes B by it a strip of STRIP_COLUMNS at a time.
 * No row's sums depend on another row, so stacking requests cannot mix them. Packed integers start with the
 * sum of each column. */
#pragma once

#include "engine/kernels/gemm/strip.h"
#include "engine/methods/method.h"

extern const struct method gemm_blocks;
extern const struct method gemm_own;
extern const struct method gemm_quads;
extern const struct method gemm_onednn;

enum {
    /* Enough to hide the fetching of the weights. More measured no faster in the scenario "f32" of bench/. */
    GEMM_BLOCK_ROWS = 96
};

/* Some rows of A, and at most a strip of columns. */
struct gemm_tile {
    const void *a;
    int64_t a_stride_bytes;
    int64_t rows;
    int64_t first_column;
    int64_t columns;
    const struct gemm_rows *member; /* That of the first row, */
    int64_t member_row;             /* and its place there. */
    const int32_t *row_sums;        /* Of integers, less their zero point. */
    const float *row_scales;        /* With `quantizes_rows`. */
    float *sums;                    /* Room for `rows` rows of STRIP_COLUMNS. */
    void *scratch;
};

/* What a GEMM method's `plan` sets as the detail, or as the first member of it. */
struct gemm_kernel {
    status *(*run_tile)(const struct method_job *job, const struct gemm_tile *tile);
    /* Optional, for a kernel that takes rows of f32 in a form of its own. */
    void (*stage_row)(const struct filter *filter, void *staged, const float *row);
    int64_t row_quantum;    /* Blocks are cut at multiples of this. */
    int64_t column_quantum; /* A tile starts at a multiple of this, which divides STRIP_COLUMNS. */
    int64_t a_stride_bytes; /* Of rows that are staged. */
    bool takes_any_stride;
    bool needs_whole_blocks; /* Its rounding depends on M. */
    size_t scratch_bytes;
};

/* Completes a plan that has its detail. It allocates nothing, so a copy can be planned for stacked rows. */
void gemm_plan_rows(struct method_plan *plan, int64_t rows);

status *gemm_run(const struct method_job *job, struct unit_range range);

/* The epilogue, for a kernel that leaves bare sums in tile->sums. */
void gemm_finish(const struct method_job *job, const struct gemm_tile *tile);

/* The layout of what gemm_blocks has packed. */
struct block_panels gemm_block_panels(const struct filter *filter, const void *packed);

/* An odd number of cache lines, so that the rows of a tile fall into different sets. */
static inline int64_t gemm_padded_row_bytes(const struct filter *filter)
{
    int64_t bytes = filter_depth(filter) * element_bytes(filter->element);

    return (divide_up(bytes, BUFFER_ALIGNMENT) | 1) * BUFFER_ALIGNMENT;
}

static inline size_t gemm_column_sums_bytes(const struct filter *filter)
{
    size_t padded = (size_t)round_up(filter->columns, STRIP_COLUMNS);

    return element_is_integer(filter->element) ? padded * sizeof(int32_t) : 0;
}
