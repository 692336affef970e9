/* Unlike a library's product, this one reads its rows where they lie, in segments, takes every size as an
 * argument, and fetches the next weights from memory while it multiplies the present ones. */
#include "engine/kernels/gemm/simd_panel.h"

enum {
    MAX_ROWS = 6, /* With four vectors of AVX-512 or two of AVX2, their sums fill the registers. */
    /* So many words of a panel stay in L2 beside the rows, and the next ones, while all rows pass. */
    SLICE_WORDS = 32768 / PANEL_COLUMNS,
    /* The rounding error of a sum grows with its length. Piper amplifies it most, and needs this. */
    F32_SLICE_WORDS = 256,
    /* Few rows wait for memory, and do best with a slice and the next in L1. Only f32 rounds by slices. */
    FEW_ROWS = 4 * MAX_ROWS,
    FEW_ROWS_SLICE_WORDS = 6144 / PANEL_COLUMNS,
};

enum store {
    STORE_BARE,     /* To finish.out as they are, in whole vectors. */
    STORE_FINISHED, /* From the registers. */
    STORE_SPILLED,
};

/* A part of the product's depth, for all rows. */
struct slice {
    struct panel_rows rows;
    const float *weights;
    int64_t columns;
    const float *start; /* What the sums start from. */
    int64_t start_stride;
    enum store store;
    struct finish finish;
    struct pixels spill;
    const char *ahead; /* The next byte to prefetch. */
    int64_t ahead_step;
};

/* `input` is one word in every lane. */
SIMD_INLINE vf multiply_add(enum element element, vf sum, vf input, vf weights)
{
    if (element == ELEMENT_F32)
        return sum + input * weights;
#if defined(SIMD_AVX512)
    if (element == ELEMENT_I16)
        return vf_pin(
            (vf)_mm512_add_epi32((__m512i)sum, _mm512_madd_epi16((__m512i)input, (__m512i)weights)));
    if (element == ELEMENT_BF16)
        return vf_dot_bf16(sum, input, weights);
    return vf_pin((vf)vi_dot_bytes((vi)sum, (vi)input, (vi)weights));
#elif defined(SIMD_AVX2)
    return vf_pin((vf)_mm256_add_epi32((__m256i)sum, _mm256_madd_epi16((__m256i)input, (__m256i)weights)));
#else
    vi low = ((vi)((vu)input << 16) >> 16) * ((vi)((vu)weights << 16) >> 16);
    return (vf)((vu)sum + (vu)(low + ((vi)input >> 16) * ((vi)weights >> 16)));
#endif
}

SIMD_INLINE vf splat_word(const char *from)
{
    int32_t word;

    memcpy(&word, from, sizeof word);
    return (vf)((vi){ 0 } + word);
}

struct tile {
    vf sums[MAX_ROWS][PANEL_VECTORS];
};

/* f32 sums start from zero and meet the earlier slices' sums last, which rounds less. */
SIMD_INLINE void tile_add_start(struct tile *tile, int rows, int vectors, const struct slice *slice,
                                int64_t first)
{
    const float *start = slice->start + first * slice->start_stride;

    UNROLLED
    for (int row = 0; row < rows; row++, start += slice->start_stride) {
        UNROLLED
        for (int vector = 0; vector < vectors; vector++)
            tile->sums[row][vector] += vf_load(start + vector * LANES);
    }
}

SIMD_INLINE void tile_start(struct tile *tile, enum element element, int rows, int vectors,
                            const struct slice *slice, int64_t first)
{
    const float *start = slice->start + first * slice->start_stride;

    UNROLLED
    for (int row = 0; row < rows; row++, start += slice->start_stride) {
        UNROLLED
        for (int vector = 0; vector < vectors; vector++)
            tile->sums[row][vector] = element == ELEMENT_F32 ? (vf){ 0 } : vf_load(start + vector * LANES);
    }
}

struct cursor {
    const char *inputs[MAX_ROWS];
    int64_t offset; /* In each of the inputs. */
    const float *weights;
    const char *ahead;
    int64_t ahead_step;
};

