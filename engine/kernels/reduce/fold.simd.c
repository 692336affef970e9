#include "engine/kernels/reduce/fold.h"

#include "engine/kernels/simd_math.h"

/* As many independent chains as hide the latency of an addition. */
enum {
    CHAINS = 4
};

#define LANES_OF(type) ((int64_t)(sizeof(vf) / sizeof(type)))
#define EACH(index, count) _Pragma("omp simd") for (int64_t index = 0; (index) < (count); (index)++)

/* NOLINTBEGIN(bugprone-macro-parentheses) */

/* A kernel from NAME_run(), for contiguous elements, and NAME_slab(), for several columns. */
#define FOLD_KERNEL(name, type)                                                       \
    static void name(void *results, const void *from, const struct fold_block *block) \
    {                                                                                 \
        for (int64_t slab = 0; slab < block->slabs; slab++) {                         \
            const type *xs = (const type *)from + slab * block->slab_stride;          \
                                                                                      \
            if (block->row_stride == 1)                                               \
                ((type *)results)[slab] = name##_run(xs, block->rows);                \
            else                                                                      \
                name##_slab((type *)results + slab * block->columns, xs, *block);     \
        }                                                                             \
    }

#define FOLD_RUN(name, type, identity)                                                                      \
    SIMD_INLINE type name##_run(const type *xs, int64_t count)                                              \
    {                                                                                                       \
        type lanes[CHAINS * LANES_OF(type)];                                                                \
        type result = identity;                                                                             \
        int64_t at = 0;                                                                                     \
                                                                                                            \
        if (count >= LANES_OF(type)) {                                                                      \
            EACH(lane, CHAINS *LANES_OF(type))                                                              \
            lanes[lane] = identity;                                                                         \
            for (; at + CHAINS * LANES_OF(type) <= count; at += CHAINS * LANES_OF(type)) {                  \
                EACH(lane, CHAINS *LANES_OF(type))                                                          \
                lanes[lane] = name##_join(lanes[lane], name##_term(xs[at + lane]));                         \
            }                                                                                               \
            for (; at + LANES_OF(type) <= count; at += LANES_OF(type)) {                                    \
                EACH(lane, LANES_OF(type))                                                                  \
                lanes[lane] = name##_join(lanes[lane], name##_term(xs[at + lane]));                         \
            }                                                                                               \
            _Pragma("GCC unroll 6") for (int64_t half = CHAINS * LANES_OF(type) / 2; half; half /= 2)       \
            {                                                                                               \
                EACH(lane, half)                                                                            \
                lanes[lane] = name##_join(lanes[lane], lanes[lane + half]);                                 \
            }                                                                                               \
            result = lanes[0];                                                                              \
        }                                                                                                   \
        _Pragma("GCC unroll 1") for (; at < count; at++) result = name##_join(result, name##_term(xs[at])); \
        return result;                                                                                      \
    }

#define FOLD_SLAB(name, type, identity)                                                              \
    SIMD_INLINE void name##_slab(type *restrict results, const type *xs, struct fold_block block)    \
    {                                                                                                \
        int64_t stride = block.row_stride;                                                           \
        int64_t row = 0;                                                                             \
                                                                                                     \
        EACH(at, block.columns)                                                                      \
        results[at] = identity;                                                                      \
        for (; row + 4 <= block.rows; row += 4, xs += 4 * stride) {                                  \
            EACH(at, block.columns)                                                                  \
            {                                                                                        \
                type upper = name##_join(name##_term(xs[at]), name##_term(xs[at + stride]));         \
                type lower =                                                                         \
                    name##_join(name##_term(xs[at + 2 * stride]), name##_term(xs[at + 3 * stride])); \
                results[at] = name##_join(results[at], name##_join(upper, lower));                   \
            }                                                                                        \
        }                                                                                            \
        for (; row < block.rows; row++, xs += stride) {                                              \
            EACH(at, block.columns)                                                                  \
            results[at] = name##_join(results[at], name##_term(xs[at]));                             \
        }                                                                                            \
    }

/* `term` is an expression in an element x, and `join` one in the partial results a and b. */
#define FOLD(name, type, identity, term, join)   \
    SIMD_INLINE type name##_term(type x)         \
    {                                            \
        return term;                             \
    }                                            \
    SIMD_INLINE type name##_join(type a, type b) \
    {                                            \
        return join;                             \
    }                                            \
    FOLD_RUN(name, type, identity)               \
    FOLD_SLAB(name, type, identity)              \
    FOLD_KERNEL(name, type)

