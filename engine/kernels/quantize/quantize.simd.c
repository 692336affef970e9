#include "engine/kernels/quantize/quantize.h"

#include "engine/kernels/simd/vector.h"

typedef uint8_t vu8 __attribute__((vector_size(LANES)));

/* The first MIN(count, LANES) integers from `index` on. */
SIMD_INLINE vi load_integers(const void *from, enum dtype dtype, int64_t index, int64_t count)
{
    vi result = { 0 };

#if defined(SIMD_AVX512)
    __mmask16 mask = count >= LANES ? 0xffff : (__mmask16)((1U << count) - 1);

    if (dtype == DTYPE_U8)
        return (vi)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(mask, (const uint8_t *)from + index));
    if (dtype == DTYPE_I8)
        return (vi)_mm512_cvtepi8_epi32(_mm_maskz_loadu_epi8(mask, (const int8_t *)from + index));
#elif defined(SIMD_AVX2)
    if (dtype == DTYPE_U8 && count >= LANES)
        return (vi)_mm256_cvtepu8_epi32(_mm_loadu_si64((const uint8_t *)from + index));
    if (dtype == DTYPE_I8 && count >= LANES)
        return (vi)_mm256_cvtepi8_epi32(_mm_loadu_si64((const int8_t *)from + index));
#endif
    if (dtype == DTYPE_I32)
        return (vi)vf_load_part((const float *)from + index, count);
    if (dtype_size(dtype) == 2) {
        vi high = (vi)vf_load_bf16_part((const uint16_t *)from + index, count);

        return dtype == DTYPE_I16 ? high >> 16 : (vi)((vu)high >> 16);
    }
    for (int64_t lane = 0; lane < MIN(count, LANES); lane++) {
        uint8_t byte = ((const uint8_t *)from)[index + lane];

        result[lane] = dtype == DTYPE_U8 ? byte : (int8_t)byte;
    }
    return result;
}

SIMD_INLINE vu8 low_bytes(vi numbers)
{
#if defined(SIMD_AVX2)
    __m256i bytes = _mm256_shuffle_epi8((__m256i)numbers, _mm256_set1_epi32(0x0c080400));

    return (vu8)_mm_cvtsi128_si64(
        _mm_unpacklo_epi32(_mm256_castsi256_si128(bytes), _mm256_extracti128_si256(bytes, 1)));
#else
    return __builtin_convertvector(numbers, vu8);
#endif
}

SIMD_INLINE void store_integers(void *to, enum dtype dtype, int64_t index, vi numbers, int64_t count)
{
    size_t size = dtype_size(dtype);
    vu8 bytes = low_bytes(numbers);
    vu16 halves = __builtin_convertvector(numbers, vu16);
    const void *narrowed = size == 1 ? (void *)&bytes : size == 2 ? (void *)&halves : (void *)&numbers;

    memcpy((char *)to + index * size, narrowed, (size_t)MIN(count, LANES) * size);
}

struct parameters {
    vf scale;
    vi zero_point;
};

SIMD_INLINE struct parameters load_parameters(const struct quantization *how, enum dtype dtype, int64_t index,
                                              int64_t count)
{
    return (struct parameters){
        vf_load_part(how->scales + index, count),
        how->zero_points ? load_integers(how->zero_points, dtype, index, count) : (vi){ 0 },
    };
}

SIMD_INLINE vi quantize(vf x, struct parameters parameters, enum dtype dtype)
{
    float span = (float)((int64_t)1 << (8 * dtype_size(dtype)));
    float lowest = dtype_is_signed_integer(dtype) ? -span / 2 : 0;
    float highest = dtype == DTYPE_I32 ? 0x1.fffffep30F : lowest + span - 1;
    vf shifted = vf_round(x / parameters.scale) + __builtin_convertvector(parameters.zero_point, vf);

    return __builtin_convertvector(vf_min(vf_max(shifted, vf_splat(lowest)), vf_splat(highest)), vi);
}

SIMD_INLINE void convert_vector(const void *from, void *to, int64_t index, int64_t count,
                                struct parameters parameters, enum dtype dtype, bool to_integers)
{
    if (to_integers) {
        vf x = vf_load_part((const float *)from + index, count);

        store_integers(to, dtype, index, quantize(x, parameters, dtype), count);
    } else {
        vi centred = (vi)((vu)load_integers(from, dtype, index, count) - (vu)parameters.zero_point);

        vf_store_part((float *)to + index, __builtin_convertvector(centred, vf) * parameters.scale, count);
    }
}

SIMD_INLINE void convert_typed(const void *from, void *to, int64_t count, struct quantization how,
                               enum dtype dtype, bool to_integers)
{
    struct parameters parameters = load_parameters(&how, dtype, 0, 1);
    int64_t index = 0;

    parameters = (struct parameters){ vf_splat(parameters.scale[0]), (vi){ 0 } + parameters.zero_point[0] };
    for (; index + LANES <= count; index += LANES) {
        if (how.per_element)
            parameters = load_parameters(&how, dtype, index, LANES);
        convert_vector(from, to, index, LANES, parameters, dtype, to_integers);
    }
    if (index == count)
        return;
    if (how.per_element)
        parameters = load_parameters(&how, dtype, index, count - index);
    convert_vector(from, to, index, count - index, parameters, dtype, to_integers);
}

SIMD_INLINE void convert(const void *from, void *to, int64_t count, const struct quantization *how,
                         bool to_integers)
{
    if (count == 0)
        return;
    if (how->dtype == DTYPE_U8)
        convert_typed(from, to, count, *how, DTYPE_U8, to_integers);
    else if (how->dtype == DTYPE_I8)
        convert_typed(from, to, count, *how, DTYPE_I8, to_integers);
    else if (how->dtype == DTYPE_U16)
        convert_typed(from, to, count, *how, DTYPE_U16, to_integers);
    else if (how->dtype == DTYPE_I16)
        convert_typed(from, to, count, *how, DTYPE_I16, to_integers);
    else
        convert_typed(from, to, count, *how, DTYPE_I32, to_integers);
}

void SIMD_NAME(quantize_run)(const float *from, void *to, int64_t count, const struct quantization *how)
{
    convert(from, to, count, how, true);
}

void SIMD_NAME(dequantize_run)(const void *from, float *to, int64_t count, const struct quantization *how)
{
    convert(from, to, count, how, false);
}

struct value_range SIMD_NAME(range_with_zero)(const float *from, int64_t count)
{
    enum {
        CHAINS = 4
    };
    vf lowest[CHAINS] = { 0 };
    vf highest[CHAINS] = { 0 };
    int64_t index = 0;

    for (; index + CHAINS * LANES <= count; index += CHAINS * LANES) {
        for (int chain = 0; chain < CHAINS; chain++) {
            vf x = vf_load(from + index + chain * LANES);

            lowest[chain] = vf_min(x, lowest[chain]);
            highest[chain] = vf_max(x, highest[chain]);
        }
    }
    for (int chain = 1; chain < CHAINS; chain++) {
        lowest[0] = vf_min(lowest[chain], lowest[0]);
        highest[0] = vf_max(highest[chain], highest[0]);
    }
    for (; index < count; index += LANES) {
        vf x = vf_load_part(from + index, count - index);

        lowest[0] = vf_min(x, lowest[0]);
        highest[0] = vf_max(x, highest[0]);
    }
    return (struct value_range){ -vf_highest(-lowest[0]), vf_highest(highest[0]) };
}