/* One word of the depth. */
SIMD_INLINE void tile_step(struct tile *tile, enum element element, int rows, int vectors,
                           struct cursor *cursor)
{
    vf column[PANEL_VECTORS];

    UNROLLED
    for (int vector = 0; vector < vectors; vector++)
        column[vector] = vf_load(cursor->weights + vector * LANES);
    if (vectors * LANES > PANEL_COLUMNS / 2) {
        __builtin_prefetch(cursor->ahead);
        if (vectors * LANES > 48)
            __builtin_prefetch(cursor->ahead + 64);
        /* A single tile of rows must fetch all four lines of a row of the panel by itself. */
        if (vectors * LANES > 48 && __builtin_expect(cursor->ahead_step > 128, 0)) {
            __builtin_prefetch(cursor->ahead + 128);
            __builtin_prefetch(cursor->ahead + 192);
        }
        cursor->ahead += cursor->ahead_step;
    }
    UNROLLED
    for (int row = 0; row < rows; row++) {
        vf input = splat_word(cursor->inputs[row] + cursor->offset);

        UNROLLED
        for (int vector = 0; vector < vectors; vector++)
            tile->sums[row][vector] = multiply_add(element, tile->sums[row][vector], input, column[vector]);
    }
    cursor->weights += PANEL_COLUMNS;
    cursor->offset += PANEL_WORD_BYTES;
}

SIMD_INLINE void tile_multiply(struct tile *tile, enum element element, int rows, int vectors,
                               struct slice *slice, int64_t first)
{
    struct cursor cursor = { .weights = slice->weights,
                             .ahead = slice->ahead,
                             .ahead_step = slice->ahead_step };

    UNROLLED
    for (int row = 0; row < rows; row++)
        cursor.inputs[row] = panel_row(&slice->rows, first + row);

    /* If this loop could be skipped, GCC would keep a second copy of the sums, and spill it. */
    int64_t segment = 0;

    do {
        cursor.offset = slice->rows.segments_bytes[segment];
        int64_t end = cursor.offset + slice->rows.segment_words * PANEL_WORD_BYTES;

        /* A tile of AVX2 is small enough for the loop's own instructions to show. */
        if (element == ELEMENT_F32 && LANES == 8) {
#pragma GCC unroll 4
            do
                tile_step(tile, element, rows, vectors, &cursor);
            while (cursor.offset != end);
        } else {
            do
                tile_step(tile, element, rows, vectors, &cursor);
            while (cursor.offset != end);
        }
    } while (++segment < slice->rows.segment_count);
    slice->ahead = cursor.ahead;
}

SIMD_INLINE void tile_store_bare(const struct tile *tile, int rows, int vectors, struct pixels out,
                                 int64_t first)
{
    float *to = (float *)out.data + first * out.stride;

    UNROLLED
    for (int row = 0; row < rows; row++, to += out.stride) {
        UNROLLED
        for (int vector = 0; vector < vectors; vector++)
            vf_store(to + vector * LANES, tile->sums[row][vector]);
    }
}

/* For whole vectors, whose residual, if any, is of the output's type. */
SIMD_INLINE void tile_finish(struct tile *tile, enum element out, int rows, int vectors,
                             const struct finish *finish, int64_t first)
{
    const struct finish local = *finish;
    int64_t index = first * local.residual.stride;

    if (local.residual.data) {
        UNROLLED
        for (int row = 0; row < rows; row++, index += local.residual.stride) {
            UNROLLED
            for (int vector = 0; vector < vectors; vector++)
                tile->sums[row][vector] +=
                    vf_load_element(local.residual.data, out, index + vector * LANES, LANES);
        }
    }
    index = first * local.out.stride;
    UNROLLED
    for (int row = 0; row < rows; row++, index += local.out.stride) {
        UNROLLED
        for (int vector = 0; vector < vectors; vector++)
            vf_store_element(local.out.data, out, index + vector * LANES,
                             vf_clamp(tile->sums[row][vector], local.low, local.high), LANES);
    }
}

