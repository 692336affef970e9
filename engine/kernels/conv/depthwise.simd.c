#include "engine/kernels/conv/depthwise.h"

#include "engine/kernels/gemm/simd_pixels.h"

SIMD_INLINE vf load_input(const void *row, enum element element, float zero, int64_t index, int64_t count)
{
    vf value = vf_load_element(row, element, index, count);

    return element_is_integer(element) ? value - zero : value;
}

SIMD_INLINE enum element output_element(enum element input, const struct finish *finish)
{
    return element_is_integer(input) ? ELEMENT_I32 : float_element(finish->out.element);
}

/* Neighbouring outputs of one vector of channels. Their sums, and as many weights, fill the registers. */
enum {
    BLOCK_PIXELS = 7
};

struct block {
    vf sums[BLOCK_PIXELS];
    int64_t left; /* The input column under the first tap. */
    int64_t lanes;
};

/* Adds `taps` taps that lie side by side, for a stride of 1, so that each input is loaded once. */
SIMD_INLINE void add_adjacent_taps(const struct depthwise *job, enum element element, int taps,
                                   const void *row, const float *weights, int64_t left, struct block *block)
{
    vf loaded[BLOCK_PIXELS];

    UNROLLED
    for (int tap = 0; tap < taps; tap++)
        loaded[tap] = vf_load(weights + tap * job->tap_stride);
    UNROLLED
    for (int x = 0; x < BLOCK_PIXELS + taps - 1; x++) {
        if (__builtin_expect((uint64_t)(left + x) >= (uint64_t)job->width, 0))
            continue;
        vf input = load_input(row, element, job->zero, (left + x) * job->pixel_stride, LANES);

        UNROLLED
        for (int tap = MAX(x - BLOCK_PIXELS + 1, 0); tap < MIN(x + 1, taps); tap++)
            block->sums[x - tap] += input * loaded[tap];
    }
}

SIMD_INLINE void add_row(const struct depthwise *job, enum element element, const void *row,
                         const float *weights, struct block *block)
{
    int64_t tap = 0;

    if (job->stride == 1 && job->dilation == 1 && block->lanes >= LANES) {
        for (; tap + 7 <= job->taps; tap += 7)
            add_adjacent_taps(job, element, 7, row, weights + tap * job->tap_stride, block->left + tap,
                              block);
        for (; tap + 5 <= job->taps; tap += 5)
            add_adjacent_taps(job, element, 5, row, weights + tap * job->tap_stride, block->left + tap,
                              block);
    }
    for (; tap < job->taps; tap++) {
        vf weight = vf_load_part(weights + tap * job->tap_stride, block->lanes);
        int64_t x = block->left + tap * job->dilation;

        UNROLLED
        for (int pixel = 0; pixel < BLOCK_PIXELS; pixel++, x += job->stride)
            if (__builtin_expect((uint64_t)x < (uint64_t)job->width, 1))
                block->sums[pixel] +=
                    weight * load_input(row, element, job->zero, x * job->pixel_stride, block->lanes);
    }
}

SIMD_INLINE void any_block(const struct depthwise *job, enum element element, int64_t first, int64_t channel,
                           int64_t lanes)
{
    struct block block = { .left = job->left + first * job->stride, .lanes = lanes };

    UNROLLED
    for (int pixel = 0; pixel < BLOCK_PIXELS; pixel++)
        block.sums[pixel] = vf_load_bias(&job->finish, channel, lanes);
    for (int64_t row = 0; row < job->row_count; row++)
        if (job->rows[row])
            add_row(job, element, (const char *)job->rows[row] + channel * element_bytes(element),
                    job->weights + row * job->weights_row_stride + channel, &block);

    const struct finish finish = job->finish;
    UNROLLED
    for (int pixel = 0; pixel < BLOCK_PIXELS; pixel++)
        if (first + pixel < job->count)
            vf_finish(&finish, output_element(element, &finish), first + pixel, channel, block.sums[pixel],
                      lanes);
}

SIMD_INLINE void any_row(const struct depthwise *job, enum element element, int64_t first_channel)
{
    for (int64_t first = 0; first < job->count; first += BLOCK_PIXELS) {
        int64_t channel = first_channel;

        for (; channel + LANES <= job->channels; channel += LANES)
            any_block(job, element, first, channel, LANES);
        if (channel < job->channels)
            any_block(job, element, first, channel, job->channels - channel);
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
                strip.weights[row][tap] = vf_load(job->weights + (first_row + row) * job->weights_row_stride +
                                                  tap * job->tap_stride + channel);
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
