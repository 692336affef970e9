#include "engine/kernels/conv/blend.h"

#include "engine/kernels/simd/vector.h"

enum {
    CHAINS = 4
};

SIMD_INLINE void blend_vectors(const struct blend *blend, const struct tap *taps, const float *from,
                               float *to, int64_t vectors, int64_t count)
{
    vf sums[CHAINS] = { 0 };

    for (int64_t vector = 0; vector < vectors && blend->accumulate; vector++)
        sums[vector] = vf_load_part(to + vector * LANES, count);
    for (int64_t tap = 0; tap < blend->tap_count; tap++) {
        for (int64_t vector = 0; vector < vectors; vector++)
            sums[vector] +=
                (float)taps[tap].weight * vf_load_part(from + taps[tap].offset + vector * LANES, count);
    }
    for (int64_t vector = 0; vector < vectors; vector++)
        vf_store_part(to + vector * LANES, sums[vector], count);
}

SIMD_INLINE void blend_runs(const struct blend *blend)
{
    const float *from = blend->from;

    for (int64_t point = 0; point < blend->points; point++) {
        const struct tap *taps = blend->taps + point * blend->tap_count;
        float *to = (float *)blend->to + point * blend->length;
        int64_t at = 0;

        for (; at + (int64_t)CHAINS * LANES <= blend->length; at += (int64_t)CHAINS * LANES)
            blend_vectors(blend, taps, from + at, to + at, CHAINS, LANES);
        for (; at < blend->length; at += LANES)
            blend_vectors(blend, taps, from + at, to + at, 1, blend->length - at);
    }
}

SIMD_INLINE void blend_singles(const struct blend *blend, int64_t tap_count)
{
    const float *from = blend->from;
    float *to = blend->to;

    for (int64_t point = 0; point < blend->points; point++) {
        const struct tap *taps = blend->taps + point * tap_count;
        float sum = blend->accumulate ? to[point] : 0;

        for (int64_t tap = 0; tap < tap_count; tap++)
            sum += (float)taps[tap].weight * from[taps[tap].offset];
        to[point] = sum;
    }
}

static void blend_f64(const struct blend *blend)
{
    for (int64_t point = 0; point < blend->points; point++) {
        const struct tap *taps = blend->taps + point * blend->tap_count;
        double *to = (double *)blend->to + point * blend->length;

        if (!blend->accumulate)
            memset(to, 0, (size_t)blend->length * sizeof *to);
        for (int64_t tap = 0; tap < blend->tap_count; tap++) {
            const double *from = (const double *)blend->from + taps[tap].offset;

            for (int64_t at = 0; at < blend->length; at++)
                to[at] += taps[tap].weight * from[at];
        }
    }
}

void SIMD_NAME(blend_taps)(const struct blend *blend)
{
    struct blend local = *blend; /* No store can alias this copy, so its members stay in registers. */

    if (local.dtype == DTYPE_F64)
        blend_f64(&local);
    else if (local.length > 1)
        blend_runs(&local);
    else if (local.tap_count == 2)
        blend_singles(&local, 2);
    else if (local.tap_count == 4)
        blend_singles(&local, 4);
    else
        blend_singles(&local, local.tap_count);
}
