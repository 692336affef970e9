/* The types of dtype_is_small(): floats of 8 and 4 bits, and integers of 4 and 2. An element is the low bits
 * of a byte. The other bits are written as zeroes, and ignored when read. */
#pragma once

#include "engine/kernels/map/kernel.h"

/* A kernel that narrows to a float takes these as alpha and beta. Zeroes are ONNX's defaults. */
enum small_overflow {
    SMALL_SATURATES,
    SMALL_OVERFLOWS, /* To infinity, or where the type has none, to NaN. */
};

/* For float8e8m0 alone. The others round to nearest even. */
enum small_rounding {
    SMALL_ROUNDS_UP,
    SMALL_ROUNDS_DOWN,
    SMALL_ROUNDS_TO_NEAREST,
};

/* To and from the compute type, which is f32 or i32. */
struct small_type {
    map_kernel *widen;
    map_kernel *narrow;
    enum dtype compute;
    int lowest; /* Of an integer. */
    int highest;
};

extern const struct small_type small_types[DTYPE_COUNT];

float small_to_f32(enum dtype dtype, const void *element);
