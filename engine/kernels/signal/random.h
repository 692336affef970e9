/* Random numbers from Threefry-2x32-20 (Salmon and others, 2011). Element `position` of a stream depends on
 * nothing but the key and the position, so any thread can draw any part of it. */
#pragma once

#include "engine/core/cpu.h"

#include <stdbool.h>
#include <stdint.h>

struct random_stream {
    uint64_t key;
    bool normal; /* A standard normal distribution, else a uniform one on [0, 1). */
    float scale;
    float shift;
};

SIMD_DECLARE(void, random_draw,
             (const struct random_stream *stream, int64_t position, float *to, int64_t count));
