#include "engine/kernels/gemm/rotate.h"

#include "engine/kernels/gemm/simd_pixels.h"
#include "engine/kernels/quantize/quantize.h"

#define BLOCK_GAIN 8.0F       /* The square root of ROTATE_BLOCK. */
#define LEAST_RANGE 0x1p-118F /* A smaller one would overflow the reciprocal of the scale. */

enum {
    VECTORS = ROTATE_BLOCK / LANES
};

#define FOUR_LANES(each, span, first) \
    each(span, first), each(span, (first) + 1), each(span, (first) + 2), each(span, (first) + 3)
#if LANES == 16
#define ALL_LANES(each, span)                                                        \
    FOUR_LANES(each, span, 0), FOUR_LANES(each, span, 4), FOUR_LANES(each, span, 8), \
        FOUR_LANES(each, span, 12)
#elif LANES == 8
#define ALL_LANES(each, span) FOUR_LANES(each, span, 0), FOUR_LANES(each, span, 4)
#else
#define ALL_LANES(each, span) FOUR_LANES(each, span, 0)
#endif
#define PARTNER(span, lane) (((lane) ^ (span)) % LANES)
#define SIGN(span, lane) ((lane) & (span) ? -1.0F : 1.0F)

/* The sums and differences of the lanes that are `span` apart. */
#define BUTTERFLY(x, span)                                                                               \
    ((span) < LANES                                                                                      \
         ? (x) * (vf){ ALL_LANES(SIGN, span) } + __builtin_shufflevector(x, x, ALL_LANES(PARTNER, span)) \
         : (x))

/* Without `factors` the block keeps its norm. */
SIMD_INLINE void rotate_block(const float *from, const float *factors, float *to)
{
    vf block[VECTORS];

    UNROLLED
    for (int64_t index = 0; index < VECTORS; index++) {
        vf x = vf_load(from + index * LANES) *
               (factors ? vf_load(factors + index * LANES) : vf_splat(1 / BLOCK_GAIN));

        x = BUTTERFLY(x, 1);
        x = BUTTERFLY(x, 2);
        x = BUTTERFLY(x, 4);
        block[index] = BUTTERFLY(x, 8);
    }
    UNROLLED
    for (int span = 1; span < VECTORS; span *= 2) {
        UNROLLED
        for (int index = 0; index < VECTORS; index++) {
            if (index & span) {
                vf difference = block[index - span] - block[index];

                block[index - span] += block[index];
                block[index] = difference;
            }
        }
    }
    UNROLLED
    for (int64_t index = 0; index < VECTORS; index++)
        vf_store(to + index * LANES, block[index]);
}

SIMD_INLINE void quantize_block(const float *from, float reciprocal, uint8_t *to)
{
#if defined(SIMD_AVX2)
    for (int64_t index = 0; index < ROTATE_BLOCK; index += 4 * LANES) {
        __m256i words[4];

        for (int64_t part = 0; part < 4; part++)
            words[part] = _mm256_cvtps_epi32(vf_load(from + index + part * LANES) * reciprocal);

        __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(words[0], words[1]),
                                           _mm256_packs_epi32(words[2], words[3]));
        bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        _mm256_storeu_si256((__m256i *)(to + index), bytes ^ _mm256_set1_epi8((char)ROTATE_ZERO));
    }
#else
    for (int64_t index = 0; index < ROTATE_BLOCK; index += LANES)
        vi_store_bytes(to + index, vf_to_nearest_int(vf_load(from + index) * reciprocal) + ROTATE_ZERO,
                       LANES);
#endif
}

float SIMD_NAME(rotate_and_quantize)(const struct rotation *how, const float *from, uint8_t *to)
{
    const int64_t count = how->count;
    const int64_t last = count - ROTATE_BLOCK;
    const float *factors = how->factors;
    float *room = how->room;
    float probe = 0; /* A NaN or an infinity reaches every element of its block. */
    int64_t index = 0;

    for (; index <= last; index += ROTATE_BLOCK) {
        rotate_block(from + index, factors + index, room + index);
        probe += room[index] * 0;
    }
    /* What is left over makes a block with the elements before it, which are rotated a second time. */
    if (index < count) {
        for (; index < count; index++)
            room[index] = from[index] * factors[index] * BLOCK_GAIN;
        rotate_block(room + last, NULL, room + last);
        probe += room[last] * 0;
    }

    struct value_range range = SIMD_NAME(range_with_zero)(room, count);
    float largest = MAX(MAX(range.highest, -range.lowest), LEAST_RANGE);
    float reciprocal = (float)how->limit / largest;

    for (index = 0; index < count; index += ROTATE_BLOCK)
        quantize_block(room + MIN(index, last), reciprocal, to + MIN(index, last));
    return largest / (float)how->limit + probe + largest * 0;
}