/* A shallow tile would wait for its residual about as long as it multiplies. */
SIMD_INLINE void tile_prefetch(struct pixels pixels, enum element element, int rows, int vectors,
                               int64_t first)
{
    const char *line = (const char *)pixels.data + first * pixels.stride * element_bytes(element);

    UNROLLED
    for (int row = 0; row < rows; row++, line += pixels.stride * element_bytes(element)) {
        UNROLLED
        for (int64_t at = 0; at < vectors * LANES * element_bytes(element); at += 64)
            __builtin_prefetch(line + at);
    }
}

/* Edges and mixed types finish from memory, which keeps the unrolled code small. */
static __attribute__((noinline)) void finish_spilled(const struct slice *slice, int64_t first, int64_t rows)
{
    struct finish rest = finish_at(&slice->finish, first, 0);

    SIMD_NAME(pixels_finish)(&rest, slice->spill, rows, slice->columns);
}

SIMD_INLINE void multiply_tiles(enum element element, int rows, int vectors, struct slice *slice,
                                int64_t first, int64_t end)
{
    for (; first < end; first += rows) {
        struct tile tile;

        if (!element_is_integer(element) && slice->store == STORE_FINISHED && slice->finish.residual.data)
            tile_prefetch(slice->finish.residual, element, rows, vectors, first);
        tile_start(&tile, element, rows, vectors, slice, first);
        tile_multiply(&tile, element, rows, vectors, slice, first);
        if (element == ELEMENT_F32)
            tile_add_start(&tile, rows, vectors, slice, first);
        if (element_is_integer(element) || slice->store == STORE_BARE) {
            tile_store_bare(&tile, rows, vectors, slice->finish.out, first);
        } else if (slice->store == STORE_FINISHED) {
            tile_finish(&tile, element, rows, vectors, &slice->finish, first);
        } else {
            tile_store_bare(&tile, rows, vectors, slice->spill, 0);
            finish_spilled(slice, first, rows);
        }
    }
}

typedef void tiles_kernel(struct slice *slice, int64_t first, int64_t end);

