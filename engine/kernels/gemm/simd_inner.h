/* The order of the depths in Winograd's inner product; for .simd.c files only.
 *
 * K falls into groups of three vectors. Each lane of the first is paired with that of the second, and the
 * third is multiplied plainly, as are the depths after the last whole group. */
#pragma once

#include "engine/kernels/gemm/inner.h"
#include "engine/kernels/gemm/simd_pixels.h"

enum {
    INNER_VECTORS = 2,
    INNER_COLUMNS = INNER_VECTORS * LANES,
    INNER_GROUP = 3 * LANES,
    INNER_HEAD_FLOATS = 2 * INNER_COLUMNS, /* A panel's scales and its sums of b1 b2. */
};

SIMD_INLINE vf inner_one_where(vi condition)
{
    return (vf)(condition & (vi)vf_splat(1));
}

SIMD_INLINE int64_t inner_grouped_depth(int64_t depth)
{
    return depth - depth % INNER_GROUP;
}

/* The depth that a row of a panel holds. */
SIMD_INLINE int64_t inner_depth_at(int64_t row, int64_t depth)
{
    int64_t in_group = row % INNER_GROUP;

    return row < inner_grouped_depth(depth) ? row - in_group + in_group % 3 * LANES + in_group / 3 : row;
}

/* The power of two that is within a factor of 1.42 of the root of a normal number. */
SIMD_INLINE float inner_root_power(float square)
{
    uint32_t bits;

    memcpy(&bits, &square, sizeof bits);
    bits = ((bits >> 23) + 128) / 2 << 23;
    memcpy(&square, &bits, sizeof square);
    return square;
}
