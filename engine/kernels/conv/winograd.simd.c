/* F(2, 3) interpolates at 0, +-1 and infinity. F(4, 3) does so at 0, +-NEAR, +-FAR and infinity: these lose
 * fewer bits than the customary +-1 and +-2, and with fused multiply-adds cost about the same. */
#include "engine/kernels/conv/winograd.h"

#include "engine/kernels/gemm/simd_panel.h"

#define NEAR 0.625F
#define FAR 1.5F
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)

SIMD_INLINE void transform_real_weights(int side, const vf in[3], vf *out)
{
    if (side == 2) {
        out[0] = in[0];
        out[1] = (in[0] + in[2] + in[1]) * 0.5F;
        out[2] = (in[0] + in[2] - in[1]) * 0.5F;
        out[3] = in[2];
        return;
    }
    vf near = in[0] + in[2] * NEAR2;
    vf far = in[0] + in[2] * FAR2;

    out[0] = in[0] * (1 / (NEAR2 * FAR2));
    out[1] = (near + in[1] * NEAR) * (1 / (2 * NEAR2 * (NEAR2 - FAR2)));
    out[2] = (near - in[1] * NEAR) * (1 / (2 * NEAR2 * (NEAR2 - FAR2)));
    out[3] = (far + in[1] * FAR) * (1 / (2 * FAR2 * (FAR2 - NEAR2)));
    out[4] = (far - in[1] * FAR) * (1 / (2 * FAR2 * (FAR2 - NEAR2)));
    out[5] = in[2];
}

/* For the points and the factors of winograd_integer.simd.c. */
SIMD_INLINE void transform_integer_weights(int side, const vf in[3], vf *out)
{
    if (side == 2) {
        out[0] = in[0] * 2;
        out[1] = in[0] + in[2] + in[1];
        out[2] = in[0] + in[2] - in[1];
        out[3] = in[2] * 2;
        return;
    }
    out[0] = in[0] * 6;
    out[1] = (in[0] + in[2] + in[1]) * -4;
    out[2] = (in[0] + in[2] - in[1]) * -4;
    out[3] = in[0] + in[2] * 4 + in[1] * 2;
    out[4] = in[0] + in[2] * 4 - in[1] * 2;
    out[5] = in[2] * 12;
}

SIMD_INLINE void transform_weights(int side, enum element element, const vf in[3], vf *out)
{
    if (element == ELEMENT_I16)
        transform_integer_weights(side, in, out);
    else
        transform_real_weights(side, in, out);
}

SIMD_INLINE void transform_input(int side, const vf *in, vf *out)
{
    if (side == 2) {
        out[0] = in[0] - in[2];
        out[1] = in[1] + in[2];
        out[2] = in[2] - in[1];
        out[3] = in[3] - in[1];
        return;
    }
    vf near_even = in[4] - in[2] * FAR2;
    vf near_odd = in[3] - in[1] * FAR2;
    vf far_even = in[4] - in[2] * NEAR2;
    vf far_odd = in[3] - in[1] * NEAR2;

    out[0] = in[4] + in[0] * (NEAR2 * FAR2) - in[2] * (NEAR2 + FAR2);
    out[1] = near_even + near_odd * NEAR;
    out[2] = near_even - near_odd * NEAR;
    out[3] = far_even + far_odd * FAR;
    out[4] = far_even - far_odd * FAR;
    out[5] = in[5] + in[1] * (NEAR2 * FAR2) - in[3] * (NEAR2 + FAR2);
}

SIMD_INLINE void transform_output(int side, const vf *in, vf *out)
{
    vf near_even = in[1] + in[2];
    vf near_odd = in[1] - in[2];

    if (side == 2) {
        out[0] = in[0] + near_even;
        out[1] = in[3] + near_odd;
        return;
    }
    vf far_even = in[3] + in[4];
    vf far_odd = in[3] - in[4];

    out[0] = in[0] + near_even + far_even;
    out[1] = near_odd * NEAR + far_odd * FAR;
    out[2] = near_even * NEAR2 + far_even * FAR2;
    out[3] = in[5] + near_odd * (NEAR * NEAR2) + far_odd * (FAR * FAR2);
}

