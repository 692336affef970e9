/* Unlike a library's product, this one reads its rows where they lie, in segments, takes every size as an
 * argument, and fetches the next weights from memory while it multiplies the present ones. */
#include "engine/kernels/conv/simd_panel.h"

enum {
    MAX_ROWS = 8,
    /* So many words of a panel stay in L2 beside the rows, and the next ones, while all rows pass. */
    SLICE_WORDS = 32768 / PANEL_COLUMNS,
};

/* As many rows as leave a register for each vector of weights, and two more. */
#define TILE_ROWS(vectors) MIN(MAX_ROWS, (VECTOR_REGISTERS - 2 - (vectors)) / (vectors))

/* A part of the product's depth, for all rows. */
struct slice {
    struct panel_rows rows;
    const float *weights;
    int64_t last_lanes; /* The columns in the last vector. */
    const float *start; /* What the sums start from. */
    int64_t start_stride;
    bool bare; /* The sums go to finish.out as they are, in whole vectors. */
    struct finish finish;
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
        return (vf)_mm512_add_epi32((__m512i)sum, _mm512_madd_epi16((__m512i)input, (__m512i)weights));
    if (element == ELEMENT_BF16)
        return vf_dot_bf16(sum, input, weights);
    return (vf)vi_dot_bytes((vi)sum, (vi)input, (vi)weights);
#elif defined(SIMD_AVX2)
    return (vf)_mm256_add_epi32((__m256i)sum, _mm256_madd_epi16((__m256i)input, (__m256i)weights));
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

SIMD_INLINE void tile_start(struct tile *tile, int rows, int vectors, const struct slice *slice,
                            int64_t first, int64_t count)
{
    UNROLLED
    for (int row = 0; row < rows; row++) {
        const float *start = slice->start + (first + MIN(row, count - 1)) * slice->start_stride;

        UNROLLED
        for (int vector = 0; vector < vectors; vector++)
            tile->sums[row][vector] = vf_load(start + vector * LANES);
    }
}

SIMD_INLINE void tile_multiply(struct tile *tile, enum element element, int rows, int vectors,
                               struct slice *slice, int64_t first, int64_t count)
{
    const float *weights = slice->weights;
    const char *ahead = slice->ahead;
    const char *inputs[MAX_ROWS];

    /* Rows that do not exist repeat the last, and are not stored. */
    UNROLLED
    for (int row = 0; row < rows; row++)
        inputs[row] = panel_row(&slice->rows, first + MIN(row, count - 1));

