/* The transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3). A tile of `side` x `side` outputs takes one
 * product for each of its (side + 2)^2 points, in place of nine for each output. */
#pragma once

#include "engine/kernels/conv/panel.h"

enum {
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

/* Turns an f32 panel of 3x3 weights into one panel of `element` for each point. */
SIMD_DECLARE(void, winograd_weights,
             (int side, enum element element, int64_t channels, const void *panel, void *out_panels));

/* `points` has a pixel for each point, and `zeroes` is a pixel of the image's type. */
SIMD_DECLARE(void, winograd_input,
             (const struct winograd_tile *tile, struct pixels image, const void *zeroes, int64_t channels,
              struct pixels points));

/* `sums` is [point][panel_columns()]. `finish` starts at the image's first pixel. */
SIMD_DECLARE(void, winograd_output,
             (const struct winograd_tile *tile, const float *sums, int64_t columns,
              const struct finish *finish));
