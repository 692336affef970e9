#pragma once

#include "engine/core/cpu.h"

#include <stdint.h>

/* The squared distances from `x` to `count` points, whose coordinates lie `stride` apart. They are summed
 * from differences, since |x|^2 - 2xy + |y|^2 loses those of near points. */
SIMD_DECLARE(void, squared_distances,
             (const float *x, int64_t dimensions, const float *points, int64_t stride, int64_t count,
              float *out_distances));
