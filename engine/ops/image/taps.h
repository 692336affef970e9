/* Building the taps of a point that lies between the pixels of an image. */
#pragma once

#include "engine/kernels/conv/blend.h"

#include <math.h>

enum {
    SAMPLING_MAX_AXES = 3,
    AXIS_MAX_TAPS = 4,
    POINT_MAX_TAPS = AXIS_MAX_TAPS * AXIS_MAX_TAPS * AXIS_MAX_TAPS,
};

struct axis_taps {
    int count;
    struct tap items[AXIS_MAX_TAPS];
};

struct point_taps {
    int count;
    struct tap items[POINT_MAX_TAPS];
};

static inline void point_taps_init(struct point_taps *point, int64_t offset, double weight)
{
    point->count = 1;
    point->items[0] = (struct tap){ offset, weight };
}

/* Spreads each of the point's taps along one more axis. */
static inline void point_taps_spread(struct point_taps *point, const struct axis_taps *axis)
{
    for (int old = point->count - 1; old >= 0; old--) {
        struct tap tap = point->items[old];

        for (int index = 0; index < axis->count; index++)
            point->items[old * axis->count + index] = (struct tap){ tap.offset + axis->items[index].offset,
                                                                    tap.weight * axis->items[index].weight };
    }
    point->count *= axis->count;
}

/* Leaves out a pixel that is outside the axis, which therefore counts as zero. */
static inline void axis_taps_add(struct axis_taps *axis, double pixel, int64_t size, int64_t stride,
                                 double weight)
{
    if (pixel >= 0 && pixel < (double)size)
        axis->items[axis->count++] = (struct tap){ (int64_t)pixel * stride, weight };
}

static inline double linear_weight(double distance)
{
    return fabs(distance) < 1 ? 1 - fabs(distance) : 0;
}

/* Keys' cubic convolution kernel, whose slope at a distance of 1 is `a`. */
static inline double cubic_weight(double distance, double a)
{
    double x = fabs(distance);

    if (x <= 1)
        return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}
