#include "engine/kernels/conv/pool.h"

#include "engine/kernels/gemm/simd_pixels.h"

#include <math.h>

enum {
    VECTORS = 4
};

SIMD_INLINE vf combine(enum element element, bool maximum, vf value, vf so_far)
{
    if (!maximum)
        return value + so_far;
    if (element_is_integer(element))
        return vf_max(value, so_far);
    /* A mask of all ones is a NaN itself, and vf_max() keeps one that is in `so_far`. */
    return (vf)((vi)vf_max(value, so_far) | (value != value)); /* NOLINT(misc-redundant-expression) */
}

/* `count` is that of the last vector. */
SIMD_INLINE void pool_channels(const struct pool_run *run, enum element element, bool maximum, int vectors,
                               int64_t pixel, int64_t channel, int64_t count)
{
    vf totals[VECTORS];

    UNROLLED
    for (int vector = 0; vector < vectors; vector++)
        totals[vector] = vf_splat(maximum ? -INFINITY : 0);
    for (int64_t z = 0; z < run->taps[0]; z++) {
        for (int64_t y = 0; y < run->taps[1]; y++) {
            int64_t index = pixel * run->step + z * run->tap_strides[0] + y * run->tap_strides[1] + channel;
            vf of_row[VECTORS]; /* Summing each row by itself loses fewer bits. */

            UNROLLED
            for (int vector = 0; vector < vectors; vector++)
                of_row[vector] = maximum ? totals[vector] : (vf){ 0 };
            for (int64_t x = 0; x < run->taps[2]; x++, index += run->tap_strides[2]) {
                UNROLLED
                for (int vector = 0; vector < vectors; vector++)
                    of_row[vector] =
                        combine(element, maximum,
                                vf_load_element(run->input.data, element, index + vector * LANES, count),
                                of_row[vector]);
            }
            UNROLLED
            for (int vector = 0; vector < vectors; vector++)
                totals[vector] = maximum ? of_row[vector] : totals[vector] + of_row[vector];
        }
    }
    UNROLLED
    for (int vector = 0; vector < vectors; vector++)
        vf_store_element(run->out.data, element, pixel * run->out.stride + channel + vector * LANES,
                         maximum ? totals[vector] : totals[vector] / run->divisor, count);
}

SIMD_INLINE void pool_as(const struct pool_run *run, enum element element, bool maximum)
{
    for (int64_t pixel = 0; pixel < run->count; pixel++) {
        int64_t channel = 0;

        for (; channel + VECTORS * LANES <= run->channels; channel += VECTORS * LANES)
            pool_channels(run, element, maximum, VECTORS, pixel, channel, LANES);
        for (; channel < run->channels; channel += LANES)
            pool_channels(run, element, maximum, 1, pixel, channel, run->channels - channel);
    }
}

void SIMD_NAME(pool_pixels)(const struct pool_run *run)
{
    const struct pool_run own = *run;
    enum element element = run->input.element;

    if (!run->maximum)
        pool_as(&own, float_element(element), false);
    else if (element == ELEMENT_F32)
        pool_as(&own, ELEMENT_F32, true);
    else if (element == ELEMENT_BF16)
        pool_as(&own, ELEMENT_BF16, true);
    else if (element == ELEMENT_U8)
        pool_as(&own, ELEMENT_U8, true);
    else
        pool_as(&own, ELEMENT_I8, true);
}
