/* Products with weights of a few bits, which stay packed: weight = (code - zero point) * scale, with a scale
 * and a zero point for each block of K in each column.
 *
 * A panel is two vectors of columns wide. For each block it has a row of scales, and then the codes, a row
 * of 32-bit words at a time, with a word for each column. Its zero points, if it has any, come last. Codes
 * of two bits are stored in four. */
#pragma once

#include "base/arithmetic.h"
#include "engine/core/cpu.h"

#include <stddef.h>

enum block_zeros {
    BLOCK_ZEROS_NONE,     /* All are in the middle of the codes' range. */
    BLOCK_ZEROS_INTEGERS, /* They come packed like codes, and are stored as bf16, which holds them exactly. */
    BLOCK_ZEROS_FLOATS,
};

struct block_format {
    int32_t bits;       /* 2, 4 or 8; 0 for weights that are not in blocks. */
    int32_t block_size; /* A power of two, and at least 8. */
    enum block_zeros zeros;
};

/* As MatMulNBits has them: by column, then by block, with the first code in the low bits. */
struct block_source {
    const uint8_t *codes;
    const float *scales;
    const void *zeros;
};

struct block_panels {
    const char *data;
    struct block_format format;
    int64_t depth;
    int64_t width; /* block_panel_columns(), when they were packed. */
};

enum {
    BLOCK_GROUP = 32,      /* The most activations that share a scale. */
    BLOCK_FLOAT_RUN = 128, /* Of K: so much of a panel is widened at a time, into L1. */
    BLOCK_MAX_COLUMNS = 32,
};

/* Activations as bytes. Beside codes of four bits, each eight are ordered as a word's halves of bytes are:
 * the even ones, then the odd ones. */
struct block_group {
    int8_t values[BLOCK_GROUP];
    float scale;
    float sum; /* Of the values. */
};

static inline int64_t block_panel_columns(void)
{
    return isa_in_use == ISA_AVX512 ? BLOCK_MAX_COLUMNS : isa_in_use == ISA_AVX2 ? 16 : 8;
}

static inline int64_t block_group_size(struct block_format format)
{
    return MIN(format.block_size, BLOCK_GROUP);
}

static inline int64_t block_words(struct block_format format)
{
    return format.block_size / (format.bits == 8 ? 4 : 8);
}

static inline int64_t block_count(const struct block_panels *panels)
{
    return divide_up(panels->depth, panels->format.block_size);
}

/* Of one block of one panel, without its zero points. */
static inline int64_t block_bytes(const struct block_panels *panels)
{
    return (1 + block_words(panels->format)) * panels->width * 4;
}

static inline int64_t block_panel_bytes(const struct block_panels *panels)
{
    enum block_zeros zeros = panels->format.zeros;
    int64_t zero_bytes = zeros == BLOCK_ZEROS_FLOATS ? 4 : zeros == BLOCK_ZEROS_INTEGERS ? 2 : 0;

    return round_up(block_count(panels) * (block_bytes(panels) + zero_bytes * panels->width), 64);
}

static inline int block_code(const uint8_t *bytes, int64_t index, int64_t bits)
{
    return bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
}

/* The zero point of one block of a source whose columns have `blocks` each. */
float block_source_zero(const struct block_source *source, struct block_format format, int64_t blocks,
                        int64_t column, int64_t block);

/* Writes every byte of the panels that `columns` fill. `layout->data` is not used. */
void blocks_pack(const struct block_panels *layout, const struct block_source *source, int64_t columns,
                 void *out_panels);

/* The `depth` weights of one column. */
void blocks_widen_column(const struct block_panels *panels, int64_t column, float *out_weights);

/* Fills a group for every block_group_size() values. A group that holds a NaN or an infinity gives NaN. */
SIMD_DECLARE(void, blocks_quantize_row,
             (struct block_group * groups, const float *row, int64_t depth, struct block_format format));

/* Rows times one panel. No row's sums depend on the other rows or on their count. */
struct block_product {
    struct block_panels panel;
    const void *rows;
    int64_t row_count;
    int64_t row_stride_bytes;
    float *sums; /* The panel's whole width is stored. */
    int64_t sums_stride;
};

/* The rows are groups. */
SIMD_DECLARE(void, blocks_multiply_bytes, (const struct block_product *product));

/* The rows are f32. `scratch` holds BLOCK_FLOAT_RUN rows of the panel. */
SIMD_DECLARE(void, blocks_multiply_floats, (const struct block_product *product, float *scratch));