    for (int64_t segment = 0; segment < slice->rows.segment_count; segment++) {
        int64_t offset = slice->rows.segments_bytes[segment];
        int64_t end = offset + slice->rows.segment_words * PANEL_WORD_BYTES;

        do {
            vf column[PANEL_VECTORS];

            UNROLLED
            for (int vector = 0; vector < vectors; vector++)
                column[vector] = vf_load(weights + vector * LANES);
            if (vectors * LANES > PANEL_COLUMNS / 2) {
                __builtin_prefetch(ahead, 0, 2);
                if (vectors * LANES > 48)
                    __builtin_prefetch(ahead + 64, 0, 2);
                ahead += slice->ahead_step;
            }
            UNROLLED
            for (int row = 0; row < rows; row++) {
                vf input = splat_word(inputs[row] + offset);

                UNROLLED
                for (int vector = 0; vector < vectors; vector++)
                    tile->sums[row][vector] =
                        multiply_add(element, tile->sums[row][vector], input, column[vector]);
            }
            weights += PANEL_COLUMNS;
            offset += PANEL_WORD_BYTES;
        } while (offset != end);
    }
    slice->ahead = ahead;
}

SIMD_INLINE void tile_store_bare(const struct tile *tile, int rows, int vectors, struct pixels out,
                                 int64_t first, int64_t count)
{
    UNROLLED
    for (int row = 0; row < rows; row++) {
        if (row >= count)
            break;
        UNROLLED
        for (int vector = 0; vector < vectors; vector++)
            vf_store((float *)out.data + (first + row) * out.stride + vector * LANES,
                     tile->sums[row][vector]);
    }
}

/* For a whole tile whose residual, if any, is of the output's type. */
SIMD_INLINE void tile_finish(struct tile *tile, enum element out, int rows, int vectors,
                             const struct finish *finish, int64_t first)
{
    const struct finish local = *finish;

    if (local.residual.data) {
        UNROLLED
        for (int row = 0; row < rows; row++) {
            UNROLLED
            for (int vector = 0; vector < vectors; vector++)
                tile->sums[row][vector] += vf_load_element(
                    local.residual.data, out, (first + row) * local.residual.stride + vector * LANES, LANES);
        }
    }
    UNROLLED
    for (int row = 0; row < rows; row++) {
        UNROLLED
        for (int vector = 0; vector < vectors; vector++)
            vf_store_element(local.out.data, out, (first + row) * local.out.stride + vector * LANES,
                             vf_clamp(tile->sums[row][vector], local.low, local.high), LANES);
    }
}

/* Edges and mixed types finish from memory, which keeps the unrolled code small. */
SIMD_INLINE void tile_store(struct tile *tile, enum element element, int rows, int vectors,
                            const struct slice *slice, int64_t first, int64_t count)
{
    const struct finish *finish = &slice->finish;
    bool whole = count == rows && slice->last_lanes == LANES && finish->out.element == element &&
                 (!finish->residual.data || finish->residual.element == element);

    if (element_is_integer(element) || slice->bare) {
        tile_store_bare(tile, rows, vectors, finish->out, first, count);
    } else if (whole) {
        tile_finish(tile, element, rows, vectors, finish, first);
    } else {
        vf spilled[MAX_ROWS * PANEL_VECTORS];
        struct pixels sums = { spilled, ELEMENT_F32, PANEL_COLUMNS };

        tile_store_bare(tile, rows, vectors, sums, 0, rows);
        struct finish rest = finish_at(finish, first, 0);
        SIMD_NAME(pixels_finish)(&rest, sums, count, (vectors - 1) * LANES + slice->last_lanes);
    }
}

SIMD_INLINE void multiply_tiles(enum element element, int rows, int vectors, struct slice *slice,
                                int64_t first, int64_t end)
{
    for (; first < end; first += rows) {
        int64_t count = MIN(rows, end - first);
        struct tile tile;

        tile_start(&tile, rows, vectors, slice, first, count);
        tile_multiply(&tile, element, rows, vectors, slice, first, count);
        tile_store(&tile, element, rows, vectors, slice, first, count);
    }
}

typedef void tiles_kernel(struct slice *slice, int64_t first, int64_t end);

/* Rows are dealt evenly into tiles, so only the three largest heights are worth a kernel. */
enum {
    HEIGHTS = 3
};

#define DEFINE_KERNEL(type, vectors, fewer)                                                               \
    static void tiles_##type##_##vectors##_##fewer(struct slice *slice, int64_t first, int64_t end)       \
    {                                                                                                     \
        multiply_tiles(ELEMENT_##type, MAX(1, TILE_ROWS(vectors) - (fewer)), vectors, slice, first, end); \
    }
#define NAME_KERNEL(type, vectors, fewer) \
    [ELEMENT_##type][(vectors)-1][fewer] = tiles_##type##_##vectors##_##fewer,

#define EACH_HEIGHT(each, type, vectors) each(type, vectors, 0) each(type, vectors, 1) each(type, vectors, 2)
#if PANEL_VECTORS == 2
#define EACH_WIDTH(each, type) EACH_HEIGHT(each, type, 1) EACH_HEIGHT(each, type, 2)
#else
#define EACH_WIDTH(each, type) \
    EACH_HEIGHT(each, type, 1) \
    EACH_HEIGHT(each, type, 2) EACH_HEIGHT(each, type, 3) EACH_HEIGHT(each, type, 4)
#endif
#if defined(SIMD_AVX512)
#define EACH_KERNEL(each) \
    EACH_WIDTH(each, F32) EACH_WIDTH(each, I16) EACH_WIDTH(each, BF16) EACH_WIDTH(each, I8)
#else
#define EACH_KERNEL(each) EACH_WIDTH(each, F32) EACH_WIDTH(each, I16)
#endif

EACH_KERNEL(DEFINE_KERNEL)

static tiles_kernel *const kernels[ELEMENT_I32][PANEL_VECTORS][HEIGHTS] = { EACH_KERNEL(NAME_KERNEL) };

static void multiply_slice(const struct panel_product *product, struct slice *slice)
{
    int64_t vectors = divide_up(product->columns, LANES);
    int64_t most = TILE_ROWS(vectors);
    int64_t count = slice->rows.count;
    int64_t tiles = divide_up(count, most);
    int64_t height = count / tiles;
    int64_t in_taller = (count - height * tiles) * (height + 1);
    tiles_kernel *const *by_height = kernels[product->element][vectors - 1];

    slice->last_lanes = product->columns - (vectors - 1) * LANES;
    slice->ahead = (const char *)slice->weights;
    slice->ahead_step = 0;
    if (product->prefetch) {
        slice->ahead +=
            slice->rows.segment_count * slice->rows.segment_words * PANEL_COLUMNS * PANEL_WORD_BYTES;
        slice->ahead_step = divide_up(PANEL_COLUMNS * PANEL_WORD_BYTES, tiles);
    }
    if (in_taller > 0)
        by_height[MIN(most - height - 1, HEIGHTS - 1)](slice, 0, in_taller);
    by_height[MIN(most - height, HEIGHTS - 1)](slice, in_taller, count);
}

/* Cuts the next slice, which is whole segments or a part of one, and moves on. */
static void cut_slice(const struct panel_rows *rows, int64_t *segment, int64_t *word,
                      struct panel_rows *out_rows)
{
    *out_rows = *rows;
    out_rows->segments_bytes += *segment;
    if (rows->segment_words <= SLICE_WORDS) {
        out_rows->segment_count = MIN(rows->segment_count - *segment, SLICE_WORDS / rows->segment_words);
        *segment += out_rows->segment_count;
        return;
    }
    int64_t left = rows->segment_words - *word;
    out_rows->data = (const char *)rows->data + *word * PANEL_WORD_BYTES;
    out_rows->segment_count = 1;
    out_rows->segment_words = divide_up(left, divide_up(left, SLICE_WORDS));
    *word += out_rows->segment_words;
    if (*word == rows->segment_words) {
        *word = 0;
        ++*segment;
    }
}

void SIMD_NAME(panel_multiply)(const struct panel_product *product)
{
    const struct finish *finish = &product->finish;
    vf bias[PANEL_VECTORS];
    struct slice slice;
    int64_t segment = 0;
    int64_t word = 0;

    for (int64_t column = 0; column < product->columns; column += LANES)
        bias[column / LANES] = vf_load_bias(finish, column, product->columns - column);
    slice.weights = product->panel;
    slice.start = (const float *)bias;
    slice.start_stride = 0;
    for (;;) {
        cut_slice(&product->rows, &segment, &word, &slice.rows);
        if (segment == product->rows.segment_count)
            break;
        slice.bare = true;
        slice.finish.out = (struct pixels){ product->partial_sums, ELEMENT_F32, PANEL_COLUMNS };
        slice.finish.residual.data = NULL;
        multiply_slice(product, &slice);
        slice.weights += slice.rows.segment_count * slice.rows.segment_words * PANEL_COLUMNS;
        slice.start = product->partial_sums;
        slice.start_stride = PANEL_COLUMNS;
    }
    slice.bare = product->bare;
    slice.finish = *finish;
    slice.finish.bias = NULL;
    multiply_slice(product, &slice);
}
