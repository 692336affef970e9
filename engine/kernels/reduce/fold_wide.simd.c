/* The folds of the 64-bit types, in plain C that the compiler vectorises. */
#include "engine/kernels/reduce/fold.h"

#include <math.h>

/* Independent partial results of a contiguous run. */
enum {
    CHAINS = 16
};

/* NOLINTBEGIN(bugprone-macro-parentheses, misc-redundant-expression): only a NaN differs from itself. */

/* `term` is an expression in an element x, and `join` one in the partial results a and b. */
#define FOLD(name, type, identity, term, join)                                                        \
    static inline type name##_join(type a, type b)                                                    \
    {                                                                                                 \
        return join;                                                                                  \
    }                                                                                                 \
    static void name##_columns(type *restrict results, const type *xs, int64_t rows, int64_t columns, \
                               int64_t stride)                                                        \
    {                                                                                                 \
        for (int64_t at = 0; at < columns; at++)                                                      \
            results[at] = identity;                                                                   \
        for (int64_t row = 0; row < rows; row++) {                                                    \
            for (int64_t at = 0; at < columns; at++) {                                                \
                type x = xs[row * stride + at];                                                       \
                results[at] = name##_join(results[at], term);                                         \
            }                                                                                         \
        }                                                                                             \
    }                                                                                                 \
    static type name##_run(const type *xs, int64_t count)                                             \
    {                                                                                                 \
        type result = identity;                                                                       \
                                                                                                      \
        if (count >= CHAINS) {                                                                        \
            type chains[CHAINS];                                                                      \
                                                                                                      \
            name##_columns(chains, xs, count / CHAINS, CHAINS, CHAINS);                               \
            for (int chain = 0; chain < CHAINS; chain++)                                              \
                result = name##_join(result, chains[chain]);                                          \
        }                                                                                             \
        for (int64_t at = count - count % CHAINS; at < count; at++) {                                 \
            type x = xs[at];                                                                          \
            result = name##_join(result, term);                                                       \
        }                                                                                             \
        return result;                                                                                \
    }                                                                                                 \
    static void name(void *results, const void *from, const struct fold_block *block)                 \
    {                                                                                                 \
        for (int64_t slab = 0; slab < block->slabs; slab++) {                                         \
            const type *xs = (const type *)from + slab * block->slab_stride;                          \
            type *result = (type *)results + slab * block->columns;                                   \
                                                                                                      \
            if (block->row_stride == 1)                                                               \
                *result = name##_run(xs, block->rows);                                                \
            else                                                                                      \
                name##_columns(result, xs, block->rows, block->columns, block->row_stride);           \
        }                                                                                             \
    }

#define SUMS(suffix, type, magnitude)                    \
    FOLD(sum_##suffix, type, 0, x, a + b)                \
    FOLD(magnitudes_##suffix, type, 0, magnitude, a + b) \
    FOLD(squares_##suffix, type, 0, (x * x), a + b)      \
    FOLD(product_##suffix, type, 1, x, (a * b))

#define EXTREMES(suffix, type, lowest, highest)                       \
    FOLD(max_##suffix, type, lowest, x, ((a > b) | (a != a)) ? a : b) \
    FOLD(min_##suffix, type, highest, x, ((a < b) | (a != a)) ? a : b)

#define LOCATE(suffix, type)                                                                   \
    static void locate_##suffix(int64_t *out_rows, const void *results, const void *from,      \
                                const struct fold_block *block, bool last)                     \
    {                                                                                          \
        const type *wanted = results;                                                          \
                                                                                               \
        for (int64_t slab = 0; slab < block->slabs; slab++) {                                  \
            for (int64_t column = 0; column < block->columns; column++, wanted++) {            \
                const type *xs = (const type *)from + slab * block->slab_stride + column;      \
                int64_t row = last ? block->rows - 1 : 0;                                      \
                                                                                               \
                for (int64_t left = block->rows - 1; left > 0; left--, row += last ? -1 : 1) { \
                    type x = xs[row * block->row_stride];                                      \
                                                                                               \
                    if (x == *wanted || x != x)                                                \
                        break;                                                                 \
                }                                                                              \
                *out_rows++ = row;                                                             \
            }                                                                                  \
        }                                                                                      \
    }

SUMS(f64, double, fabs(x))
SUMS(64, uint64_t, (int64_t)x < 0 ? 0 - x : x)
EXTREMES(f64, double, -INFINITY, INFINITY)
EXTREMES(i64, int64_t, INT64_MIN, INT64_MAX)
EXTREMES(u64, uint64_t, 0, UINT64_MAX)
LOCATE(f64, double)
LOCATE(64, uint64_t)

/* NOLINTEND(bugprone-macro-parentheses, misc-redundant-expression) */

static void log_sum_exp_f64(void *results, const void *from, const struct fold_block *block)
{
    double *result = results;

    max_f64(results, from, block);
    for (int64_t slab = 0; slab < block->slabs; slab++) {
        for (int64_t column = 0; column < block->columns; column++, result++) {
            const double *xs = (const double *)from + slab * block->slab_stride + column;
            double shift = isfinite(*result) ? *result : 0;
            double sum = 0;

            for (int64_t row = 0; row < block->rows; row++)
                sum += exp(xs[row * block->row_stride] - shift);
            *result = log(sum) + shift;
        }
    }
}

const struct fold_kernels SIMD_NAME(folds_f64) = {
    { sum_f64, magnitudes_f64, squares_f64, product_f64, max_f64, min_f64, log_sum_exp_f64 },
    locate_f64,
};

const struct fold_kernels SIMD_NAME(folds_i64) = {
    { sum_64, magnitudes_64, squares_64, product_64, max_i64, min_i64 },
    locate_64,
};

const struct fold_kernels SIMD_NAME(folds_u64) = {
    { sum_64, sum_64, squares_64, product_64, max_u64, min_u64 },
    locate_64,
};