SIMD_INLINE void weights_of_channel(int side, enum element element, int64_t channels, const void *panel,
                                    int64_t channel, int64_t column, void *out_panels)
{
    int span = side + 2;
    vf half[3][WINOGRAD_MAX_SPAN];

    UNROLLED
    for (int y = 0; y < 3; y++) {
        vf taps[3];

        UNROLLED
        for (int x = 0; x < 3; x++)
            taps[x] =
                vf_load((const float *)panel + ((y * 3 + x) * channels + channel) * PANEL_COLUMNS + column);
        transform_weights(side, element, taps, half[y]);
    }
    UNROLLED
    for (int x = 0; x < span; x++) {
        vf points[WINOGRAD_MAX_SPAN];

        transform_weights(side, element, (vf[]){ half[0][x], half[1][x], half[2][x] }, points);
        UNROLLED
        for (int y = 0; y < span; y++)
            panel_put(out_panels, element, (y * span + x) * channels + channel, column,
                      element == ELEMENT_I16 ? (vf)vf_to_nearest_int(points[y]) : points[y]);
    }
}

SIMD_INLINE void weights_as(int side, enum element element, int64_t channels, const void *panel,
                            void *out_panels)
{
    if (element != ELEMENT_F32)
        memset(out_panels, 0,
               (size_t)(winograd_points(side) * channels * PANEL_COLUMNS * element_bytes(element)));
    for (int64_t channel = 0; channel < channels; channel++)
        for (int64_t column = 0; column < PANEL_COLUMNS; column += LANES)
            weights_of_channel(side, element, channels, panel, channel, column, out_panels);
}

/* bf16 has too few bits for F(4x4). */
void SIMD_NAME(winograd_weights)(int side, enum element element, int64_t channels, const void *panel,
                                 void *out_panels)
{
    if (element == ELEMENT_BF16)
        weights_as(2, ELEMENT_BF16, channels, panel, out_panels);
    else if (element == ELEMENT_I16 && side == 2)
        weights_as(2, ELEMENT_I16, channels, panel, out_panels);
    else if (element == ELEMENT_I16)
        weights_as(4, ELEMENT_I16, channels, panel, out_panels);
    else if (side == 2)
        weights_as(2, ELEMENT_F32, channels, panel, out_panels);
    else
        weights_as(4, ELEMENT_F32, channels, panel, out_panels);
}

SIMD_INLINE void input_of_channels(int side, const void *sources[WINOGRAD_MAX_SPAN][WINOGRAD_MAX_SPAN],
                                   enum element from, int64_t channel, struct pixels points, enum element to)
{
    int span = side + 2;
    vf half[WINOGRAD_MAX_SPAN][WINOGRAD_MAX_SPAN];

    UNROLLED
    for (int x = 0; x < span; x++) {
        vf column[WINOGRAD_MAX_SPAN];

        UNROLLED
        for (int y = 0; y < span; y++)
            column[y] = vf_load_element(sources[y][x], from, channel, LANES);
        transform_input(side, column, half[x]);
    }
    UNROLLED
    for (int y = 0; y < span; y++) {
        vf row[WINOGRAD_MAX_SPAN];
        vf done[WINOGRAD_MAX_SPAN];

        UNROLLED
        for (int x = 0; x < span; x++)
            row[x] = half[x][y];
        transform_input(side, row, done);
        UNROLLED
        for (int x = 0; x < span; x++)
            vf_store_element(points.data, to, (y * span + x) * points.stride + channel, done[x], LANES);
    }
}

