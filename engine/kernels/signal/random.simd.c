#include "engine/kernels/signal/random.h"

#include "engine/kernels/simd/trigonometry.h"

SIMD_INLINE void threefry(uint64_t key, vu words[2])
{
    static const int rotations[8] = { 13, 15, 26, 6, 17, 29, 16, 24 };
    uint32_t keys[3] = { (uint32_t)key, (uint32_t)(key >> 32) };

    keys[2] = keys[0] ^ keys[1] ^ 0x1bd11bda;
    words[0] += keys[0];
    words[1] += keys[1];
#pragma GCC unroll 20
    for (uint32_t round = 0; round < 20; round++) {
        uint32_t injection = round / 4 + 1;

        words[0] += words[1];
        words[1] = (words[1] << rotations[round % 8] | words[1] >> (32 - rotations[round % 8])) ^ words[0];
        if (round % 4 == 3) {
            words[0] += keys[injection % 3];
            words[1] += keys[(injection + 1) % 3] + injection;
        }
    }
}

SIMD_INLINE vf unit_interval(vu bits)
{
    return __builtin_convertvector((vi)(bits >> 8), vf) * 0x1p-24F;
}

void SIMD_NAME(random_draw)(const struct random_stream *stream, int64_t position, float *to, int64_t count)
{
    vu lanes;

    for (uint32_t lane = 0; lane < LANES; lane++)
        lanes[lane] = lane;
    for (int64_t at = 0; at < count; at += LANES) {
        vu low = lanes + (uint32_t)(position + at);
        vu carry = (vu)(low < lanes) & 1;
        vu words[2] = { low, carry + (uint32_t)((position + at) >> 32) };

        threefry(stream->key, words);

        vf sample = unit_interval(words[0]);
        if (stream->normal) /* Box and Muller's transform. */
            sample = vf_square_root(-2 * vf_log(1 - sample)) *
                     vf_sine_turned(unit_interval(words[1]) * (float)(2 * M_PI), 0);
        vf_store_part(to + at, sample * stream->scale + stream->shift, count - at);
    }
}
