#include "engine/kernels/conv/depthwise.h"

#include "engine/kernels/conv/simd_pixels.h"

SIMD_INLINE vf load_input(const void *row, enum element element, float zero, int64_t index, int64_t count)
{
    vf value = vf_load_element(row, element, index, count);

    return element_is_integer(element) ? value - zero : value;
}

SIMD_INLINE enum element output_element(enum element input, const struct finish *finish)
{
    return element_is_integer(input) ? ELEMENT_I32 : float_element(finish->out.element);
}

/* `vectors` independent sums hide the latency of the additions. `count` is that of the last vector. */
SIMD_INLINE void any_pixel(const struct depthwise *job, enum element element, int vectors, int64_t pixel,
                           int64_t channel, int64_t count)
{
    vf sums[4];

    UNROLLED
    for (int vector = 0; vector < vectors; vector++)
        sums[vector] = vf_load_bias(&job->finish, channel + vector * LANES, count);
    for (int64_t row = 0; row < job->row_count; row++) {
        for (int64_t tap = 0; job->rows[row] && tap < job->taps; tap++) {
            int64_t x = job->left + pixel * job->stride + tap * job->dilation;
            const float *weights = job->weights + (row * job->taps + tap) * job->pixel_stride + channel;

            if ((uint64_t)x >= (uint64_t)job->width)
                continue;
            UNROLLED
            for (int vector = 0; vector < vectors; vector++)
                sums[vector] += vf_load_part(weights + vector * LANES, count) *
                                load_input(job->rows[row], element, job->zero,
                                           x * job->pixel_stride + channel + vector * LANES, count);
        }
    }
    UNROLLED
    for (int vector = 0; vector < vectors; vector++)
        vf_finish(&job->finish, output_element(element, &job->finish), pixel, channel + vector * LANES,
                  sums[vector], count);
}

SIMD_INLINE void any_row(const struct depthwise *job, enum element element, int64_t first_channel)
{
    for (int64_t pixel = 0; pixel < job->count; pixel++) {
        int64_t channel = first_channel;

        for (; channel + 4 * LANES <= job->channels; channel += 4 * LANES)
            any_pixel(job, element, 4, pixel, channel, LANES);
        for (; channel < job->channels; channel += LANES)
            any_pixel(job, element, 1, pixel, channel, job->channels - channel);
    }
}

/* Up to three input rows and their weights, for one vector of channels. */
struct strip {
    const void *rows[3];
    vf weights[3][3];
    int64_t stride;
    int64_t width;
    float zero;
};

/* What input column `x` adds to the sums of the outputs whose taps `first_tap` to `last_tap` lie on it. */
SIMD_INLINE void add_column(const struct strip *strip, enum element element, int rows, int64_t x,
                            int first_tap, int last_tap, int tap_step, vf sums[3])
{
    if (__builtin_expect((uint64_t)x >= (uint64_t)strip->width, 0))
        return;
    UNROLLED
    for (int row = 0; row < rows; row++) {
        vf input = load_input(strip->rows[row], element, strip->zero, x * strip->stride, LANES);

        UNROLLED
        for (int tap = first_tap; tap <= last_tap; tap += tap_step)
            sums[tap] += input * strip->weights[row][tap];
    }
}

/* Slides along the row, so that each input is loaded once. sums[tap] is the output that has `tap` next. */
SIMD_INLINE void slide(const struct strip *strip, enum element element, enum element out, int rows,
                       int stride, int64_t left, int64_t count, const struct finish *finish)
{
    vf bias = vf_load_bias(finish, 0, LANES);
    vf sums[3] = { bias, bias, bias };

    add_column(strip, element, rows, left, 0, 0, 1, sums);
    sums[1] = sums[0];
    sums[0] = bias;
    if (stride == 1) {
        add_column(strip, element, rows, left + 1, 0, 1, 1, sums);
        sums[2] = sums[1];
        sums[1] = sums[0];
    }
    for (int64_t pixel = 0; pixel < count; pixel++) {
        if (stride == 2) {
            add_column(strip, element, rows, left + 2 * pixel + 1, 1, 1, 1, sums);
            sums[2] = sums[1];
        }
        sums[0] = bias;
        add_column(strip, element, rows, left + stride * pixel + 2, 0, 2, stride, sums);
        vf_store_element(finish->out.data, out, pixel * finish->out.stride,
                         vf_clamp(sums[2], finish->low, finish->high), LANES);
        sums[2] = sums[1];
        sums[1] = sums[0];
    }
}

SIMD_INLINE void three_taps(const struct depthwise *job, enum element element, enum element out, int rows,
                            int stride, int first_row)
{
    for (int64_t channel = 0; channel + LANES <= job->channels; channel += LANES) {
        const struct finish finish = finish_at(&job->finish, 0, channel);
        struct strip strip;

        strip.stride = job->pixel_stride;
        strip.width = job->width;
        strip.zero = job->zero;
        UNROLLED
        for (int row = 0; row < rows; row++) {
            strip.rows[row] = (const char *)job->rows[first_row + row] + channel * element_bytes(element);
            UNROLLED
            for (int tap = 0; tap < 3; tap++)
                strip.weights[row][tap] =
                    vf_load(job->weights + ((first_row + row) * 3 + tap) * job->pixel_stride + channel);
        }
        slide(&strip, element, out, rows, stride, job->left, job->count, &finish);
    }
}

SIMD_INLINE void three_taps_as(const struct depthwise *job, enum element element, enum element out, int rows,
                               int first_row)
{
    if (rows == 3 && job->stride == 1)
        three_taps(job, element, out, 3, 1, first_row);
    else if (rows == 3)
        three_taps(job, element, out, 3, 2, first_row);
    else if (job->stride == 1)
        three_taps(job, element, out, 2, 1, first_row);
    else
        three_taps(job, element, out, 2, 2, first_row);
}

SIMD_INLINE void row_as(const struct depthwise *job, enum element element)
{
    bool slides = job->row_count == 3 && job->taps == 3 && job->dilation == 1 && job->stride <= 2 &&
                  !job->finish.residual.data && job->rows[1] && (job->rows[0] || job->rows[2]);
    int64_t done = 0;

    if (slides) {
        int rows = job->rows[0] && job->rows[2] ? 3 : 2;

        if (output_element(element, &job->finish) == ELEMENT_BF16)
            three_taps_as(job, element, ELEMENT_BF16, rows, !job->rows[0]);
        else
            three_taps_as(job, element, element_is_integer(element) ? ELEMENT_I32 : ELEMENT_F32, rows,
                          !job->rows[0]);
        done = job->channels / LANES * LANES;
    }
    if (done < job->channels)
        any_row(job, element, done);
}

void SIMD_NAME(depthwise_row)(const struct depthwise *job)
{
    if (job->element == ELEMENT_F32)
        row_as(job, ELEMENT_F32);
    else if (job->element == ELEMENT_BF16)
        row_as(job, ELEMENT_BF16);
    else
        row_as(job, job->element == ELEMENT_U8 ? ELEMENT_U8 : ELEMENT_I8);
}
