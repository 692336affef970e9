/* The geometry that convolutions and pools share: a window that slides over one to three axes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    WINDOW_AXES = 3
};

struct window_axis {
    int64_t input;
    int64_t output;
    int64_t taps;
    int64_t stride;
    int64_t dilation;
    int64_t pad_begin;
    int64_t pad_end;
};

/* With fewer than three axes, the first are of size 1. */
struct window {
    int rank;
    int64_t batch;
    struct window_axis axes[WINDOW_AXES];
};

#define WINDOW_UNIT_AXIS ((struct window_axis){ 1, 1, 1, 1, 1 })

static inline int64_t window_extent(const struct window_axis *axis)
{
    return (axis->taps - 1) * axis->dilation + 1;
}

/* The input under an output's first tap; negative in the padding. */
static inline int64_t window_start(const struct window_axis *axis, int64_t output)
{
    return output * axis->stride - axis->pad_begin;
}

static inline bool window_is_inside(const struct window_axis *axis, int64_t input)
{
    return (uint64_t)input < (uint64_t)axis->input;
}

/* The input that a tap brings to an output, or -1. */
static inline int64_t window_source(const struct window_axis *axis, bool transposed, int64_t output,
                                    int64_t tap)
{
    int64_t input = window_start(axis, output) + tap * axis->dilation;

    if (transposed) {
        int64_t spread = output + axis->pad_begin - tap * axis->dilation;

        input = spread % axis->stride == 0 ? spread / axis->stride : -1;
    }
    return window_is_inside(axis, input) ? input : -1;
}

/* These count for one image. */
static inline int64_t window_inputs(const struct window *window)
{
    return window->axes[0].input * window->axes[1].input * window->axes[2].input;
}

static inline int64_t window_outputs(const struct window *window)
{
    return window->axes[0].output * window->axes[1].output * window->axes[2].output;
}

/* An output pixel, by its image and its place along each axis. */
struct window_place {
    int64_t image;
    int64_t at[WINDOW_AXES];
};

static inline struct window_place window_place_of(const struct window *window, int64_t pixel)
{
    struct window_place place;

    for (int axis = WINDOW_AXES - 1; axis >= 0; axis--) {
        place.at[axis] = pixel % window->axes[axis].output;
        pixel /= window->axes[axis].output;
    }
    place.image = pixel;
    return place;
}

/* The index of the first input pixel of a row, counted through the whole batch. */
static inline int64_t window_input_row(const struct window *window, int64_t image, int64_t z, int64_t y)
{
    return ((image * window->axes[0].input + z) * window->axes[1].input + y) * window->axes[2].input;
}

/* The same for an output pixel. */
static inline int64_t window_output_pixel(const struct window *window, const struct window_place *place)
{
    int64_t pixel = place->image;

    for (int axis = 0; axis < WINDOW_AXES; axis++)
        pixel = pixel * window->axes[axis].output + place->at[axis];
    return pixel;
}
