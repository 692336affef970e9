#include "engine/kernels/quantize/widen_codes.h"

#include "engine/kernels/simd/vector.h"

#include <string.h>

/* A vector of codes of 2 or 4 bits is at most two words, which each lane shifts by an amount of its own. */
SIMD_INLINE void widen(float *weights, const uint8_t *codes, int64_t count, int bits, float zero_point,
                       float scale)
{
    int mask = (1 << bits) - 1;
    int64_t at = 0;
    vi starts;

    for (int lane = 0; lane < LANES; lane++)
        starts[lane] = lane * bits;
    for (; bits < 8 && at + LANES <= count; at += LANES) {
        int32_t words[2] = { 0 };

        memcpy(words, codes + at * bits / 8, (size_t)(LANES * bits / 8));

        vi chosen = ((starts < 32) & words[0]) | ((starts >= 32) & words[1]);
        vf levels = __builtin_convertvector(chosen >> (starts & 31) & mask, vf);
        vf_store_part(weights + at, (levels - zero_point) * scale, LANES);
    }
#pragma omp simd
    for (int64_t index = at; index < count; index++) {
        int code = bits == 8 ? codes[index] : codes[index * bits / 8] >> (index * bits % 8) & mask;

        weights[index] = ((float)code - zero_point) * scale;
    }
}

void SIMD_NAME(widen_codes)(float *weights, const uint8_t *codes, int64_t count, int bits, float zero_point,
                            float scale)
{
    if (bits == 2)
        widen(weights, codes, count, 2, zero_point, scale);
    else if (bits == 4)
        widen(weights, codes, count, 4, zero_point, scale);
    else
        widen(weights, codes, count, 8, zero_point, scale);
}
