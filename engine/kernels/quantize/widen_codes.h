#pragma once

#include "engine/core/cpu.h"

#include <stdint.h>

/* weights[i] = (code i - zero_point) * scale. Codes have 2, 4 or 8 bits, start at a byte's low end, and fill
 * whole bytes. */
typedef void code_widener(float *weights, const uint8_t *codes, int64_t count, int bits, float zero_point,
                          float scale);

SIMD_DECLARE(code_widener, widen_codes, );
