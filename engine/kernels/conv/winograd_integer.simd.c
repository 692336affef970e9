/* F(2x2, 3x3) only adds and subtracts, so the transformed bytes fit 16 bits and nothing is rounded. */
#include "engine/kernels/conv/simd_panel.h"
#include "engine/kernels/conv/winograd.h"

enum {
    SPAN = 4
};

typedef uint8_t byte_channels __attribute__((vector_size(WINOGRAD_CHANNEL_MULTIPLE)));
typedef int16_t wide_channels __attribute__((vector_size(WINOGRAD_CHANNEL_MULTIPLE * 2)));

/* `flip` turns signed bytes into unsigned ones. */
SIMD_INLINE wide_channels load_channels(const void *pixel, int64_t channel, uint8_t flip)
{
    byte_channels bytes;

    memcpy(&bytes, (const uint8_t *)pixel + channel, sizeof bytes);
#if defined(SIMD_AVX2) || defined(SIMD_AVX512)
    return (wide_channels)_mm256_cvtepu8_epi16((__m128i)(bytes ^ flip));
#else
    return __builtin_convertvector(bytes ^ flip, wide_channels);
#endif
}

SIMD_INLINE void transform_input(wide_channels first, wide_channels second, wide_channels third,
                                 wide_channels fourth, wide_channels out[SPAN])
{
    out[0] = first - third;
    out[1] = second + third;
    out[2] = third - second;
    out[3] = fourth - second;
}

void SIMD_NAME(winograd_integer_input)(const struct winograd_tile *tile, struct pixels image,
                                       const void *padding, int32_t zero, int64_t channels,
                                       struct pixels points)
{
    const void *sources[WINOGRAD_MAX_SPAN][WINOGRAD_MAX_SPAN];
    uint8_t flip = image.element == ELEMENT_I8 ? 0x80 : 0;

    image.element = ELEMENT_U8;
    winograd_find_sources(tile, 2, image, padding, sources);
    for (int64_t channel = 0; channel < channels; channel += WINOGRAD_CHANNEL_MULTIPLE) {
        wide_channels half[SPAN][SPAN];

        UNROLLED
        for (int x = 0; x < SPAN; x++)
            transform_input(load_channels(sources[0][x], channel, flip),
                            load_channels(sources[1][x], channel, flip),
                            load_channels(sources[2][x], channel, flip),
                            load_channels(sources[3][x], channel, flip), half[x]);
        UNROLLED
        for (int y = 0; y < SPAN; y++) {
            wide_channels done[SPAN];

            transform_input(half[0][y], half[1][y], half[2][y], half[3][y], done);
            /* The zero point cancels in every point but this one. */
            if (y == 1)
                done[1] -= (int16_t)(4 * (zero + flip));
            UNROLLED
            for (int x = 0; x < SPAN; x++)
                memcpy((int16_t *)points.data + (y * SPAN + x) * points.stride + channel, &done[x],
                       sizeof done[x]);
        }
    }
}

SIMD_INLINE vu load_point(const int32_t *sums, int y, int x)
{
    return (vu)vf_load((const float *)sums + (y * SPAN + x) * PANEL_COLUMNS);
}

SIMD_INLINE void output_of_columns(const int32_t *sums, int32_t *to, int64_t row_elements)
{
    vu half[2][SPAN];

    UNROLLED
    for (int x = 0; x < SPAN; x++) {
        half[0][x] = load_point(sums, 0, x) + load_point(sums, 1, x) + load_point(sums, 2, x);
        half[1][x] = load_point(sums, 3, x) + load_point(sums, 1, x) - load_point(sums, 2, x);
    }
    UNROLLED
    for (int y = 0; y < 2; y++, to += row_elements) {
        vf_store((float *)to, (vf)((vi)(half[y][0] + half[y][1] + half[y][2]) >> 2));
        vf_store((float *)to + PANEL_COLUMNS, (vf)((vi)(half[y][3] + half[y][1] - half[y][2]) >> 2));
    }
}

void SIMD_NAME(winograd_integer_output)(const int32_t *sums, int64_t count, int64_t columns,
                                        int32_t *out_rows)
{
    for (int64_t tile = 0; tile < count; tile++)
        for (int64_t column = 0; column < columns; column += LANES)
            output_of_columns(sums + tile * SPAN * SPAN * PANEL_COLUMNS + column,
                              out_rows + 2 * tile * PANEL_COLUMNS + column, 2 * count * PANEL_COLUMNS);
}
