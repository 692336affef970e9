#include "engine/kernels/gemm/simd_pixels.h"
#include "engine/kernels/simd/activation.h"

#include <math.h>

SIMD_INLINE void convert_as(void *to, enum element to_element, const void *from, enum element from_element,
                            int64_t count, float shift)
{
    int64_t index = 0;

    for (; index + LANES <= count; index += LANES)
        vf_store_element(to, to_element, index, vf_load_element(from, from_element, index, LANES) + shift,
                         LANES);
    if (index < count)
        vf_store_element(to, to_element, index,
                         vf_load_element(from, from_element, index, count - index) + shift, count - index);
}

/* The compiler makes vectors of these loops. */
SIMD_INLINE void shift_bytes(void *restrict to, enum element to_element, const uint8_t *restrict from,
                             bool is_signed, int64_t count, int16_t shift)
{
    uint8_t flip = is_signed ? 0x80 : 0;

    if (to_element == ELEMENT_I16)
        for (int64_t index = 0; index < count; index++)
            ((int16_t *)to)[index] = (int16_t)((from[index] ^ flip) + (int16_t)(shift - flip));
    else
        for (int64_t index = 0; index < count; index++)
            ((uint8_t *)to)[index] = (uint8_t)(from[index] + shift);
}

static void convert(struct pixels to, struct pixels from, int64_t count, float shift)
{
    if (to.element == from.element && shift == 0)
        memcpy(to.data, from.data, (size_t)(count * element_bytes(to.element)));
    else if (element_bytes(from.element) == 1 && (to.element == ELEMENT_I16 || to.element == ELEMENT_U8))
        shift_bytes(to.data, to.element, from.data, from.element == ELEMENT_I8, count, (int16_t)shift);
    else if (from.element == ELEMENT_F32 && to.element == ELEMENT_BF16)
        convert_as(to.data, ELEMENT_BF16, from.data, ELEMENT_F32, count, shift);
    else
        convert_as(to.data, to.element, from.data, from.element, count, shift);
}

/* The last piece of a row overlaps the one before it. */
SIMD_INLINE void copy_in_pieces(struct pixels to, struct pixels from, int64_t count, int64_t bytes,
                                size_t piece)
{
    int64_t last = bytes - (int64_t)piece;

    for (int64_t pixel = 0; pixel < count; pixel++, to = pixels_at(to, 1, 0), from = pixels_at(from, 1, 0)) {
        for (int64_t at = 0; at < last; at += (int64_t)piece)
            memcpy((char *)to.data + at, (const char *)from.data + at, piece);
        memcpy((char *)to.data + last, (const char *)from.data + last, piece);
    }
}

/* The taps of a first layer are so few bytes that a call of memcpy() would cost more than their products. */
static void copy_rows(struct pixels to, struct pixels from, int64_t count, int64_t channels)
{
    int64_t size = element_bytes(to.element);
    int64_t bytes = channels * size;

    to = (struct pixels){ to.data, ELEMENT_U8, to.stride * size };
    from = (struct pixels){ from.data, ELEMENT_U8, from.stride * size };
    if (bytes >= (int64_t)sizeof(vf))
        copy_in_pieces(to, from, count, bytes, sizeof(vf));
    else if (bytes >= 16)
        copy_in_pieces(to, from, count, bytes, 16);
    else if (bytes >= 4)
        copy_in_pieces(to, from, count, bytes, 4);
    else if (bytes > 0)
        copy_in_pieces(to, from, count, bytes, 1);
}

void SIMD_NAME(pixels_copy)(struct pixels to, struct pixels from, int64_t count, int64_t channels,
                            float shift)
{
    if (to.stride == channels && from.stride == channels) {
        convert(to, from, count * channels, shift);
    } else if (to.element == from.element && shift == 0) {
        copy_rows(to, from, count, channels);
    } else {
        for (int64_t pixel = 0; pixel < count; pixel++)
            convert(pixels_at(to, pixel, 0), pixels_at(from, pixel, 0), channels, shift);
    }
}

enum {
    INTERLEAVE_PIXELS = 256
};

