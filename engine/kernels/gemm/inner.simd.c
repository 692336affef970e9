#include "engine/kernels/gemm/simd_inner.h"

/* Outside this range, a row's sum of squares may have overflowed or lost its terms. */
#define LEAST_SQUARES 0x1p-80F
#define MOST_SQUARES 0x1p80F

enum {
    MAX_ROWS = 8,
    /* The rounding error of a sum grows with its length, so K is summed in slices. */
    SLICE_DEPTH = 192,
    STEP_FLOATS = 3 * INNER_COLUMNS,
    STEP_BYTES = STEP_FLOATS * 4,
    LINE_BYTES = 64,
};

void SIMD_NAME(inner_stage_row)(const struct inner_weights *weights, const float *from, struct inner_row *to)
{
    const int64_t depth = weights->depth;
    const int64_t grouped = inner_grouped_depth(depth);
    const float *factors = weights->data;
    float *values = to->values;
    vf squares[3] = { 0 };
    vf pairs = { 0 };
    vu bits = { 0 };

    for (int64_t first = 0; first < grouped; first += INNER_GROUP) {
        vf group[3];

        UNROLLED
        for (int64_t part = 0; part < 3; part++) {
            group[part] = vf_load(from + first + part * LANES) * vf_load(factors + first + part * LANES);
            vf_store(values + first + part * LANES, group[part]);
            squares[part] += group[part] * group[part];
            bits |= (vu)group[part];
        }
        pairs += group[0] * group[1];
    }
    for (int64_t at = grouped; at < depth; at += LANES) {
        vf value = vf_load_part(from + at, depth - at) * vf_load(factors + at);

        vf_store(values + at, value);
        squares[0] += value * value;
        bits |= (vu)value;
    }

    float total = vf_sum(squares[0] + squares[1] + squares[2]);
    if (!(total >= LEAST_SQUARES && total <= MOST_SQUARES)) {
        to->is_plain = vf_sum(vf_select(bits << 1 != 0, vf_splat(1), (vf){ 0 })) > 0;
        to->scale = to->pairs = 0;
        return;
    }
    to->is_plain = false;
    to->scale = inner_root_power(total / (float)depth);

    float factor = 1 / to->scale;
    to->pairs = vf_sum(pairs) * factor * factor;
    for (int64_t at = 0; at < depth; at += LANES)
        vf_store(values + at, vf_load(values + at) * factor);
}

/* A part of K, for all rows. */
struct slice {
    const struct inner_product *product;
    int64_t first;
    int64_t grouped_end;
    int64_t end;
    const char *ahead; /* The next byte to prefetch. */
    int64_t ahead_step;
};

struct tile {
    vf sums[MAX_ROWS][INNER_VECTORS];
    const float *inputs[MAX_ROWS];
};

SIMD_INLINE const struct inner_row *row_at(const struct inner_product *product, int64_t row)
{
    return (const struct inner_row *)((const char *)product->rows + row * product->row_stride_bytes);
}

SIMD_INLINE void add_plain(struct tile *tile, int row, int64_t at, const vf *weights)
{
    vf input = vf_pin(vf_splat(tile->inputs[row][at]));

    UNROLLED
    for (int vector = 0; vector < INNER_VECTORS; vector++)
        tile->sums[row][vector] = vf_pin(tile->sums[row][vector] + input * weights[vector]);
}

SIMD_INLINE void add_pair(struct tile *tile, int row, int64_t at, const vf *weights)
{
    vf first = vf_pin(vf_splat(tile->inputs[row][at]));
    vf second = vf_pin(vf_splat(tile->inputs[row][at + LANES]));

    UNROLLED
    for (int vector = 0; vector < INNER_VECTORS; vector++)
        tile->sums[row][vector] = vf_pin(tile->sums[row][vector] + (first + weights[INNER_VECTORS + vector]) *
                                                                       (second + weights[vector]));
}

/* Three depths. The plain products lag behind the pairs, so that they need not wait for them. */
SIMD_INLINE void tile_step(struct tile *tile, int rows, int64_t at, const float *weights)
{
    const int lag = rows > 1;
    vf loaded[3 * INNER_VECTORS];

    UNROLLED
    for (int64_t vector = 0; vector < 3 * INNER_VECTORS; vector++)
        loaded[vector] = vf_pin(vf_load(weights + vector * LANES));
    UNROLLED
    for (int row = 0; row < rows + lag; row++) {
        if (row < rows)
            add_pair(tile, row, at, loaded);
        if (row >= lag)
            add_plain(tile, row - lag, at + 2 * (int64_t)LANES, loaded + 2 * (int64_t)INNER_VECTORS);
    }
}

/* The tiles of a slice share the fetching of the next. */
SIMD_INLINE void fetch_ahead(const char *ahead, int64_t step)
{
    __builtin_prefetch(ahead);
    if (step <= LINE_BYTES)
        return;
    UNROLLED
    for (int64_t at = LINE_BYTES; at < STEP_BYTES / 2; at += LINE_BYTES)
        __builtin_prefetch(ahead + at);
    if (step <= STEP_BYTES / 2)
        return;
    UNROLLED
    for (int64_t at = STEP_BYTES / 2; at < STEP_BYTES; at += LINE_BYTES)
        __builtin_prefetch(ahead + at);
}

