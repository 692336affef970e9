/* Loads and stores of any element type; for .simd.c files only. `count` is the number of elements that
 * exist from `index` on, and nothing past them is touched. */
#pragma once

#include "engine/kernels/gemm/pixels.h"
#include "engine/kernels/simd/vector.h"

#define UNROLLED _Pragma("GCC unroll 16")

typedef uint8_t vu8 __attribute__((vector_size(LANES)));
typedef int8_t vi8 __attribute__((vector_size(LANES)));
typedef int16_t vi16 __attribute__((vector_size(LANES * 2)));

SIMD_INLINE vu8 vu8_load(const uint8_t *from, int64_t count)
{
    vu8 bytes = { 0 };

    if (count >= LANES) {
        memcpy(&bytes, from, sizeof bytes);
        return bytes;
    }
#if defined(SIMD_AVX512)
    bytes = (vu8)_mm_maskz_loadu_epi8((__mmask16)((1U << count) - 1), from);
#else
    memcpy(&bytes, from, (size_t)count);
#endif
    return bytes;
}

SIMD_INLINE vi vi_load_bytes(const uint8_t *from, bool is_signed, int64_t count)
{
    vu8 bytes = vu8_load(from, count);

#if defined(SIMD_AVX512)
    return (vi)(is_signed ? _mm512_cvtepi8_epi32((__m128i)bytes) : _mm512_cvtepu8_epi32((__m128i)bytes));
#elif defined(SIMD_AVX2)
    __m128i low = _mm_cvtsi64_si128((long long)bytes);
    return (vi)(is_signed ? _mm256_cvtepi8_epi32(low) : _mm256_cvtepu8_epi32(low));
#else
    return is_signed ? __builtin_convertvector((vi8)bytes, vi) : __builtin_convertvector(bytes, vi);
#endif
}

/* Keeps the low byte of each lane. */
SIMD_INLINE void vi_store_bytes(uint8_t *to, vi vector, int64_t count)
{
#if defined(SIMD_AVX2)
    __m256i low = (__m256i)(vector & 0xff);
    __m128i halves = _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
    vu8 bytes = (vu8)_mm_cvtsi128_si64(_mm_packus_epi16(halves, halves));
#else
    vu8 bytes = __builtin_convertvector(vector, vu8);
#endif

    if (count >= LANES) {
        memcpy(to, &bytes, sizeof bytes);
        return;
    }
#if defined(SIMD_AVX512)
    _mm_mask_storeu_epi8(to, (__mmask16)((1U << count) - 1), (__m128i)bytes);
#else
    memcpy(to, &bytes, (size_t)count);
#endif
}

/* The engine uses bf16 only on a CPU that has its instructions. */
SIMD_INLINE vu16 vf_narrow(vf vector)
{
#if defined(SIMD_AVX512)
    return vf_convert_to_bf16(vector);
#else
    return __builtin_convertvector(vf_round_to_bf16(vector) >> 16, vu16);
#endif
}

/* To nearest even, for values within +-2^22. */
SIMD_INLINE vi vf_to_nearest_int(vf vector)
{
#if defined(SIMD_AVX512)
    return (vi)_mm512_cvtps_epi32(vector);
#elif defined(SIMD_AVX2)
    return (vi)_mm256_cvtps_epi32(vector);
#else
    return __builtin_convertvector(vf_round(vector), vi);
#endif
}

SIMD_INLINE vf vf_load_element(const void *from, enum element element, int64_t index, int64_t count)
{
    if (element == ELEMENT_U8 || element == ELEMENT_I8)
        return __builtin_convertvector(
            vi_load_bytes((const uint8_t *)from + index, element == ELEMENT_I8, count), vf);
    return vf_load_as(from, element == ELEMENT_BF16, index, count);
}

SIMD_INLINE void vf_store_element(void *to, enum element element, int64_t index, vf vector, int64_t count)
{
    if (element == ELEMENT_F32)
        vf_store_part((float *)to + index, vector, count);
    else if (element == ELEMENT_BF16)
        vu16_store((uint16_t *)to + index, vf_narrow(vector), count);
    else if (element == ELEMENT_I32)
        vf_store_part((float *)to + index, (vf) __builtin_convertvector(vector, vi), count);
    else if (element == ELEMENT_I16)
        vu16_store((uint16_t *)to + index, __builtin_convertvector(__builtin_convertvector(vector, vi), vu16),
                   count);
    else
        vi_store_bytes((uint8_t *)to + index, __builtin_convertvector(vector, vi), count);
}

SIMD_INLINE vf vf_load_bias(const struct finish *finish, int64_t channel, int64_t count)
{
    return finish->bias ? vf_load_part(finish->bias + channel, count) : (vf){ 0 };
}

/* `sum` already holds the bias. Pass a local copy of `finish`, which the stores then cannot alias. */
SIMD_INLINE void vf_finish(const struct finish *finish, enum element out, int64_t pixel, int64_t channel,
                           vf sum, int64_t count)
{
    const struct pixels *residual = &finish->residual;

    if (residual->data)
        sum += vf_load_as(residual->data, residual->element == ELEMENT_BF16,
                          pixel * residual->stride + channel, count);
    vf_store_element(finish->out.data, out, pixel * finish->out.stride + channel,
                     vf_clamp(sum, finish->low, finish->high), count);
}

/* For a branch between the two float types that leaves the integer ones out of the code. */
SIMD_INLINE enum element float_element(enum element element)
{
    return element == ELEMENT_BF16 ? ELEMENT_BF16 : ELEMENT_F32;
}