SIMD_INLINE void interleave_as(float *restrict mixed, const float *restrict planes, int64_t plane_stride,
                               int64_t count, int channels)
{
    for (int64_t pixel = 0; pixel < count; pixel++)
        for (int channel = 0; channel < channels; channel++)
            mixed[pixel * channels + channel] = planes[channel * plane_stride + pixel];
}

/* With a constant count of channels, the compiler makes shuffles of the loop. */
static void interleave(float *mixed, const float *planes, int64_t plane_stride, int64_t count,
                       int64_t channels)
{
    if (channels == 3)
        interleave_as(mixed, planes, plane_stride, count, 3);
    else
        interleave_as(mixed, planes, plane_stride, count, (int)channels);
}

void SIMD_NAME(pixels_interleave)(struct pixels to, struct pixels from, int64_t plane_stride, int64_t count,
                                  int64_t channels, float shift)
{
    float planes[PIXELS_MAX_PLANES * INTERLEAVE_PIXELS];
    float mixed[PIXELS_MAX_PLANES * INTERLEAVE_PIXELS];

    if (to.element == ELEMENT_F32 && from.element == ELEMENT_F32 && from.stride == 1 && shift == 0) {
        interleave(to.data, from.data, plane_stride, count, channels);
        return;
    }
    for (int64_t first = 0; first < count; first += INTERLEAVE_PIXELS) {
        int64_t part = MIN(INTERLEAVE_PIXELS, count - first);

        for (int64_t channel = 0; channel < channels; channel++) {
            struct pixels plane = { planes + channel * INTERLEAVE_PIXELS, ELEMENT_F32, 1 };

            SIMD_NAME(pixels_copy)(plane, pixels_at(from, first, channel * plane_stride), part, 1, 0);
        }
        interleave(mixed, planes, INTERLEAVE_PIXELS, part, channels);
        convert(pixels_at(to, first, 0), (struct pixels){ mixed, ELEMENT_F32 }, part * channels, shift);
    }
}

void SIMD_NAME(pixels_fill)(struct pixels to, int64_t count, float value)
{
    if (value == 0 || to.element == ELEMENT_U8) {
        memset(to.data, (int)value, (size_t)(count * element_bytes(to.element)));
        return;
    }
    for (int64_t index = 0; index < count; index += LANES)
        vf_store_element(to.data, to.element, index, vf_splat(value), count - index);
}

SIMD_INLINE void activate_as(struct pixels pixels, enum element element, int64_t count, int64_t channels,
                             struct activation activation)
{
    for (int64_t pixel = 0; pixel < count; pixel++) {
        int64_t index = pixel * pixels.stride;
        int64_t end = index + channels;

#pragma GCC unroll 2
        for (; index + LANES <= end; index += LANES) {
            vf value = vf_load_element(pixels.data, element, index, LANES);

            vf_store_element(pixels.data, element, index, vf_activate(activation, value), LANES);
        }
        if (index < end) {
            vf value = vf_load_element(pixels.data, element, index, end - index);

            vf_store_element(pixels.data, element, index, vf_activate(activation, value), end - index);
        }
    }
}

SIMD_INLINE void activate_with(enum activation_kind kind, struct pixels pixels, int64_t count,
                               int64_t channels, struct activation activation)
{
    activation.kind = kind;
    if (pixels.element == ELEMENT_BF16)
        activate_as(pixels, ELEMENT_BF16, count, channels, activation);
    else
        activate_as(pixels, ELEMENT_F32, count, channels, activation);
}

/* Clamps to [0, high] without widening. As signed integers, positive bf16 keep their order with NaN above
 * them all, and negative NaN lie between -infinity and zero. The compiler makes vectors of this loop. */
static void rectify_bf16(struct pixels pixels, int64_t count, int64_t channels, float high)
{
    const int16_t infinity = 0x7f80;
    int16_t most = (int16_t)(vf_round_to_bf16(vf_splat(high))[0] >> 16);

    for (int64_t pixel = 0; pixel < count; pixel++) {
        int16_t *row = (int16_t *)pixels.data + pixel * pixels.stride;

        for (int64_t index = 0; index < channels; index++) {
            int16_t bits = row[index];
            int16_t positive = MAX(bits, (int16_t)0);
            int16_t clamped = MIN(positive, most);

            row[index] = (int16_t)(bits & INT16_MAX) > infinity ? bits : clamped;
        }
    }
}

