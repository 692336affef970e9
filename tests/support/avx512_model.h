/* The AVX-512 instructions that our kernels use, lane by lane as the processor manuals define them.
 * VARIANT=wide puts this before each avx512 object, so that a CPU with only AVX2 can test those forms. */
#pragma once

#include <immintrin.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* Out of line, or the unrolled kernels would take minutes to compile. */
#define MODEL static __attribute__((noinline, unused))
#define EACH_LANE for (int lane = 0; lane < 16; lane++)

typedef int32_t model_i32 __attribute__((vector_size(64)));
typedef int16_t model_i16 __attribute__((vector_size(64)));
typedef uint16_t model_u16 __attribute__((vector_size(64)));
typedef int8_t model_i8 __attribute__((vector_size(64)));
typedef uint8_t model_u8 __attribute__((vector_size(64)));
typedef uint16_t model_halves __attribute__((vector_size(32)));
typedef int8_t model_signed_bytes __attribute__((vector_size(16)));
typedef uint8_t model_bytes __attribute__((vector_size(16)));

/* Defines a function whose result has `expression` in each lane. */
#define LANEWISE(type, name, parameters, expression) \
    MODEL type name parameters                       \
    {                                                \
        type result;                                 \
        EACH_LANE result[lane] = (expression);       \
        return result;                               \
    }

MODEL void model_move(void *to, const void *from, unsigned mask, size_t lane_bytes)
{
    for (size_t lane = 0; mask; lane++, mask >>= 1) {
        if (mask & 1)
            memcpy((char *)to + lane * lane_bytes, (const char *)from + lane * lane_bytes, lane_bytes);
    }
}

#define MODEL_LOAD(type, lane_bytes, mask, from)      \
    ({                                                \
        type loaded_ = { 0 };                         \
        model_move(&loaded_, from, mask, lane_bytes); \
        loaded_;                                      \
    })
#define MODEL_STORE(type, lane_bytes, to, mask, vector) \
    ({                                                  \
        type stored_ = (vector);                        \
        model_move(to, &stored_, mask, lane_bytes);     \
    })

static inline float model_widen(uint16_t half)
{
    uint32_t bits = (uint32_t)half << 16;
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint16_t model_narrow(float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline int32_t model_to_int(float value)
{
    return fabsf(value) < 0x1p31F ? (int32_t)nearbyintf(value) : INT32_MIN;
}

LANEWISE(__m512, model_max, (__m512 a, __m512 b), a[lane] > b[lane] ? a[lane] : b[lane])
LANEWISE(__m512, model_min, (__m512 a, __m512 b), a[lane] < b[lane] ? a[lane] : b[lane])
LANEWISE(__m512, model_round, (__m512 a), nearbyintf(a[lane]))
LANEWISE(__m512, model_sqrt, (__m512 a), sqrtf(a[lane]))
LANEWISE(__m512, model_scale, (__m512 a, __m512 b), (float)(a[lane] * exp2(floor((double)b[lane]))))
LANEWISE(model_i32, model_to_ints, (__m512 a), model_to_int(a[lane]))
LANEWISE(model_i32, model_dot_i16, (model_i16 a, model_i16 b),
         a[2 * lane] * b[2 * lane] + a[2 * lane + 1] * b[2 * lane + 1])
MODEL model_i16 model_dot_pairs(model_u8 a, model_i8 b)
{
    model_i16 result;

    for (int lane = 0; lane < 32; lane++) {
        int sum = a[2 * lane] * b[2 * lane] + a[2 * lane + 1] * b[2 * lane + 1];

        result[lane] = (int16_t)(sum > INT16_MAX ? INT16_MAX : sum < INT16_MIN ? INT16_MIN : sum);
    }
    return result;
}

LANEWISE(model_i32, vi_dot_bytes_model, (model_i32 sum, model_u8 a, model_i8 b),
         sum[lane] + a[4 * lane] * b[4 * lane] + a[4 * lane + 1] * b[4 * lane + 1] +
             a[4 * lane + 2] * b[4 * lane + 2] + a[4 * lane + 3] * b[4 * lane + 3])
LANEWISE(__m512, vf_dot_bf16_model, (__m512 sum, model_u16 a, model_u16 b),
         sum[lane] + model_widen(a[2 * lane + 1]) * model_widen(b[2 * lane + 1]) +
             model_widen(a[2 * lane]) * model_widen(b[2 * lane]))
LANEWISE(model_halves, vf_convert_to_bf16, (__m512 a), model_narrow(a[lane]))

MODEL float model_reduce(__m512 a, int highest)
{
    for (int width = 8; width > 0; width /= 2) {
        for (int lane = 0; lane < width; lane++)
            a[lane] = highest ? fmaxf(a[lane], a[lane + width]) : a[lane] + a[lane + width];
    }
    return a[0];
}

#define vi_dot_bytes(sum, a, b) vi_dot_bytes_model(sum, (model_u8)(a), (model_i8)(b))
#define vf_dot_bf16(sum, a, b) vf_dot_bf16_model(sum, (model_u16)(a), (model_u16)(b))

/* NOLINTBEGIN(bugprone-reserved-identifier) */
#undef _mm512_roundscale_ps
#define _mm512_add_epi32(a, b) ((__m512i)((model_i32)(a) + (model_i32)(b)))
#define _mm512_cvtepi8_epi32(a) ((__m512i) __builtin_convertvector((model_signed_bytes)(a), model_i32))
#define _mm512_cvtepu8_epi32(a) ((__m512i) __builtin_convertvector((model_bytes)(a), model_i32))
#define _mm512_cvtepu16_epi32(a) ((__m512i) __builtin_convertvector((model_halves)(a), model_i32))
#define _mm512_cvtps_epi32(a) ((__m512i)model_to_ints(a))
#define _mm512_madd_epi16(a, b) ((__m512i)model_dot_i16((model_i16)(a), (model_i16)(b)))
#define _mm512_maddubs_epi16(a, b) ((__m512i)model_dot_pairs((model_u8)(a), (model_i8)(b)))
#define _mm512_max_ps model_max
#define _mm512_min_ps model_min
#define _mm512_reduce_add_ps(a) model_reduce(a, 0)
#define _mm512_reduce_max_ps(a) model_reduce(a, 1)
#define _mm512_roundscale_ps(a, to_nearest) model_round(a)
#define _mm512_scalef_ps model_scale
#define _mm512_sqrt_ps model_sqrt
#define _mm512_maskz_loadu_ps(mask, from) MODEL_LOAD(__m512, 4, mask, from)
#define _mm256_maskz_loadu_epi16(mask, from) MODEL_LOAD(__m256i, 2, mask, from)
#define _mm_maskz_loadu_epi8(mask, from) MODEL_LOAD(__m128i, 1, mask, from)
#define _mm512_mask_storeu_ps(to, mask, vector) MODEL_STORE(__m512, 4, to, mask, vector)
#define _mm256_mask_storeu_epi16(to, mask, vector) MODEL_STORE(__m256i, 2, to, mask, vector)
#define _mm_mask_storeu_epi8(to, mask, vector) MODEL_STORE(__m128i, 1, to, mask, vector)
/* NOLINTEND(bugprone-reserved-identifier) */
