/* Channels-last memory as the convolution kernels see it, and what they do to a sum before they store it. */
#pragma once

#include "engine/core/activation.h"
#include "engine/core/cpu.h"
#include "engine/core/element.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Pixels at equal distances, each with its channels side by side. */
struct pixels {
    void *data;
    enum element element;
    int64_t stride; /* In elements. */
};

/* Absent pixels stay absent. */
static inline struct pixels pixels_at(struct pixels pixels, int64_t pixel, int64_t channel)
{
    if (pixels.data)
        pixels.data = (char *)pixels.data + (pixel * pixels.stride + channel) * element_bytes(pixels.element);
    return pixels;
}

/* out = clamp(sum + bias + residual, low, high). `residual` may be `out`. */
struct finish {
    const float *bias;      /* Optional. */
    struct pixels residual; /* Optional; f32 or bf16. */
    struct pixels out;
    float low;
    float high;
};

static inline struct finish finish_at(const struct finish *finish, int64_t pixel, int64_t channel)
{
    return (struct finish){
        .bias = finish->bias ? finish->bias + channel : NULL,
        .residual = pixels_at(finish->residual, pixel, channel),
        .out = pixels_at(finish->out, pixel, channel),
        .low = finish->low,
        .high = finish->high,
    };
}

/* to = from + shift. The results must fit the type of `to`. */
SIMD_DECLARE(void, pixels_copy,
             (struct pixels to, struct pixels from, int64_t count, int64_t channels, float shift));

enum {
    PIXELS_MAX_PLANES = 4
};

/* The same from channels that lie in planes, `plane_stride` elements apart, to pixels without gaps. */
SIMD_DECLARE(void, pixels_interleave,
             (struct pixels to, struct pixels from, int64_t plane_stride, int64_t count, int64_t channels,
              float shift));

/* Sets `count` elements without gaps. */
SIMD_DECLARE(void, pixels_fill, (struct pixels to, int64_t count, float value));

/* Whether all are finite, and would stay so as bf16. */
SIMD_DECLARE(bool, pixels_are_finite, (struct pixels pixels, int64_t count, int64_t channels));

/* In place. */
SIMD_DECLARE(void, pixels_activate,
             (struct pixels pixels, int64_t count, int64_t channels, struct activation activation));

/* Finishes f32 sums that another kernel has made. */
SIMD_DECLARE(void, pixels_finish,
             (const struct finish *finish, struct pixels sums, int64_t count, int64_t channels));
