/* Conversions between any two types, as Cast defines them. Integers wrap. A float becomes an integer by
 * truncation: NaN gives zero, and a value that is out of range saturates in the target's compute type. */
#pragma once

#include "engine/kernels/map/kernel.h"

/* To the compute type, across to the other's, and down from that. */
enum {
    CONVERT_MAX_STEPS = 3
};

struct convert_step {
    map_kernel *kernel;
    enum dtype result;
};

/* Returns the number of steps, which is zero where the bits stay as they are. */
int convert_steps(enum dtype to, enum dtype from, struct convert_step out_steps[CONVERT_MAX_STEPS]);

/* Contiguous elements. The two sides do not overlap. */
void convert_elements(void *to, enum dtype to_dtype, const void *from, enum dtype from_dtype, int64_t count);

struct convert_table {
    map_kernel *widen[DTYPE_COUNT];
    map_kernel *across[MAP_TYPE_COUNT][MAP_TYPE_COUNT]; /* From, to. */
    map_kernel *narrow[DTYPE_COUNT];
};

SIMD_DECLARE(extern const struct convert_table, convert_table, );
