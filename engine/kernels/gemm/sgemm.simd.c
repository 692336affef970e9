#include "engine/kernels/gemm/simd_tile.h"

enum {
    DEPTH_BLOCK = 256,
    ROW_BLOCK = 96,
    /* Up to so many rows or columns, packing the other operand would cost more than the product. */
    THIN = 3,
    /* A thin product is bound by memory, as when a decoder's token meets the keys of a long input. */
    AHEAD_FLOATS = 1024,
    LINE_FLOATS = 16,
};

_Static_assert((DEPTH_BLOCK + ROW_BLOCK) * sizeof(float) * TILE_COLUMNS <= GEMM_SCRATCH_BYTES, "scratch");

/* Where the lines of a matrix are short, those that come AHEAD_FLOATS later. */
SIMD_INLINE void fetch_later_line(const float *line, int64_t length, int64_t distance)
{
    for (int64_t at = 0; distance != 0 && at < length; at += LINE_FLOATS)
        __builtin_prefetch(line + distance + at);
}

static int64_t fetch_distance(int64_t length, int64_t stride)
{
    return AHEAD_FLOATS / MAX(length, 1) * stride;
}

static float dot(const float *a, const float *b, int64_t count)
{
    vf sums[4] = { 0 };
    int64_t index = 0;

    for (; index + 4 * (int64_t)LANES <= count; index += 4 * (int64_t)LANES) {
        for (int64_t part = 0; part < 4; part++)
            sums[part] += vf_load(a + index + part * LANES) * vf_load(b + index + part * LANES);
    }
    for (; index < count; index += LANES)
        sums[0] += vf_load_part(a + index, count - index) * vf_load_part(b + index, count - index);
    return vf_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static void multiply_by_dots(const struct gemm *gemm)
{
    const int64_t distance = fetch_distance(gemm->k, gemm->b.column_stride);

    for (int64_t row = 0; row < gemm->m; row++) {
        float *c = gemm->c + row * gemm->c_row_stride;

        for (int64_t column = 0; column < gemm->n; column++) {
            const float *b = matrix_at(gemm->b, 0, column).data;
            float sum = dot(matrix_at(gemm->a, row, 0).data, b, gemm->k);

            fetch_later_line(b, gemm->k, distance);
            c[column] = gemm->alpha * sum + (gemm->accumulate ? c[column] : 0);
        }
    }
}

/* Walks `b` in the order of its memory, four rows at a time. */
static void multiply_by_row_sums(const struct gemm *gemm)
{
    const int64_t n = gemm->n;
    const int64_t distance = fetch_distance(n, gemm->b.row_stride);

    for (int64_t row = 0; row < gemm->m; row++) {
        float *c = gemm->c + row * gemm->c_row_stride;

        if (!gemm->accumulate)
            memset(c, 0, (size_t)n * sizeof *c);
        for (int64_t step = 0; step < gemm->k;) {
            int64_t count = gemm->k - step >= 4 ? 4 : 1;
            const struct matrix b = matrix_at(gemm->b, step, 0);
            float factors[4] = { 0 };

            for (int64_t part = 0; part < count; part++) {
                factors[part] = gemm->alpha * *matrix_at(gemm->a, row, step + part).data;
                fetch_later_line(b.data + part * b.row_stride, n, distance);
            }
            for (int64_t column = 0; column < n; column += LANES) {
                vf sum = factors[0] * vf_load_part(b.data + column, n - column);

                for (int64_t part = 1; count == 4 && part < 4; part++)
                    sum += factors[part] * vf_load_part(b.data + part * b.row_stride + column, n - column);
                vf_store_part(c + column, sum + vf_load_part(c + column, n - column), n - column);
            }
            step += count;
        }
    }
}

static void deliver(const struct gemm *gemm, float *c, const float *sums, int64_t rows, int64_t columns,
                    bool adds)
{
    const float alpha = gemm->alpha;

    for (int64_t row = 0; row < rows; row++, c += gemm->c_row_stride, sums += TILE_COLUMNS) {
        for (int64_t column = 0; column < columns; column += LANES) {
            vf result = alpha * vf_load(sums + column);

            if (adds)
                result += vf_load_part(c + column, columns - column);
            vf_store_part(c + column, result, columns - column);
        }
    }
}

static void multiply_strip(const struct gemm *gemm, int64_t step, int64_t column, float *scratch)
{
    int64_t columns = MIN(TILE_COLUMNS, gemm->n - column);
    struct tile_operands operands = {
        .b = scratch,
        .b_row_stride = TILE_COLUMNS,
        .depth = MIN(DEPTH_BLOCK, gemm->k - step),
        .c = scratch + (int64_t)DEPTH_BLOCK * TILE_COLUMNS,
        .c_row_stride = TILE_COLUMNS,
    };

    pack_strip(scratch, matrix_at(gemm->b, step, column), operands.depth, columns);
    for (int64_t row = 0; row < gemm->m; row += ROW_BLOCK) {
        int64_t rows = MIN(ROW_BLOCK, gemm->m - row);

        operands.a = matrix_at(gemm->a, row, step);
        if (columns > LANES)
            multiply_tiles(&operands, rows, 2);
        else
            multiply_tiles(&operands, rows, 1);
        deliver(gemm, gemm->c + row * gemm->c_row_stride + column, operands.c, rows, columns,
                gemm->accumulate || step > 0);
    }
}

void SIMD_NAME(gemm_f32)(const struct gemm *gemm, void *scratch)
{
    bool along_depth = gemm->a.column_stride == 1 && gemm->b.row_stride == 1;

    if (gemm->k == 0 || (along_depth && gemm->k >= LANES && MIN(gemm->m, gemm->n) <= THIN)) {
        multiply_by_dots(gemm);
    } else if (gemm->m <= THIN && gemm->b.column_stride == 1) {
        multiply_by_row_sums(gemm);
    } else {
        for (int64_t step = 0; step < gemm->k; step += DEPTH_BLOCK) {
            for (int64_t column = 0; column < gemm->n; column += TILE_COLUMNS)
                multiply_strip(gemm, step, column, scratch);
        }
    }
}