#define DEFINE_KERNEL(type, vectors, rows)                                                         \
    static void tiles_##type##_##vectors##_##rows(struct slice *slice, int64_t first, int64_t end) \
    {                                                                                              \
        multiply_tiles(ELEMENT_##type, rows, vectors, slice, first, end);                          \
    }
#define NAME_KERNEL(type, vectors, rows) \
    [ELEMENT_##type][(vectors)-1][(rows)-1] = tiles_##type##_##vectors##_##rows,

/* clang-format off */
#define EACH_HEIGHT(each, type, vectors) \
    each(type, vectors, 1) each(type, vectors, 2) each(type, vectors, 3) \
    each(type, vectors, 4) each(type, vectors, 5) each(type, vectors, 6)
#if PANEL_VECTORS == 2
#define EACH_WIDTH(each, type) EACH_HEIGHT(each, type, 1) EACH_HEIGHT(each, type, 2)
#else
#define EACH_WIDTH(each, type) \
    EACH_HEIGHT(each, type, 1) EACH_HEIGHT(each, type, 2) EACH_HEIGHT(each, type, 3) EACH_HEIGHT(each, type, 4)
#endif
/* clang-format on */
#if defined(SIMD_AVX512)
#define EACH_KERNEL(each) \
    EACH_WIDTH(each, F32) EACH_WIDTH(each, I16) EACH_WIDTH(each, BF16) EACH_WIDTH(each, I8)
#else
#define EACH_KERNEL(each) EACH_WIDTH(each, F32) EACH_WIDTH(each, I16)
#endif

EACH_KERNEL(DEFINE_KERNEL)

static tiles_kernel *const kernels[ELEMENT_I32][PANEL_VECTORS][MAX_ROWS] = { EACH_KERNEL(NAME_KERNEL) };

/* The rows are dealt evenly into tiles, since a short tile waits for its own sums. */
static void multiply_slice(const struct panel_product *product, struct slice *slice)
{
    /* Divisions of 32 bits are several times as fast on older CPUs. */
    uint32_t count = (uint32_t)slice->rows.count;
    uint32_t tiles = (count + MAX_ROWS - 1) / MAX_ROWS;
    uint32_t height = count / tiles;
    uint32_t in_taller = (count - height * tiles) * (height + 1);
    tiles_kernel *const *by_height = kernels[product->element][(product->columns - 1) / LANES];

    slice->ahead = (const char *)slice->weights;
    slice->ahead_step = 0;
    if (product->prefetch) {
        slice->ahead +=
            slice->rows.segment_count * slice->rows.segment_words * PANEL_COLUMNS * PANEL_WORD_BYTES;
        slice->ahead_step = (PANEL_COLUMNS * PANEL_WORD_BYTES + tiles - 1) / tiles;
    }
    if (in_taller > 0)
        by_height[height](slice, 0, in_taller);
    by_height[height - 1](slice, in_taller, count);
}

/* Cuts the next slice, which is whole segments or a part of one, and moves on. */
SIMD_INLINE void cut_slice(const struct panel_rows *rows, int64_t most, int64_t *segment, int64_t *word,
                           struct panel_rows *out_rows)
{
    *out_rows = *rows;
    out_rows->segments_bytes += *segment;
    if (*word == 0 && (rows->segment_count - *segment) * rows->segment_words <= most) {
        out_rows->segment_count -= *segment;
        *segment = rows->segment_count;
        return;
    }
    if (rows->segment_words <= most) {
        out_rows->segment_count = MIN(rows->segment_count - *segment, most / rows->segment_words);
        *segment += out_rows->segment_count;
        return;
    }
    int64_t left = rows->segment_words - *word;
    out_rows->data = (const char *)rows->data + *word * PANEL_WORD_BYTES;
    out_rows->segment_count = 1;
    out_rows->segment_words = divide_up(left, divide_up(left, most));
    *word += out_rows->segment_words;
    if (*word == rows->segment_words) {
        *word = 0;
        ++*segment;
    }
}

static enum store last_store(const struct panel_product *product)
{
    const struct finish *finish = &product->finish;
    bool alike = finish->out.element == product->element &&
                 (!finish->residual.data || finish->residual.element == product->element);

    if (product->bare)
        return STORE_BARE;
    return alike && product->columns % LANES == 0 ? STORE_FINISHED : STORE_SPILLED;
}

static int64_t most_slice_words(const struct panel_product *product)
{
    if (product->element == ELEMENT_F32)
        return F32_SLICE_WORDS;
    return product->prefetch && product->rows.count <= FEW_ROWS ? FEW_ROWS_SLICE_WORDS : SLICE_WORDS;
}

void SIMD_NAME(panel_multiply)(const struct panel_product *product)
{
    const struct finish *finish = &product->finish;
    vf bias[PANEL_VECTORS];
    vf spill[MAX_ROWS * PANEL_VECTORS];
    struct slice slice;
    int64_t most_words = most_slice_words(product);
    int64_t segment = 0;
    int64_t word = 0;

    for (int64_t column = 0; column < product->columns; column += LANES)
        bias[column / LANES] = vf_load_bias(finish, column, product->columns - column);
    slice.weights = product->panel;
    slice.columns = product->columns;
    slice.start = (const float *)bias;
    slice.start_stride = 0;
    slice.spill = (struct pixels){ spill, ELEMENT_F32, PANEL_COLUMNS };
    for (;;) {
        cut_slice(&product->rows, most_words, &segment, &word, &slice.rows);
        if (segment == product->rows.segment_count)
            break;
        slice.store = STORE_BARE;
        slice.finish.out = (struct pixels){ product->partial_sums, ELEMENT_F32, PANEL_COLUMNS };
        multiply_slice(product, &slice);
        slice.weights += slice.rows.segment_count * slice.rows.segment_words * PANEL_COLUMNS;
        slice.start = product->partial_sums;
        slice.start_stride = PANEL_COLUMNS;
    }
    slice.store = last_store(product);
    slice.finish = *finish;
    slice.finish.bias = NULL;
    multiply_slice(product, &slice);
}
