#include "engine/kernels/reduce/fold.h"
#include "engine/kernels/simd/math.h"

/* Everything inline here takes the function as a constant. */

/* As many independent chains as hide the latency of an addition. */
enum {
    CHAINS = 4
};

SIMD_INLINE vi is_nan(vf x)
{
    return x != x; /* NOLINT(misc-redundant-expression) */
}

SIMD_INLINE vf identity(enum fold_function function)
{
    if (function == FOLD_MAX || function == FOLD_MIN)
        return vf_splat(function == FOLD_MAX ? -INFINITY : INFINITY);
    return vf_splat(function == FOLD_PRODUCT ? 1 : 0);
}

SIMD_INLINE vf term(enum fold_function function, vf x)
{
    if (function == FOLD_SUM_OF_MAGNITUDES)
        return vf_abs(x);
    return function == FOLD_SUM_OF_SQUARES ? x * x : x;
}

/* A mask of all ones is a NaN itself. */
SIMD_INLINE vf join(enum fold_function function, vf a, vf b)
{
    if (function == FOLD_MAX || function == FOLD_MIN)
        return (vf)((vi)(function == FOLD_MAX ? vf_max(a, b) : vf_min(a, b)) | is_nan(a));
    return function == FOLD_PRODUCT ? a * b : a + b;
}

/* `count` vectors that lie `stride` apart, of `lanes` lanes each. */
SIMD_INLINE vf fold_vectors(enum fold_function function, const float *xs, int64_t count, int64_t stride,
                            int64_t lanes)
{
    vf result = identity(function);
    int64_t at = 0;

    if (count >= CHAINS) {
        vf chains[CHAINS] = { result, result, result, result };

        for (; at + CHAINS <= count; at += CHAINS) {
#pragma GCC unroll 4
            for (int chain = 0; chain < CHAINS; chain++)
                chains[chain] = join(function, chains[chain],
                                     term(function, vf_load_part(xs + (at + chain) * stride, lanes)));
        }
        result = join(function, join(function, chains[0], chains[1]), join(function, chains[2], chains[3]));
    }
#pragma GCC unroll 1
    for (; at < count; at++)
        result = join(function, result, term(function, vf_load_part(xs + at * stride, lanes)));
    return result;
}

/* Up to a vector of elements. */
SIMD_INLINE vf short_run(enum fold_function function, const float *xs, int64_t count)
{
    return vf_select(vi_first(count), term(function, vf_load_part(xs, count)), identity(function));
}

/* Contiguous elements, down to one vector. */
SIMD_INLINE vf fold_run(enum fold_function function, const float *xs, int64_t count)
{
    int64_t rest = count % LANES;
    vf result = fold_vectors(function, xs, count / LANES, LANES, LANES);

    return rest ? join(function, result, short_run(function, xs + count - rest, rest)) : result;
}

/* A transposition folds the lanes of many runs at once, which short runs need. */
SIMD_INLINE void fold_runs(enum fold_function function, float *results, const float *xs,
                           struct fold_block block)
{
    for (int64_t first = 0; first < block.slabs; first += LANES) {
        vf square[LANES];

        if (block.rows < LANES && first + LANES <= block.slabs) {
#pragma GCC unroll 16
            for (int64_t slab = 0; slab < LANES; slab++)
                square[slab] = short_run(function, xs + (first + slab) * block.slab_stride, block.rows);
        } else {
#pragma GCC unroll 1
            for (int64_t slab = 0; slab < LANES; slab++)
                square[slab] = fold_run(function, xs + MIN(first + slab, block.slabs - 1) * block.slab_stride,
                                        first + slab < block.slabs ? block.rows : 0);
        }
        vf_transpose(square);
#pragma GCC unroll 16
        for (int64_t lane = 1; lane < LANES; lane++)
            square[0] = join(function, square[0], square[lane]);
        vf_store_part(results + first, square[0], block.slabs - first);
    }
}

/* A few rows at a time, so that memory is read along them whatever their distance. */
SIMD_INLINE void fold_columns(enum fold_function function, float *results, const float *xs,
                              struct fold_block block)
{
    const int64_t band = 2 * (int64_t)CHAINS;

    for (int64_t row = 0; row == 0 || row < block.rows; row += band, xs += band * block.row_stride) {
        for (int64_t at = 0; at < block.columns; at += LANES) {
            int64_t lanes = block.columns - at;
            vf result =
                lanes >= LANES && row + band <= block.rows
                    ? fold_vectors(function, xs + at, band, block.row_stride, LANES)
                    : fold_vectors(function, xs + at, MIN(block.rows - row, band), block.row_stride, lanes);

            vf_store_part(results + at,
                          row ? join(function, vf_load_part(results + at, lanes), result) : result, lanes);
        }
    }
}