SIMD_INLINE void tile_multiply(struct tile *tile, int rows, struct slice *slice)
{
    const float *weights = slice->product->panel + INNER_HEAD_FLOATS + slice->first * INNER_COLUMNS;
    const int64_t ahead_step = slice->ahead_step;
    const char *ahead = slice->ahead;
    int64_t at = slice->first;

    while (at < slice->grouped_end) {
        tile_step(tile, rows, at, weights);
        fetch_ahead(ahead, ahead_step);
        ahead += ahead_step;
        weights += STEP_FLOATS;
        at += 1 + 2 * (((at & (LANES - 1)) + 1) & LANES); /* From the end of a vector to the next group. */
    }
    for (; at < slice->end; at++, weights += INNER_COLUMNS) {
        const vf loaded[] = { vf_load(weights), vf_load(weights + LANES) };

        UNROLLED
        for (int row = 0; row < rows; row++)
            add_plain(tile, row, at, loaded);
    }
    slice->ahead = ahead;
}

SIMD_INLINE void tile_store(const struct tile *tile, int rows, const struct slice *slice, int64_t first)
{
    const struct inner_product product = *slice->product;
    const bool is_first = slice->first == 0;
    const bool is_last = slice->end == product.depth;
    float *to = product.sums + first * product.sums_stride;

    UNROLLED
    for (int row = 0; row < rows; row++, to += product.sums_stride) {
        const struct inner_row *input = row_at(&product, first + row);

        UNROLLED
        for (int64_t vector = 0; vector < INNER_VECTORS; vector++) {
            const float *scales = product.panel + vector * LANES;
            vf sum = tile->sums[row][vector];

            if (!is_first)
                sum += vf_load(to + vector * LANES);
            if (is_last)
                sum = (sum - (vf_load(scales + INNER_COLUMNS) + input->pairs)) *
                      (vf_load(scales) * input->scale);
            vf_store(to + vector * LANES, sum);
        }
    }
}

SIMD_INLINE void multiply_tiles(int rows, struct slice *slice, int64_t first, int64_t end)
{
    for (; first < end; first += rows) {
        struct tile tile;

        UNROLLED
        for (int row = 0; row < rows; row++) {
            tile.sums[row][0] = tile.sums[row][1] = (vf){ 0 };
            tile.inputs[row] = row_at(slice->product, first + row)->values;
        }
        tile_multiply(&tile, rows, slice);
        tile_store(&tile, rows, slice, first);
    }
}

#define DEFINE_KERNEL(rows)                                                   \
    static void tiles_##rows(struct slice *slice, int64_t first, int64_t end) \
    {                                                                         \
        multiply_tiles(rows, slice, first, end);                              \
    }
#define NAME_KERNEL(rows) [rows] = tiles_##rows,
#define EACH_HEIGHT(each) each(1) each(2) each(3) each(4) each(5) each(6) each(7) each(8)

EACH_HEIGHT(DEFINE_KERNEL)

static void (*const kernels[])(struct slice *slice, int64_t first,
                               int64_t end) = { EACH_HEIGHT(NAME_KERNEL) };

static void multiply_plainly(const struct inner_product *product, int64_t row)
{
    const float *values = row_at(product, row)->values;

    for (int64_t at = 0; at < INNER_COLUMNS; at += LANES) {
        const float *weights = product->panel + INNER_HEAD_FLOATS + at;
        vf sum = { 0 };

        for (int64_t index = 0; index < product->depth; index++)
            sum += values[inner_depth_at(index, product->depth)] * vf_load(weights + index * INNER_COLUMNS);
        vf_store(product->sums + row * product->sums_stride + at, sum * vf_load(product->panel + at));
    }
}

/* The rows are dealt evenly into tiles, since a short tile waits for its own sums. */
void SIMD_NAME(inner_multiply)(const struct inner_product *product)
{
    const int64_t count = product->row_count;
    const int64_t tiles = divide_up(count, MAX_ROWS);
    const int64_t height = count / tiles;
    const int64_t in_taller = (count - height * tiles) * (height + 1);
    const int64_t grouped = inner_grouped_depth(product->depth);
    const float *weights = product->panel + INNER_HEAD_FLOATS;
    struct slice slice = { product, .ahead_step = divide_up(STEP_BYTES, tiles) };

    for (; slice.end < product->depth; slice.first = slice.end) {
        slice.grouped_end = MIN(slice.first + SLICE_DEPTH, grouped);
        slice.end = slice.grouped_end == grouped ? product->depth : slice.grouped_end;
        slice.ahead = (const char *)(weights + (slice.first + MIN(SLICE_DEPTH, grouped)) * INNER_COLUMNS);
        if (in_taller > 0)
            kernels[height + 1](&slice, 0, in_taller);
        kernels[height](&slice, in_taller, count);
    }
    for (int64_t row = 0; row < count; row++) {
        if (row_at(product, row)->is_plain)
            multiply_plainly(product, row);
    }
}
