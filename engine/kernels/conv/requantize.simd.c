#include "engine/kernels/conv/requantize.h"

#include "engine/kernels/gemm/simd_pixels.h"

enum {
    VECTORS = VECTOR_REGISTERS / 8
};

enum ending {
    ENDING_EXACT,
    ENDING_REAL,
    ENDING_QUANTIZED,
    ENDING_ADDED_U8,
    ENDING_ADDED_I8,
};

/* What one vector of channels needs for every pixel. */
struct channel_terms {
    vu offset;
    vu weight_zero;
    vf scale;
    vf shift;
};

SIMD_INLINE vf load_optional(const void *array, int64_t channel, int64_t count)
{
    return array ? vf_load_part((const float *)array + channel, count) : (vf){ 0 };
}

SIMD_INLINE struct channel_terms terms_of(const struct requantize *how, enum ending ending, int64_t channel,
                                          int64_t count)
{
    struct channel_terms terms = {
        .offset = (vu)load_optional(how->integer_bias, channel, count) -
                  (vu)load_optional(how->column_sums, channel, count) * (uint32_t)how->input_zero,
        .weight_zero = (vu)load_optional(how->weight_zeros, channel, count),
    };

    if (ending != ENDING_EXACT) {
        vf weight_scale = how->per_channel ? vf_load_part(how->weight_scales + channel, count)
                                           : vf_splat(*how->weight_scales);

        terms.scale = how->input_scale * weight_scale / how->output_scale;
        terms.shift = load_optional(how->real_bias, channel, count) / how->output_scale;
    }
    return terms;
}

/* The bits of an i32 or an f32, or the value of a byte less its zero point. */
SIMD_INLINE vi result_of(const struct requantize *how, enum ending ending, const struct channel_terms *terms,
                         vi exact, int64_t index, int64_t count)
{
    const struct requantized_add *add = &how->add;
    vf result =
        vf_clamp(__builtin_convertvector(exact, vf) * terms->scale + terms->shift, how->low, how->high);

    if (ending == ENDING_EXACT)
        return exact;
    if (ending == ENDING_REAL)
        return (vi)result;
    if (ending == ENDING_QUANTIZED)
        return vf_to_nearest_int(result);

    vi residual =
        vi_load_bytes((const uint8_t *)add->residual.data + index, ending == ENDING_ADDED_I8, count);
    vf total = vf_round(result) * add->result_scale +
               (__builtin_convertvector(residual, vf) * add->residual_scale + add->shift);
    return vf_to_nearest_int(vf_clamp(total, add->low, add->high));
}

/* `count` is that of the last vector. */
SIMD_INLINE void store_bytes(uint8_t *to, const vi *steps, int vectors, int32_t zero, int64_t count)
{
#if defined(SIMD_AVX2)
    if (vectors == 2) {
        __m256i halves = _mm256_packs_epi32((__m256i)steps[0], (__m256i)steps[1]);

        halves = _mm256_add_epi16(halves, _mm256_set1_epi16((int16_t)zero)) & _mm256_set1_epi16(0xff);
        __m128i bytes = _mm_packus_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
        _mm_storeu_si128((__m128i *)to, _mm_shuffle_epi32(bytes, _MM_SHUFFLE(3, 1, 2, 0)));
        return;
    }
#endif
    UNROLLED
    for (int vector = 0; vector < vectors; vector++)
        vi_store_bytes(to + vector * LANES, steps[vector] + zero, count);
}

SIMD_INLINE void columns_as(const struct requantize *how, const struct requantize_block *block,
                            enum ending ending, int vectors, bool with_row_sums, int64_t column,
                            int64_t count)
{
    int64_t channel = block->first_channel + column;
    int64_t index = block->first_pixel * how->out.stride + channel; /* In the output and in the residual. */
    const float *sums = (const float *)block->sums.data + column;
    struct channel_terms terms[VECTORS];

    UNROLLED
    for (int vector = 0; vector < vectors; vector++)
        terms[vector] = terms_of(how, ending, channel + vector * LANES, count);
    for (int64_t pixel = 0; pixel < block->count;
         pixel++, sums += block->sums.stride, index += how->out.stride) {
        vi results[VECTORS];

        UNROLLED
        for (int vector = 0; vector < vectors; vector++) {
            vu exact = (vu)vf_load_part(sums + vector * LANES, count) + terms[vector].offset;

            if (with_row_sums)
                exact -= terms[vector].weight_zero * (uint32_t)block->row_sums[pixel];
            results[vector] =
                result_of(how, ending, &terms[vector], (vi)exact, index + vector * LANES, count);
            if (ending < ENDING_QUANTIZED)
                vf_store_part((float *)how->out.data + index + vector * LANES, (vf)results[vector], count);
        }
        if (ending >= ENDING_QUANTIZED)
            store_bytes((uint8_t *)how->out.data + index, results, vectors,
                        ending == ENDING_QUANTIZED ? how->output_zero : how->add.zero, count);
    }
}

SIMD_INLINE void block_as(const struct requantize *how, const struct requantize_block *block,
                          enum ending ending)
{
    int64_t column = 0;

    for (; column + VECTORS * LANES <= block->channels; column += VECTORS * LANES) {
        if (how->weight_zeros)
            columns_as(how, block, ending, VECTORS, true, column, LANES);
        else
            columns_as(how, block, ending, VECTORS, false, column, LANES);
    }
    for (; column < block->channels; column += LANES)
        columns_as(how, block, ending, 1, how->weight_zeros != NULL, column, block->channels - column);
}

void SIMD_NAME(requantize)(const struct requantize *how, const struct requantize_block *block)
{
    /* Byte stores could alias anything but these copies. */
    const struct requantize own_how = *how;
    const struct requantize_block own_block = *block;

    if (how->out.element == ELEMENT_I32)
        block_as(&own_how, &own_block, ENDING_EXACT);
    else if (how->out.element == ELEMENT_F32)
        block_as(&own_how, &own_block, ENDING_REAL);
    else if (!how->add.residual.data)
        block_as(&own_how, &own_block, ENDING_QUANTIZED);
    else if (how->add.residual.element == ELEMENT_U8)
        block_as(&own_how, &own_block, ENDING_ADDED_U8);
    else
        block_as(&own_how, &own_block, ENDING_ADDED_I8);
}
