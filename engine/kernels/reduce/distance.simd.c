#include "engine/kernels/reduce/distance.h"
#include "engine/kernels/simd/vector.h"

enum {
    VECTORS = 8
};

SIMD_INLINE void sum_tile(const float *x, int64_t dimensions, const float *points, int64_t stride,
                          int vectors, int64_t lanes, float *out_distances)
{
    vf sums[VECTORS] = { 0 };

    for (int64_t dimension = 0; dimension < dimensions; dimension++, points += stride) {
#pragma GCC unroll 8
        for (int64_t vector = 0; vector < vectors; vector++) {
            vf difference = vf_load_part(points + vector * LANES, lanes) - x[dimension];

            sums[vector] += difference * difference;
        }
    }
#pragma GCC unroll 8
    for (int64_t vector = 0; vector < vectors; vector++)
        vf_store_part(out_distances + vector * LANES, sums[vector], lanes);
}

void SIMD_NAME(squared_distances)(const float *x, int64_t dimensions, const float *points, int64_t stride,
                                  int64_t count, float *out_distances)
{
    const int64_t tile = (int64_t)VECTORS * LANES;
    int64_t first = 0;

    for (; first + tile <= count; first += tile)
        sum_tile(x, dimensions, points + first, stride, VECTORS, LANES, out_distances + first);
    for (; first < count; first += LANES)
        sum_tile(x, dimensions, points + first, stride, 1, count - first, out_distances + first);
}
