/* With the points 0, +-1 and +-2, the transformed bytes fit 16 bits and nothing is rounded. The weights
 * come multiplied by 4 or by 576 to make them whole, and all sums are taken modulo 2^32. */
#include "engine/kernels/conv/winograd.h"
#include "engine/kernels/gemm/simd_panel.h"

#define INVERSE_OF_NINE 0x38e38e39U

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

SIMD_INLINE void transform_input(int side, const wide_channels *in, wide_channels *out)
{
    if (side == 2) {
        out[0] = in[0] - in[2];
        out[1] = in[1] + in[2];
        out[2] = in[2] - in[1];
        out[3] = in[3] - in[1];
        return;
    }
    wide_channels near_even = in[4] - in[2] * 4;
    wide_channels near_odd = in[3] - in[1] * 4;
    wide_channels far_even = in[4] - in[2];
    wide_channels far_odd = in[3] - in[1];

    out[0] = (in[0] - in[2]) * 4 + far_even;
    out[1] = near_even + near_odd;
    out[2] = near_even - near_odd;
    out[3] = far_even + far_odd * 2;
    out[4] = far_even - far_odd * 2;
    out[5] = in[5] - in[3] - far_odd * 4;
}

SIMD_INLINE void input_as(int side, const struct winograd_tile *tile, struct pixels image,
                          const void *padding, int32_t zero, int64_t channels, struct pixels points)
{
    const void *sources[WINOGRAD_MAX_SPAN][WINOGRAD_MAX_SPAN];
    uint8_t flip = image.element == ELEMENT_I8 ? 0x80 : 0;
    int span = side + 2;

    image.element = ELEMENT_U8;
    winograd_find_sources(tile, side, image, padding, sources);
    for (int64_t channel = 0; channel < channels; channel += WINOGRAD_CHANNEL_MULTIPLE) {
        wide_channels half[WINOGRAD_MAX_SPAN][WINOGRAD_MAX_SPAN];
        wide_channels line[WINOGRAD_MAX_SPAN];

        UNROLLED
        for (int x = 0; x < span; x++) {
            UNROLLED
            for (int y = 0; y < span; y++)
                line[y] = load_channels(sources[y][x], channel, flip);
            transform_input(side, line, half[x]);
        }
        UNROLLED
        for (int y = 0; y < span; y++) {
            wide_channels done[WINOGRAD_MAX_SPAN];

            UNROLLED
            for (int x = 0; x < span; x++)
                line[x] = half[x][y];
            transform_input(side, line, done);
            /* The zero point cancels in every point but this one. */
            if (y == 1)
                done[1] -= (int16_t)((side == 2 ? 4 : 36) * (zero + flip));
            UNROLLED
            for (int x = 0; x < span; x++)
                memcpy((int16_t *)points.data + (y * span + x) * points.stride + channel, &done[x],
                       sizeof done[x]);
        }
    }
}

void SIMD_NAME(winograd_integer_input)(const struct winograd_tile *tile, struct pixels image,
                                       const void *padding, int32_t zero, int64_t channels,
                                       struct pixels points)
{
    if (tile->side == 2)
        input_as(2, tile, image, padding, zero, channels, points);
    else
        input_as(4, tile, image, padding, zero, channels, points);
}

/* The last point of F(4x4) lacks a factor of two, for which its weights have no room. */
SIMD_INLINE void transform_output(int side, const vu *in, vu *out)
{
    vu near_even = in[1] + in[2];
    vu near_odd = in[1] - in[2];

    if (side == 2) {
        out[0] = in[0] + near_even;
        out[1] = in[3] + near_odd;
        return;
    }
    vu far_even = in[3] + in[4];
    vu far_odd = in[3] - in[4];

    out[0] = in[0] + near_even + far_even;
    out[1] = near_odd + far_odd * 2;
    out[2] = near_even + far_even * 4;
    out[3] = near_odd + far_odd * 8 + in[5] * 2;
}

SIMD_INLINE void output_of_columns(int side, const int32_t *sums, int32_t *to, int64_t row_elements)
{
    int span = side + 2;
    vu half[WINOGRAD_MAX_SPAN][WINOGRAD_MAX_SPAN];
    vu line[WINOGRAD_MAX_SPAN];

    UNROLLED
    for (int x = 0; x < span; x++) {
        UNROLLED
        for (int y = 0; y < span; y++)
            line[y] = (vu)vf_load((const float *)sums + (y * span + x) * PANEL_COLUMNS);
        transform_output(side, line, half[x]);
    }
    UNROLLED
    for (int y = 0; y < side; y++, to += row_elements) {
        vu done[WINOGRAD_MAX_SPAN];

        UNROLLED
        for (int x = 0; x < span; x++)
            line[x] = half[x][y];
        transform_output(side, line, done);
        UNROLLED
        for (int x = 0; x < side; x++)
            vf_store((float *)to + x * PANEL_COLUMNS,
                     (vf)(side == 2 ? (vi)done[x] >> 2 : (vi)(done[x] * INVERSE_OF_NINE) >> 6));
    }
}

SIMD_INLINE void output_as(int side, const int32_t *sums, int64_t count, int64_t columns, int32_t *out_rows)
{
    for (int64_t tile = 0; tile < count; tile++)
        for (int64_t column = 0; column < columns; column += LANES)
            output_of_columns(side, sums + tile * winograd_points(side) * PANEL_COLUMNS + column,
                              out_rows + side * tile * PANEL_COLUMNS + column, side * count * PANEL_COLUMNS);
}

void SIMD_NAME(winograd_integer_output)(int side, const int32_t *sums, int64_t count, int64_t columns,
                                        int32_t *out_rows)
{
    if (side == 2)
        output_as(2, sums, count, columns, out_rows);
    else
        output_as(4, sums, count, columns, out_rows);
}
