#include "base/half.h"
#include "engine/kernels/gemm/blocks.h"

#include <string.h>

float block_source_zero(const struct block_source *source, struct block_format format, int64_t blocks,
                        int64_t column, int64_t block)
{
    if (format.zeros == BLOCK_ZEROS_NONE)
        return (float)(1 << (format.bits - 1));
    if (format.zeros == BLOCK_ZEROS_FLOATS)
        return ((const float *)source->zeros)[column * blocks + block];

    const uint8_t *zeros = (const uint8_t *)source->zeros + column * divide_up(blocks * format.bits, 8);
    return (float)block_code(zeros, block, format.bits);
}

static uint32_t source_word(const uint8_t *codes, int64_t index, int bits)
{
    uint32_t word = 0;

    if (bits > 2) {
        memcpy(&word, codes + index * 4, sizeof word);
        return word;
    }
    for (int code = 0; code < 8; code++)
        word |= (uint32_t)block_code(codes, index * 8 + code, 2) << 4 * code;
    return word;
}

static void pack_column(const struct block_panels *layout, const struct block_source *source, int64_t column,
                        char *panel)
{
    struct block_format format = layout->format;
    int64_t blocks = block_count(layout);
    int64_t words = block_words(format);
    int64_t lane = column % layout->width;
    void *zeros = panel + blocks * block_bytes(layout);

    for (int64_t block = 0; block < blocks; block++) {
        uint32_t *to = (uint32_t *)(panel + block * block_bytes(layout)) + lane;
        float zero = block_source_zero(source, format, blocks, column, block);

        memcpy(to, &source->scales[column * blocks + block], sizeof(float));
        for (int64_t word = 0; word < words; word++)
            to[(1 + word) * layout->width] =
                source_word(source->codes, (column * blocks + block) * words + word, format.bits);
        if (format.zeros == BLOCK_ZEROS_FLOATS)
            ((float *)zeros)[block * layout->width + lane] = zero;
        else if (format.zeros == BLOCK_ZEROS_INTEGERS)
            ((uint16_t *)zeros)[block * layout->width + lane] = f32_to_bf16(zero);
    }
}

void blocks_pack(const struct block_panels *layout, const struct block_source *source, int64_t columns,
                 void *out_panels)
{
    for (int64_t column = 0; column < columns; column++) {
        char *panel = (char *)out_panels + column / layout->width * block_panel_bytes(layout);

        if (column % layout->width == 0)
            memset(panel, 0, (size_t)block_panel_bytes(layout));
        pack_column(layout, source, column, panel);
    }
}

void blocks_widen_column(const struct block_panels *panels, int64_t column, float *out_weights)
{
    struct block_format format = panels->format;
    const char *panel = panels->data + column / panels->width * block_panel_bytes(panels);
    const void *zeros = panel + block_count(panels) * block_bytes(panels);
    int64_t lane = column % panels->width;
    int bits = MAX(format.bits, 4);

    for (int64_t block = 0, index = 0; index < panels->depth; block++) {
        const uint32_t *from = (const uint32_t *)(panel + block * block_bytes(panels)) + lane;
        int64_t end = MIN(index + format.block_size, panels->depth);
        float zero = (float)(1 << (format.bits - 1));
        float scale;

        memcpy(&scale, from, sizeof scale);
        if (format.zeros == BLOCK_ZEROS_FLOATS)
            zero = ((const float *)zeros)[block * panels->width + lane];
        else if (format.zeros == BLOCK_ZEROS_INTEGERS)
            zero = bf16_to_f32(((const uint16_t *)zeros)[block * panels->width + lane]);
        while (index < end) {
            from += panels->width;
            for (int shift = 0; shift < 32 && index < end; shift += bits)
                out_weights[index++] = ((float)(*from >> shift & ((1U << bits) - 1)) - zero) * scale;
        }
    }
}