SIMD_INLINE void input_as(int side, enum element from, enum element to, const struct winograd_tile *tile,
                          struct pixels image, const void *zeroes, int64_t channels, struct pixels points)
{
    const void *sources[WINOGRAD_MAX_SPAN][WINOGRAD_MAX_SPAN];

    image.element = from;
    winograd_find_sources(tile, side, image, zeroes, sources);
    for (int64_t channel = 0; channel < channels; channel += LANES)
        input_of_channels(side, sources, from, channel, points, to);
}

void SIMD_NAME(winograd_input)(const struct winograd_tile *tile, struct pixels image, const void *zeroes,
                               int64_t channels, struct pixels points)
{
    if (points.element == ELEMENT_BF16 && image.element == ELEMENT_BF16)
        input_as(2, ELEMENT_BF16, ELEMENT_BF16, tile, image, zeroes, channels, points);
    else if (points.element == ELEMENT_BF16)
        input_as(2, ELEMENT_F32, ELEMENT_BF16, tile, image, zeroes, channels, points);
    else if (tile->side == 2)
        input_as(2, ELEMENT_F32, ELEMENT_F32, tile, image, zeroes, channels, points);
    else
        input_as(4, ELEMENT_F32, ELEMENT_F32, tile, image, zeroes, channels, points);
}

/* Stores `rows` x `width` pixels of `count` channels. */
SIMD_INLINE void output_of_columns(int side, enum element out, const float *sums, const struct finish *finish,
                                   int64_t column, int64_t count, int64_t rows, int64_t width,
                                   int64_t row_pixels)
{
    int span = side + 2;
    vf bias = vf_load_bias(finish, column, count);
    vf half[WINOGRAD_MAX_SPAN][WINOGRAD_MAX_SPAN];

    UNROLLED
    for (int x = 0; x < span; x++) {
        vf points[WINOGRAD_MAX_SPAN];

        UNROLLED
        for (int y = 0; y < span; y++)
            points[y] = vf_load(sums + (y * span + x) * PANEL_COLUMNS + column);
        /* The point (1, 1) of F(2x2) goes into every output once, but no point of F(4x4) does. */
        if (side == 2 && x == 1)
            points[1] += bias;
        transform_output(side, points, half[x]);
    }
    UNROLLED
    for (int y = 0; y < side; y++) {
        vf points[WINOGRAD_MAX_SPAN];
        vf done[WINOGRAD_MAX_SPAN];

        UNROLLED
        for (int x = 0; x < span; x++)
            points[x] = half[x][y];
        transform_output(side, points, done);
        UNROLLED
        for (int x = 0; x < side; x++)
            if (y < rows && x < width)
                vf_finish(finish, out, y * row_pixels + x, column, side == 2 ? done[x] : done[x] + bias,
                          count);
    }
}

SIMD_INLINE void output_as(int side, enum element out, const struct winograd_tile *tile, const float *sums,
                           int64_t columns, const struct finish *finish)
{
    const struct finish local = finish_at(finish, tile->top * tile->width + tile->left, 0);
    int64_t rows = tile->height - tile->top;
    int64_t width = tile->width - tile->left;
    int64_t row_pixels = tile->width;
    int64_t column = 0;

    if (rows >= side && width >= side)
        for (; column + LANES <= columns; column += LANES)
            output_of_columns(side, out, sums, &local, column, LANES, side, side, row_pixels);
    for (; column < columns; column += LANES)
        output_of_columns(side, out, sums, &local, column, columns - column, rows, width, row_pixels);
}

void SIMD_NAME(winograd_output)(const struct winograd_tile *tile, const float *sums, int64_t columns,
                                const struct finish *finish)
{
    if (finish->out.element == ELEMENT_BF16)
        output_as(2, ELEMENT_BF16, tile, sums, columns, finish);
    else if (tile->side == 2)
        output_as(2, ELEMENT_F32, tile, sums, columns, finish);
    else
        output_as(4, ELEMENT_F32, tile, sums, columns, finish);
}
