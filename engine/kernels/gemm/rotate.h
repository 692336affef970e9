/* Quantises a row to bytes after rotating it.
 *
 * A few channels of a transformer's activations are tens of times larger than the rest, and would leave those
 * two or three bits. A Hadamard transform spreads each element evenly over its block. It is orthogonal, so
 * rotating both operands of a dot product only multiplies that by ROTATE_BLOCK. */
#pragma once

#include "engine/core/cpu.h"

#include <stdint.h>

enum {
    ROTATE_BLOCK = 64,
    ROTATE_ZERO = 128,
};

struct rotation {
    int64_t count;        /* At least ROTATE_BLOCK. */
    const float *factors; /* Multiply the row first. */
    int limit;            /* The largest magnitude becomes ROTATE_ZERO plus or minus this. */
    float *room;          /* For `count` floats. */
};

/* Returns the value of one unit, which is NaN if the row holds a NaN or an infinity. */
SIMD_DECLARE(float, rotate_and_quantize, (const struct rotation *how, const float *from, uint8_t *to));
