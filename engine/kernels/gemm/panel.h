/* Convolution as products of pixels with panels of weights.
 *
 * A panel holds panel_columns() output channels, as [depth][column] words of four bytes. A word is one f32,
 * two bf16, two i16 or four i8 of consecutive depths. The depth is a series of segments, each of which
 * multiplies input elements that lie side by side and is padded with zeroes to whole words. */
#pragma once

#include "engine/kernels/gemm/pixels.h"

enum {
    PANEL_MIN_COLUMNS = 16, /* A product may start at any multiple of this within a panel. */
    PANEL_MAX_COLUMNS = 64,
    PANEL_WORD_BYTES = 4,
};

/* A weight that only fills a place, as between merged groups. In weights that have any, all true zeroes are
 * positive. */
#define PANEL_FILLER (-0.0F)

static inline float panel_true_weight(float weight)
{
    return weight == 0 ? 0 : weight;
}

static inline int64_t panel_columns(void)
{
    return isa_in_use == ISA_AVX512 ? PANEL_MAX_COLUMNS : PANEL_MIN_COLUMNS;
}

/* The type in which this CPU multiplies weights of f32, bf16 or i8. Without VNNI a pair of byte products can
 * saturate, so bytes are widened. */
static inline enum element panel_element_for(enum element element)
{
    return element == ELEMENT_I8 && !isa_has_vnni() ? ELEMENT_I16 : element;
}

/* Weights as ONNX has them, [column][channel][tap], for one panel. */
struct panel_source {
    const void *data;
    enum element element; /* f32, i8, or u8, from which 128 is taken. */
    int64_t columns;
    int64_t channels;
    int64_t taps;
    int64_t segment_taps;
    int64_t segment_words;
};

/* Fills a zeroed panel. For integers, `out_sums` gets the sum of each of panel_columns() columns. */
SIMD_DECLARE(void, panel_pack,
             (const struct panel_source *source, enum element element, void *panel, int32_t *out_sums));

/* The input of a product: f32 or bf16 like the weights, i16 for i16 and u8 for i8. The padding of a segment
 * is read too, and must be finite. */
struct panel_rows {
    const void *data;
    int64_t count;
    int64_t stride_bytes;
    const int64_t *offsets_bytes;  /* Optional; takes the place of the stride. */
    const int64_t *segments_bytes; /* Where each segment starts in a row. */
    int64_t segment_count;
    int64_t segment_words;
};

struct panel_product {
    struct panel_rows rows;
    enum element element; /* Of the weights. bf16 and i8 need the CPU's dot products, on AVX-512. */
    const void *panel;
    int64_t columns;
    bool prefetch; /* Fetches ahead, also past the panel's end, for weights that are in no near cache. */
    bool bare;     /* Stores f32 or i32 sums as they are, in whole vectors. Integers always are. */
    struct finish finish;
    void *partial_sums; /* Room for rows.count * panel_columns() words, which may be finish.out. */
};

SIMD_DECLARE(void, panel_multiply, (const struct panel_product *product));

/* Zero times a NaN or an infinity is NaN. This slower product of floats reads only the first
 * `segment_elements` of each segment, and can leave out the fillers. It does not take `bare`. */
SIMD_DECLARE(void, panel_multiply_strictly,
             (const struct panel_product *product, int64_t segment_elements, bool has_fillers));

/* The sum of the first `segment_elements` of each segment of each u8 or i16 row. */
SIMD_DECLARE(void, panel_sum_rows,
             (const struct panel_rows *rows, enum element element, int64_t segment_elements,
              int32_t *out_sums));

static inline const char *panel_row(const struct panel_rows *rows, int64_t row)
{
    return (const char *)rows->data +
           (rows->offsets_bytes ? rows->offsets_bytes[row] : row * rows->stride_bytes);
}

static inline struct panel_rows panel_rows_part(const struct panel_rows *rows, int64_t first, int64_t count)
{
    struct panel_rows part = *rows;

    part.count = count;
    if (part.offsets_bytes)
        part.offsets_bytes += first;
    else
        part.data = panel_row(rows, first);
    return part;
}
