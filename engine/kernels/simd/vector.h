/* Vectors of floats at the width of the instruction set being compiled for; for .simd.c files only.
 * The usual operators work on them, with scalars too, and a * b + c becomes one instruction. */
#pragma once

#include "base/arithmetic.h"
#include "engine/core/cpu.h"

#include <string.h>

#if defined(SIMD_AVX512) || defined(SIMD_AVX2)
#include <immintrin.h>
#endif

#if defined(SIMD_AVX512)
#define LANES 16
#define VECTOR_REGISTERS 32
#elif defined(SIMD_AVX2)
#define LANES 8
#define VECTOR_REGISTERS 16
#elif defined(__aarch64__)
#define LANES 4
#define VECTOR_REGISTERS 32
#else
#define LANES 4
#define VECTOR_REGISTERS 16
#endif

#define SIMD_INLINE static inline __attribute__((always_inline))

typedef float vf __attribute__((vector_size(LANES * 4)));
typedef int32_t vi __attribute__((vector_size(LANES * 4)));
typedef uint32_t vu __attribute__((vector_size(LANES * 4)));
typedef uint16_t vu16 __attribute__((vector_size(LANES * 2)));

/* Not every AVX-512 CPU has these, so the build cannot assume them; hence the assembly. Their callers check
 * isa_has_bf16() or isa_has_vnni(). */
#if defined(SIMD_AVX512) && !defined(AVX512_MODEL)
SIMD_INLINE vf vf_dot_bf16(vf sum, vf pairs, vf other_pairs)
{
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(pairs), "v"(other_pairs));
    return sum;
}

SIMD_INLINE vi vi_dot_bytes(vi sum, vi unsigned_bytes, vi signed_bytes)
{
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
    return sum;
}

SIMD_INLINE vu16 vf_convert_to_bf16(vf vector)
{
    vu16 halves;

    __asm__ volatile("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(vector));
    return halves;
}
#endif

/* Has a value computed here, in a register. GCC would otherwise make all the products of an unrolled loop
 * before their additions, and run out of registers. */
SIMD_INLINE vf vf_pin(vf vector)
{
#if defined(SIMD_AVX2) || (defined(SIMD_AVX512) && !defined(AVX512_MODEL))
    __asm__ volatile("" : "+v"(vector));
#endif
    return vector;
}

SIMD_INLINE vf vf_splat(float value)
{
    return value - (vf){ 0 };
}

SIMD_INLINE vf vf_load(const float *from)
{
    vf vector;

    memcpy(&vector, from, sizeof vector);
    return vector;
}

SIMD_INLINE void vf_store(float *to, vf vector)
{
    memcpy(to, &vector, sizeof vector);
}

/* All ones in the first `count` lanes, for a count of at most LANES. */
SIMD_INLINE vi vi_first(int64_t count)
{
    static const int32_t ramp[16] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };
    vi lanes;

    memcpy(&lanes, ramp, sizeof lanes);
    return lanes < (int32_t)count;
}

/* `mask` is the result of a comparison. */
SIMD_INLINE vf vf_select(vi mask, vf when_set, vf otherwise)
{
    return (vf)((mask & (vi)when_set) | (~mask & (vi)otherwise));
}

/* The first MIN(count, LANES) elements, and zeroes. Nothing past them is touched. */
SIMD_INLINE vf vf_load_part(const float *from, int64_t count)
{
    if (count >= LANES)
        return vf_load(from);
#if defined(SIMD_AVX512)
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elif defined(SIMD_AVX2)
    return _mm256_maskload_ps(from, (__m256i)vi_first(count));
#else
    vf vector = { 0 };
    for (int64_t lane = 0; lane < count; lane++)
        vector[lane] = from[lane];
    return vector;
#endif
}

SIMD_INLINE void vf_store_part(float *to, vf vector, int64_t count)
{
    if (count >= LANES) {
        vf_store(to, vector);
        return;
    }
#if defined(SIMD_AVX512)
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), vector);
#elif defined(SIMD_AVX2)
    _mm256_maskstore_ps(to, (__m256i)vi_first(count), vector);
#else
    for (int64_t lane = 0; lane < count; lane++)
        to[lane] = vector[lane];
#endif
}

SIMD_INLINE vf vf_load_bf16_part(const uint16_t *from, int64_t count)
{
    vu16 halves = { 0 };

    if (count >= LANES)
        memcpy(&halves, from, sizeof halves);
    else
#if defined(SIMD_AVX512)
        halves = (vu16)_mm256_maskz_loadu_epi16((__mmask16)((1U << count) - 1), from);
    return (vf)((vu)_mm512_cvtepu16_epi32((__m256i)halves) << 16);
#else
        memcpy(&halves, from, (size_t)count * sizeof *from);
    return (vf)(__builtin_convertvector(halves, vu) << 16);
#endif
}

/* Rounds to nearest even, and leaves the bf16 in the high half of each lane. */
SIMD_INLINE vu vf_round_to_bf16(vf vector)
{
    vu bits = (vu)vector;
    vu rounded = bits + 0x7fff + (bits >> 16 & 1);

    /* NOLINTNEXTLINE(misc-redundant-expression) */
    return (vu)vf_select(vector == vector, (vf)rounded, (vf)(bits | 0x400000));
}

SIMD_INLINE void vu16_store(uint16_t *to, vu16 halves, int64_t count)
{
    if (count >= LANES)
        memcpy(to, &halves, sizeof halves);
    else
#if defined(SIMD_AVX512)
        _mm256_mask_storeu_epi16(to, (__mmask16)((1U << count) - 1), (__m256i)halves);
#else
        memcpy(to, &halves, (size_t)count * sizeof *to);
#endif
}