/* The kinds that follow most layers of some network get a loop of their own, with no branch in it. */
void SIMD_NAME(pixels_activate)(struct pixels pixels, int64_t count, int64_t channels,
                                struct activation activation)
{
    if (pixels.stride == channels) {
        channels *= count;
        count = 1;
    }
    if (pixels.element == ELEMENT_BF16 && activation.kind == ACTIVATION_RELU)
        rectify_bf16(pixels, count, channels, INFINITY);
    else if (pixels.element == ELEMENT_BF16 && activation.kind == ACTIVATION_CLIP && activation.alpha == 0 &&
             activation.beta > 0)
        rectify_bf16(pixels, count, channels, activation.beta);
    else if (activation.kind == ACTIVATION_RELU)
        activate_with(ACTIVATION_RELU, pixels, count, channels, activation);
    else if (activation.kind == ACTIVATION_CLIP)
        activate_with(ACTIVATION_CLIP, pixels, count, channels, activation);
    else if (activation.kind == ACTIVATION_SWISH)
        activate_with(ACTIVATION_SWISH, pixels, count, channels, activation);
    else if (activation.kind == ACTIVATION_HARD_SWISH)
        activate_with(ACTIVATION_HARD_SWISH, pixels, count, channels, activation);
    else if (activation.kind == ACTIVATION_LEAKY_RELU)
        activate_with(ACTIVATION_LEAKY_RELU, pixels, count, channels, activation);
    else if (activation.kind == ACTIVATION_GELU)
        activate_with(ACTIVATION_GELU, pixels, count, channels, activation);
    else
        activate_as(pixels, float_element(pixels.element), count, channels, activation);
}

SIMD_INLINE void finish_as(struct finish finish, enum element out, struct pixels sums, int64_t count,
                           int64_t channels)
{
    for (int64_t pixel = 0; pixel < count; pixel++) {
        const float *row = (const float *)sums.data + pixel * sums.stride;
        int64_t channel = 0;

#pragma GCC unroll 2
        for (; channel + LANES <= channels; channel += LANES)
            vf_finish(&finish, out, pixel, channel,
                      vf_load(row + channel) + vf_load_bias(&finish, channel, LANES), LANES);
        if (channel < channels) {
            int64_t left = channels - channel;

            vf_finish(&finish, out, pixel, channel,
                      vf_load_part(row + channel, left) + vf_load_bias(&finish, channel, left), left);
        }
    }
}

void SIMD_NAME(pixels_finish)(const struct finish *finish, struct pixels sums, int64_t count,
                              int64_t channels)
{
    if (finish->out.element == ELEMENT_BF16)
        finish_as(*finish, ELEMENT_BF16, sums, count, channels);
    else
        finish_as(*finish, ELEMENT_F32, sums, count, channels);
}

SIMD_INLINE bool are_finite_as(enum element element, struct pixels pixels, int64_t count, int64_t channels)
{
    const float largest_bf16 = 0x1.fep127F;
    vi finite = ~(vi){ 0 };

    for (int64_t pixel = 0; pixel < count; pixel++)
        for (int64_t at = 0; at < channels; at += LANES)
            finite &= vf_abs(vf_load_element(pixels.data, element, pixel * pixels.stride + at,
                                             channels - at)) <= largest_bf16;
    return vf_sum(__builtin_convertvector(~finite, vf)) == 0;
}

bool SIMD_NAME(pixels_are_finite)(struct pixels pixels, int64_t count, int64_t channels)
{
    if (pixels.stride == channels) {
        channels *= count;
        count = 1;
    }
    return pixels.element == ELEMENT_BF16 ? are_finite_as(ELEMENT_BF16, pixels, count, channels)
                                          : are_finite_as(ELEMENT_F32, pixels, count, channels);
}
