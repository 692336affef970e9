/* Rows times one packed strip of weights on oneDNN, one thread wide. Every strip of a layer, and every layer
 * of the same depth, shares a kernel. Any thread. */
#pragma once

#include "engine/cache/code_cache.h"
#include "engine/kernels/gemm/strip.h"

enum {
    /* Row counts are rounded up to a multiple of this, so that a new length seldom needs a new kernel. */
    MATMUL_ROW_MULTIPLE = 8
};

/* Rows are f32, bf16, or u8 for i8 weights. Sums are f32 or i32, in rows of STRIP_COLUMNS. */
struct strip_matmul {
    int64_t element; /* Of the weights. */
    int64_t depth;
    int64_t row_stride; /* In elements. */
    int64_t rows;
};

struct strip_matmul_facts {
    size_t strip_bytes;
    char name[48]; /* Of the implementation. */
};

/* These two ignore `rows`: all counts share one layout. The first fails if oneDNN has no tuned kernel. */
status *strip_matmul_facts(struct code_cache *cache, const struct strip_matmul *matmul,
                           struct strip_matmul_facts *out_facts);

/* `weights` is [depth][STRIP_COLUMNS] of i8, or else of f32. */
status *strip_matmul_pack(struct code_cache *cache, const struct strip_matmul *matmul, const void *weights,
                          void *strip);

status *strip_matmul_run(struct code_cache *cache, const struct strip_matmul *matmul, const void *rows,
                         const void *strip, void *sums);