SIMD_INLINE void vf_store_bf16_part(uint16_t *to, vf vector, int64_t count)
{
    vu16_store(to, __builtin_convertvector(vf_round_to_bf16(vector) >> 16, vu16), count);
}

/* Elements from `index` on, of an array that is f32 or, when `is_bf16`, bf16. */
SIMD_INLINE vf vf_load_as(const void *from, bool is_bf16, int64_t index, int64_t count)
{
    return is_bf16 ? vf_load_bf16_part((const uint16_t *)from + index, count)
                   : vf_load_part((const float *)from + index, count);
}

SIMD_INLINE void vf_store_as(void *to, bool is_bf16, int64_t index, vf vector, int64_t count)
{
    if (is_bf16)
        vf_store_bf16_part((uint16_t *)to + index, vector, count);
    else
        vf_store_part((float *)to + index, vector, count);
}

/* Both return `b` when either is NaN. So vf_max(bound, x) lets a NaN in x through. */
SIMD_INLINE vf vf_max(vf a, vf b)
{
#if defined(SIMD_AVX512)
    return _mm512_max_ps(a, b);
#elif defined(SIMD_AVX2)
    return _mm256_max_ps(a, b);
#else
    return vf_select(a > b, a, b);
#endif
}

SIMD_INLINE vf vf_min(vf a, vf b)
{
#if defined(SIMD_AVX512)
    return _mm512_min_ps(a, b);
#elif defined(SIMD_AVX2)
    return _mm256_min_ps(a, b);
#else
    return vf_select(a < b, a, b);
#endif
}

/* NaN passes through. */
SIMD_INLINE vf vf_clamp(vf x, float low, float high)
{
    return vf_min(vf_splat(high), vf_max(vf_splat(low), x));
}

SIMD_INLINE vf vf_abs(vf x)
{
    return (vf)((vi)x & INT32_MAX);
}

SIMD_INLINE vf vf_copysign(vf magnitude, vf sign)
{
    return (vf)(((vi)magnitude & INT32_MAX) | ((vi)sign & INT32_MIN));
}

/* To nearest even. */
SIMD_INLINE vf vf_round(vf x)
{
#if defined(SIMD_AVX512)
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif defined(SIMD_AVX2)
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#else
    vf magnitude = vf_abs(x);
    return vf_select(magnitude < 0x1p23F, vf_copysign(magnitude + 0x1p23F - 0x1p23F, x), x);
#endif
}

SIMD_INLINE float vf_sum(vf x)
{
#if defined(SIMD_AVX512)
    return _mm512_reduce_add_ps(x);
#elif defined(SIMD_AVX2)
    __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
#else
    return (x[0] + x[2]) + (x[1] + x[3]);
#endif
}

/* Unspecified if a lane is NaN. */
SIMD_INLINE float vf_highest(vf x)
{
#if defined(SIMD_AVX512)
    return _mm512_reduce_max_ps(x);
#elif defined(SIMD_AVX2)
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return MAX(half[0], half[1]);
#else
    return MAX(MAX(x[0], x[1]), MAX(x[2], x[3]));
#endif
}

#if defined(SIMD_AVX2)
/* Transposes a square of LANES vectors in place. Only the last round crosses the halves, which is slow. */
SIMD_INLINE void vf_transpose(vf rows[LANES])
{
    vf quarters[LANES];

#pragma GCC unroll 2
    for (int row = 0; row < LANES; row += 4) {
        vf low[] = { _mm256_unpacklo_ps(rows[row], rows[row + 1]),
                     _mm256_unpacklo_ps(rows[row + 2], rows[row + 3]) };
        vf high[] = { _mm256_unpackhi_ps(rows[row], rows[row + 1]),
                      _mm256_unpackhi_ps(rows[row + 2], rows[row + 3]) };

        quarters[row] = _mm256_shuffle_ps(low[0], low[1], 0x44);
        quarters[row + 1] = _mm256_shuffle_ps(low[0], low[1], 0xee);
        quarters[row + 2] = _mm256_shuffle_ps(high[0], high[1], 0x44);
        quarters[row + 3] = _mm256_shuffle_ps(high[0], high[1], 0xee);
    }
#pragma GCC unroll 4
    for (int row = 0; row < 4; row++) {
        rows[row] = _mm256_permute2f128_ps(quarters[row], quarters[row + 4], 0x20);
        rows[row + 4] = _mm256_permute2f128_ps(quarters[row], quarters[row + 4], 0x31);
    }
}
#else
/* Transposes a square of LANES vectors in place. */
SIMD_INLINE void vf_transpose(vf rows[LANES])
{
#if LANES == 16
#define INTERLEAVE_LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define INTERLEAVE_HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#else
#define INTERLEAVE_LOW 0, 4, 1, 5
#define INTERLEAVE_HIGH 2, 6, 3, 7
#endif
#pragma GCC unroll 4
    for (int span = 1; span < LANES; span *= 2) {
        vf mixed[LANES];

#pragma GCC unroll 8
        for (ptrdiff_t row = 0; row < LANES / 2; row++) {
            mixed[2 * row] = __builtin_shufflevector(rows[row], rows[row + LANES / 2], INTERLEAVE_LOW);
            mixed[2 * row + 1] = __builtin_shufflevector(rows[row], rows[row + LANES / 2], INTERLEAVE_HIGH);
        }
#pragma GCC unroll 16
        for (int row = 0; row < LANES; row++)
            rows[row] = mixed[row];
    }
}
#endif
