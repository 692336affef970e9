/* Running sums and products down the rows of a block. */
#pragma once

#include "base/dtype.h"
#include "engine/core/cpu.h"

#include <stdint.h>

/* The input and the output are laid out alike, with contiguous columns. */
struct scan_block {
    int64_t rows;
    int64_t columns;
    int64_t row_stride; /* In elements, and negative to go backwards. */
    bool exclusive;     /* A row's result leaves out that row. */
};

/* `totals` has an element for each column, which it carries on from and updates. Integers wrap. */
typedef void scan_kernel(void *to, const void *from, void *totals, const struct scan_block *block);

struct scan_table {
    scan_kernel *sum[DTYPE_COUNT];
    scan_kernel *product[DTYPE_COUNT];
};

SIMD_DECLARE(extern const struct scan_table, scan_table, );