#define FOLD(name, function)                                                          \
    static void name(void *results, const void *from, const struct fold_block *block) \
    {                                                                                 \
        if (block->row_stride == 1)                                                   \
            fold_runs(function, results, from, *block);                               \
        for (int64_t slab = 0; block->row_stride != 1 && slab < block->slabs; slab++) \
            fold_columns(function, (float *)results + slab * block->columns,          \
                         (const float *)from + slab * block->slab_stride, *block);    \
    }

FOLD(sum, FOLD_SUM)
FOLD(sum_of_magnitudes, FOLD_SUM_OF_MAGNITUDES)
FOLD(sum_of_squares, FOLD_SUM_OF_SQUARES)
FOLD(product, FOLD_PRODUCT)
FOLD(highest, FOLD_MAX)
FOLD(lowest, FOLD_MIN)

/* ---- LogSumExp takes the largest element out of the exponentials, unless that is infinite. ---- */

SIMD_INLINE vf finite_or_zero(vf x)
{
    return vf_select(vf_abs(x) < INFINITY, x, (vf){ 0 });
}

static float log_sum_exp_of_run(const float *xs, int64_t count, float largest)
{
    vf shift = finite_or_zero(vf_splat(largest));
    vf sums = { 0 };

    for (int64_t at = 0; at < count; at += LANES)
        sums += vf_select(vi_first(MIN(count - at, LANES)), vf_exp(vf_load_part(xs + at, count - at) - shift),
                          (vf){ 0 });
    return logf(vf_sum(sums)) + shift[0];
}

static void log_sum_exp_of_columns(float *largest, const float *xs, struct fold_block block)
{
    for (int64_t at = 0; at < block.columns; at += LANES) {
        vf shift = finite_or_zero(vf_load_part(largest + at, block.columns - at));
        vf sums = { 0 };

        for (int64_t row = 0; row < block.rows; row++)
            sums += vf_exp(vf_load_part(xs + row * block.row_stride + at, block.columns - at) - shift);
        vf_store_part(largest + at, vf_log(sums) + shift, block.columns - at);
    }
}

static void log_sum_exp(void *results, const void *from, const struct fold_block *block)
{
    highest(results, from, block);
    for (int64_t slab = 0; slab < block->slabs; slab++) {
        const float *xs = (const float *)from + slab * block->slab_stride;
        float *result = (float *)results + slab * block->columns;

        if (block->row_stride == 1)
            *result = log_sum_exp_of_run(xs, block->rows, *result);
        else
            log_sum_exp_of_columns(result, xs, *block);
    }
}

/* ---- Locating. Ranks are floats, which hold any row of a tile, and the highest rank wins. ---- */

SIMD_INLINE vf rank_if_same(vf x, vf wanted, vf rank)
{
    return (vf)(((x == wanted) | (is_nan(x) & is_nan(wanted))) & (vi)rank);
}

static int64_t locate_in_run(float wanted, const float *xs, int64_t count, bool last)
{
    vf lanes = { 0 };
    vf best = { 0 };

    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = (float)lane;

    vf ranks = last ? lanes : (float)(count - 1) - lanes;
    for (int64_t at = 0; at < count; at += LANES, ranks += last ? (float)LANES : (float)-LANES) {
        vf found = rank_if_same(vf_load_part(xs + at, count - at), vf_splat(wanted), ranks);

        best = vf_max(best, count - at >= LANES ? found : (vf)(vi_first(count - at) & (vi)found));
    }
    return last ? (int64_t)vf_highest(best) : count - 1 - (int64_t)vf_highest(best);
}

static void locate_in_columns(int64_t *out_rows, const float *wanted, const float *xs,
                              struct fold_block block, bool last)
{
    for (int64_t at = 0; at < block.columns; at += LANES) {
        int64_t lanes = MIN(block.columns - at, LANES);
        vf results = vf_load_part(wanted + at, lanes);
        vf rank = vf_splat(last ? 0 : (float)(block.rows - 1));
        vf best = { 0 };

        for (int64_t row = 0; row < block.rows; row++, rank += last ? 1.0F : -1.0F)
            best = vf_max(best,
                          rank_if_same(vf_load_part(xs + row * block.row_stride + at, lanes), results, rank));

        vi rows = __builtin_convertvector(last ? best : (float)(block.rows - 1) - best, vi);
        for (int64_t lane = 0; lane < lanes; lane++)
            out_rows[at + lane] = rows[lane];
    }
}

static void locate(int64_t *out_rows, const void *results, const void *from, const struct fold_block *block,
                   bool last)
{
    for (int64_t slab = 0; slab < block->slabs; slab++) {
        const float *wanted = (const float *)results + slab * block->columns;
        const float *xs = (const float *)from + slab * block->slab_stride;

        if (block->row_stride == 1)
            out_rows[slab] = locate_in_run(*wanted, xs, block->rows, last);
        else
            locate_in_columns(out_rows + slab * block->columns, wanted, xs, *block, last);
    }
}

const struct fold_kernels SIMD_NAME(folds_f32) = {
    { sum, sum_of_magnitudes, sum_of_squares, product, highest, lowest, log_sum_exp },
    locate,
};