#define SUMS(suffix, type, magnitude)                    \
    FOLD(sum_##suffix, type, 0, x, a + b)                \
    FOLD(magnitudes_##suffix, type, 0, magnitude, a + b) \
    FOLD(squares_##suffix, type, 0, (x * x), a + b)      \
    FOLD(product_##suffix, type, 1, x, (a * b))

#define EXTREMES(suffix, type, lowest, highest)                     \
    FOLD(max_##suffix, type, lowest, x, (a > b) | (a != a) ? a : b) \
    FOLD(min_##suffix, type, highest, x, (a < b) | (a != a) ? a : b)

/* Each looks at every row, from the end that loses to the end that wins, so no loop has an early exit. */
#define LOCATE(suffix, type)                                                                          \
    SIMD_INLINE bool same_##suffix(type a, type b)                                                    \
    {                                                                                                 \
        return (a == b) | ((a != a) & (b != b));                                                      \
    }                                                                                                 \
    SIMD_INLINE int64_t locate_in_run_##suffix(type result, const type *xs, int32_t count, bool last) \
    {                                                                                                 \
        int32_t flip = last ? 0 : INT32_MAX;                                                          \
        int32_t best = last ? 0 : (count - 1) ^ flip;                                                 \
                                                                                                      \
        _Pragma("omp simd reduction(max : best)") for (int32_t at = 0; at < count; at++)              \
        {                                                                                             \
            int32_t rank = same_##suffix(xs[at], result) ? at ^ flip : 0;                             \
            best = MAX(best, rank);                                                                   \
        }                                                                                             \
        return best ^ flip;                                                                           \
    }                                                                                                 \
    static void locate_##suffix(int64_t *out_rows, const void *results, const void *from,             \
                                const struct fold_block *shape, bool last)                            \
    {                                                                                                 \
        struct fold_block block = *shape;                                                             \
                                                                                                      \
        for (int64_t slab = 0; slab < block.slabs; slab++, out_rows += block.columns) {               \
            const type *wanted = (const type *)results + slab * block.columns;                        \
            const type *xs = (const type *)from + slab * block.slab_stride;                           \
                                                                                                      \
            if (block.row_stride == 1) {                                                              \
                *out_rows = locate_in_run_##suffix(*wanted, xs, (int32_t)block.rows, last);           \
                continue;                                                                             \
            }                                                                                         \
            memset(out_rows, 0, (size_t)block.columns * sizeof *out_rows);                            \
            for (int64_t step = 0; step < block.rows; step++) {                                       \
                int64_t row = last ? step : block.rows - 1 - step;                                    \
                                                                                                      \
                EACH(at, block.columns)                                                               \
                out_rows[at] =                                                                        \
                    same_##suffix(xs[row * block.row_stride + at], wanted[at]) ? row : out_rows[at];  \
            }                                                                                         \
        }                                                                                             \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

/* NOLINTBEGIN(misc-redundant-expression): a value differs from itself if it is NaN. */
SUMS(f32, float, fabsf(x))
SUMS(f64, double, fabs(x))
SUMS(64, uint64_t, (int64_t)x < 0 ? 0 - x : x)
EXTREMES(f32, float, -INFINITY, INFINITY)
EXTREMES(f64, double, -INFINITY, INFINITY)
EXTREMES(i64, int64_t, INT64_MIN, INT64_MAX)
EXTREMES(u64, uint64_t, 0, UINT64_MAX)
LOCATE(f32, float)
LOCATE(f64, double)
LOCATE(64, uint64_t)
/* NOLINTEND(misc-redundant-expression) */

/* The largest element is taken out of the exponentials, unless it is infinite. */
SIMD_INLINE vf finite_or_zero(vf x)
{
    return vf_select(vf_abs(x) < INFINITY, x, (vf){ 0 });
}

SIMD_INLINE float log_sum_exp_f32_run(const float *xs, int64_t count)
{
    vf shift = finite_or_zero(vf_splat(max_f32_run(xs, count)));
    vf sums = { 0 };

    for (int64_t at = 0; at < count; at += LANES)
        sums += vf_select(vi_first(MIN(count - at, LANES)), vf_exp(vf_load_part(xs + at, count - at) - shift),
                          (vf){ 0 });
    return logf(vf_sum(sums)) + shift[0];
}

SIMD_INLINE void log_sum_exp_f32_slab(float *results, const float *xs, struct fold_block block)
{
    max_f32_slab(results, xs, block);
    for (int64_t at = 0; at < block.columns; at += LANES) {
        vf shift = finite_or_zero(vf_load_part(results + at, block.columns - at));
        vf sums = { 0 };

        for (int64_t row = 0; row < block.rows; row++)
            sums += vf_exp(vf_load_part(xs + row * block.row_stride + at, block.columns - at) - shift);
        vf_store_part(results + at, vf_log(sums) + shift, block.columns - at);
    }
}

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

FOLD_KERNEL(log_sum_exp_f32, float)

const struct fold_table SIMD_NAME(fold_table) = {
    .fold = {
        [FOLD_SUM] = { sum_f32, sum_f64, [MAP_I64] = sum_64, sum_64 },
        [FOLD_SUM_OF_MAGNITUDES] = { magnitudes_f32, magnitudes_f64, [MAP_I64] = magnitudes_64, sum_64 },
        [FOLD_SUM_OF_SQUARES] = { squares_f32, squares_f64, [MAP_I64] = squares_64, squares_64 },
        [FOLD_PRODUCT] = { product_f32, product_f64, [MAP_I64] = product_64, product_64 },
        [FOLD_MAX] = { max_f32, max_f64, [MAP_I64] = max_i64, max_u64 },
        [FOLD_MIN] = { min_f32, min_f64, [MAP_I64] = min_i64, min_u64 },
        [FOLD_LOG_SUM_EXP] = { log_sum_exp_f32, log_sum_exp_f64 },
    },
    .locate = { locate_f32, locate_f64, [MAP_I64] = locate_64, locate_64 },
};
