#include "engine/kernels/gemm/simd_inner.h"

enum {
    MAX_ROWS = 8,
    MAX_PLAIN_ROWS = 4,
    /* The rounding error of a sum grows with its length, so K is summed in slices. */
    SLICE_DEPTH = 192,
    STEP_FLOATS = 3 * INNER_COLUMNS,
    STEP_BYTES = STEP_FLOATS * 4,
    LINE_BYTES = 64,
};

/* The rows of one kind. */
struct row_list {
    int64_t count;
    const struct inner_row *inputs[INNER_MAX_ROWS];
    float *sums[INNER_MAX_ROWS];
};

/* A part of K, for all rows. */
struct slice {
    const float *panel;
    int64_t depth;
    const struct row_list *rows;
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

SIMD_INLINE void add_plain(struct tile *tile, int row, int64_t at, const vf *weights)
{
    vf input = vf_pin(vf_splat(tile->inputs[row][at]));

    UNROLLED
    for (int vector = 0; vector < INNER_VECTORS; vector++)
        tile->sums[row][vector] += input * weights[vector];
}

SIMD_INLINE void add_depth(struct tile *tile, int rows, int64_t at, const float *weights)
{
    const vf loaded[] = { vf_pin(vf_load(weights)), vf_pin(vf_load(weights + LANES)) };

    UNROLLED
    for (int row = 0; row < rows; row++)
        add_plain(tile, row, at, loaded);
}

/* From the end of a vector, the next step is in the next group. */
SIMD_INLINE int64_t next_step(int64_t at)
{
    return at + 1 + 2 * (((at & (LANES - 1)) + 1) & LANES);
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
    const float *weights = slice->panel + INNER_HEAD_FLOATS + slice->first * INNER_COLUMNS;
    const int64_t ahead_step = slice->ahead_step;
    const char *ahead = slice->ahead;
    int64_t at = slice->first;

    while (at < slice->grouped_end) {
        tile_step(tile, rows, at, weights);
        fetch_ahead(ahead, ahead_step);
        ahead += ahead_step;
        weights += STEP_FLOATS;
        at = next_step(at);
    }
    for (; at < slice->end; at++, weights += INNER_COLUMNS)
        add_depth(tile, rows, at, weights);
    slice->ahead = ahead;
}

SIMD_INLINE void tile_store(struct tile *tile, int rows, const struct slice *slice, int64_t first,
                            bool is_paired)
{
    const struct row_list *list = slice->rows;

    if (slice->first > 0) {
        UNROLLED
        for (int row = 0; row < rows; row++) {
            tile->sums[row][0] += vf_load(list->sums[first + row]);
            tile->sums[row][1] += vf_load(list->sums[first + row] + LANES);
        }
    }
    if (slice->end == slice->depth) {
        UNROLLED
        for (int row = 0; row < rows; row++) {
            const struct inner_row *input = list->inputs[first + row];

            UNROLLED
            for (int64_t vector = 0; vector < INNER_VECTORS; vector++) {
                const float *scales = slice->panel + vector * LANES;

                if (is_paired)
                    tile->sums[row][vector] -= vf_load(scales + INNER_COLUMNS) + input->pairs;
                tile->sums[row][vector] *= vf_load(scales) * input->scale;
            }
        }
    }
    UNROLLED
    for (int row = 0; row < rows; row++) {
        float *to = list->sums[first + row];

        vf_store(to, tile->sums[row][0]);
        vf_store(to + LANES, tile->sums[row][1]);
    }
}

SIMD_INLINE void tile_clear(struct tile *tile, int rows, const struct slice *slice, int64_t first)
{
    UNROLLED
    for (int row = 0; row < rows; row++) {
        tile->sums[row][0] = tile->sums[row][1] = (vf){ 0 };
        tile->inputs[row] = slice->rows->inputs[first + row]->values;
    }
}

SIMD_INLINE void multiply_tiles(int rows, struct slice *slice, int64_t first, int64_t end)
{
    for (; first < end; first += rows) {
        struct tile tile;

        tile_clear(&tile, rows, slice, first);
        tile_multiply(&tile, rows, slice);
        tile_store(&tile, rows, slice, first, true);
    }
}

/* Each of a step's three depths has sums of its own, so that a lone row need not wait for them. */
SIMD_INLINE void multiply_plain_tile(int rows, struct slice *slice, int64_t first)
{
    const float *weights = slice->panel + INNER_HEAD_FLOATS + slice->first * INNER_COLUMNS;
    const struct slice local = *slice;
    const char *ahead = local.ahead;
    int64_t at = local.first;
    struct tile parts[3];

    UNROLLED
    for (int part = 0; part < 3; part++)
        tile_clear(&parts[part], rows, &local, first);
    do {
        UNROLLED
        for (int64_t part = 0; part < 3; part++, weights += INNER_COLUMNS)
            add_depth(&parts[part], rows, at + part * LANES, weights);
        fetch_ahead(ahead, local.ahead_step);
        ahead += local.ahead_step;
        at = next_step(at);
    } while (at < local.grouped_end);
    slice->ahead = ahead;
    UNROLLED
    for (int row = 0; row < rows; row++) {
        parts[0].sums[row][0] += parts[1].sums[row][0] + parts[2].sums[row][0];
        parts[0].sums[row][1] += parts[1].sums[row][1] + parts[2].sums[row][1];
    }
    for (; at < local.end; at++, weights += INNER_COLUMNS)
        add_depth(&parts[0], rows, at, weights);
    tile_store(&parts[0], rows, slice, first, false);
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

/* The rows are dealt evenly into tiles, since a short tile waits for its own sums. */
static void multiply_paired(struct slice *slice, const struct row_list *rows)
{
    if (rows->count == 0)
        return;

    const int64_t tiles = divide_up(rows->count, MAX_ROWS);
    const int64_t height = rows->count / tiles;
    const int64_t in_taller = (rows->count - height * tiles) * (height + 1);

    slice->rows = rows;
    if (in_taller > 0)
        kernels[height + 1](slice, 0, in_taller);
    kernels[height](slice, in_taller, rows->count);
}

static void multiply_plain(struct slice *slice, const struct row_list *rows)
{
    int64_t first = 0;

    slice->rows = rows;
    for (; rows->count - first >= MAX_PLAIN_ROWS; first += MAX_PLAIN_ROWS)
        multiply_plain_tile(MAX_PLAIN_ROWS, slice, first);
    for (; rows->count - first >= 2; first += 2)
        multiply_plain_tile(2, slice, first);
    if (first < rows->count)
        multiply_plain_tile(1, slice, first);
}

/* With the weights as they were given, so that it overflows and underflows where a plain product does. */
static void multiply_unscaled(const struct inner_weights *weights, const float *panel, const float *values,
                              float *to)
{
    const float *row = panel + INNER_HEAD_FLOATS;

    memset(to, 0, INNER_COLUMNS * sizeof *to);
    for (int64_t first = 0; first < weights->depth; first += SLICE_DEPTH) {
        vf sums[INNER_VECTORS] = { 0 };

        for (int64_t index = first; index < MIN(first + SLICE_DEPTH, weights->depth);
             index++, row += INNER_COLUMNS) {
            int64_t channel = inner_depth_at(index, weights->depth);

            UNROLLED
            for (int64_t at = 0; at < INNER_COLUMNS; at += LANES)
                sums[at / LANES] +=
                    values[channel] * (vf_load(row + at) * vf_load(panel + at) * weights->data[channel]);
        }
        for (int64_t at = 0; at < INNER_COLUMNS; at += LANES)
            vf_store(to + at, vf_load(to + at) + sums[at / LANES]);
    }
}

SIMD_INLINE void list_row(struct row_list *rows, const struct inner_row *input, float *sums)
{
    rows->inputs[rows->count] = input;
    rows->sums[rows->count++] = sums;
}

void SIMD_NAME(inner_multiply)(const struct inner_product *product)
{
    const int64_t depth = product->weights->depth;
    const int64_t grouped = inner_grouped_depth(depth);
    const float *panel = product->weights->data + inner_panel_offset(depth, product->first_column);
    struct row_list paired;
    struct row_list plain;

    paired.count = plain.count = 0;
    for (int64_t row = 0; row < product->row_count; row++) {
        const struct inner_row *input =
            (const void *)((const char *)product->rows + row * product->row_stride_bytes);
        float *sums = product->sums + row * product->sums_stride;

        if (input->kind == INNER_ROW_PAIRED)
            list_row(&paired, input, sums);
        else if (input->kind == INNER_ROW_PLAIN)
            list_row(&plain, input, sums);
        else
            multiply_unscaled(product->weights, panel, input->values, sums);
    }

    /* The commoner kind fetches the next slice, since a short tile has no time to. */
    const bool mostly_paired = paired.count >= plain.count;
    const int64_t tiles =
        mostly_paired ? divide_up(paired.count, MAX_ROWS) : divide_up(plain.count, MAX_PLAIN_ROWS);
    const int64_t ahead_step = divide_up(STEP_BYTES, MAX(tiles, 1));
    struct slice slice = { panel, depth };
    for (; slice.end < depth; slice.first = slice.end) {
        slice.grouped_end = MIN(slice.first + SLICE_DEPTH, grouped);
        slice.end = slice.grouped_end == grouped ? depth : slice.grouped_end;
        slice.ahead = (const char *)(panel + INNER_HEAD_FLOATS +
                                     (slice.first + MIN(SLICE_DEPTH, grouped)) * INNER_COLUMNS);
        slice.ahead_step = mostly_paired ? ahead_step : 0;
        multiply_paired(&slice, &paired);
        slice.ahead_step = ahead_step - slice.ahead_step;
        multiply_plain(&slice, &plain);
    }
}
