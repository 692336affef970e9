/* Weighted sums of runs of elements: the arithmetic of every kind of interpolation. */
#pragma once

#include "base/dtype.h"
#include "engine/core/cpu.h"

#include <stdint.h>

struct tap {
    int64_t offset; /* In elements. */
    double weight;
};

/* For each of `points` points, which have `tap_count` taps and `length` results each:
 * to[i] = the sum of weight * from[offset + i]. A point without taps gets zeroes. */
struct blend {
    enum dtype dtype; /* f32 or f64. */
    const void *from;
    void *to;
    int64_t length;
    const struct tap *taps;
    int64_t tap_count;
    int64_t points;
    bool accumulate; /* Adds to what `to` holds. */
};

SIMD_DECLARE(void, blend_taps, (const struct blend *blend));
