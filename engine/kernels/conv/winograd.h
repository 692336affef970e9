/* The transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3). A tile of `side` x `side` outputs takes one
 * product for each of its (side + 2)^2 points, in place of nine for each output. */
#pragma once

#include "engine/kernels/gemm/panel.h"

enum {
    WINOGRAD_MAX_SPAN = 6,
    WINOGRAD_CHANNEL_MULTIPLE = 16, /* Of the input: whole vectors at every width. */
};

static inline int64_t winograd_points(int side)
{
    return (side + 2) * (side + 2);
}

/* A tile's place in an image of `height` x `width` pixels, over whose edges it may hang. */
struct winograd_tile {
    int side;
    int64_t top;
    int64_t left;
    int64_t height;
    int64_t width;
};

/* The pixels under a tile, with `padding` for those outside the image. */
static inline __attribute__((always_inline)) void
winograd_find_sources(const struct winograd_tile *tile, int side, struct pixels image, const void *padding,
                      const void *out_sources[WINOGRAD_MAX_SPAN][WINOGRAD_MAX_SPAN])
{
    for (int y = 0; y < side + 2; y++) {
        for (int x = 0; x < side + 2; x++) {
            int64_t row = tile->top + y;
            int64_t column = tile->left + x;
            bool inside = (uint64_t)row < (uint64_t)tile->height && (uint64_t)column < (uint64_t)tile->width;

            out_sources[y][x] = inside ? pixels_at(image, row * tile->width + column, 0).data : padding;
        }
    }
}

/* Turns an f32 panel of 3x3 weights into one panel of `element` for each point. */
SIMD_DECLARE(void, winograd_weights,
             (int side, enum element element, int64_t channels, const void *panel, void *out_panels));

/* `points` has a pixel for each point, and `zeroes` is a pixel of the image's type. */
SIMD_DECLARE(void, winograd_input,
             (const struct winograd_tile *tile, struct pixels image, const void *zeroes, int64_t channels,
              struct pixels points));

/* A tile of floats, of which `rows` x `width` outputs are wanted. */
struct winograd_survey {
    const struct winograd_tile *tile;
    struct pixels image;
    const void *zeroes;
    int64_t channels;
    const float *gains; /* For each channel, in proportion to the sum of the squares of its weights. */
    enum element multiplied_as;
    int64_t rows;
    int64_t width;
};

/* False if an outlier, a NaN or an infinity would spoil outputs that do not depend on it. */
SIMD_DECLARE(bool, winograd_is_even, (const struct winograd_survey *survey));

/* `sums` is [point][panel_columns()]. `finish` starts at the image's first pixel. */
SIMD_DECLARE(void, winograd_output,
             (const struct winograd_tile *tile, const float *sums, int64_t columns,
              const struct finish *finish));

/* Whether integers come out exact, given the largest weight and the largest sum of one output's weights, both
 * by magnitude. */
static inline bool winograd_is_exact(int side, int64_t largest, int64_t total)
{
    return side == 2 ? total * UINT8_MAX < 1 << 29
                     : total * UINT8_MAX < 1 << 25 && largest * 144 <= INT16_MAX;
}

/* `padding` is a pixel of zero points, and `points` are i16. */
SIMD_DECLARE(void, winograd_integer_input,
             (const struct winograd_tile *tile, struct pixels image, const void *padding, int32_t zero,
              int64_t channels, struct pixels points));

/* Turns the sums of `count` tiles into `side` rows of `side` * `count` pixels of panel_columns() channels. */
SIMD_DECLARE(void, winograd_integer_output,
             (int side, const int32_t *sums, int64_t count, int64_t columns, int32_t *out_rows));
