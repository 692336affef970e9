/* The methods for convolutions, and what they share. */
#pragma once

#include "engine/methods/method.h"

extern const struct method conv_onednn_matmul;
extern const struct method conv_onednn_winograd;
extern const struct method conv_onednn;
extern const struct method conv_direct;
extern const struct method conv_winograd;
extern const struct method conv_depthwise;
extern const struct method conv_plain;

/* Whether Winograd's method beats the layer's first one at this size. */
bool winograd_pays(const struct filter *filter, const struct window *window);

static inline int64_t conv_pixels(const struct method_plan *plan)
{
    return plan->window.batch * window_outputs(&plan->window);
}

/* Whether each output pixel sees just the input pixel at its own place. */
static inline bool conv_is_pointwise(const struct method_plan *plan)
{
    for (int index = 0; index < WINDOW_AXES; index++) {
        const struct window_axis *axis = &plan->window.axes[index];

        if (axis->taps != 1 || axis->stride != 1 || axis->pad_begin != 0 || axis->output != axis->input)
            return false;
    }
    return !plan->planar;
}

/* As the textbook counts them. */
static inline double conv_flops(const struct method_plan *plan)
{
    const struct window *window = &plan->window;
    int64_t pixels = plan->filter.transposed ? window_inputs(window) : window_outputs(window);

    return 2.0 * (double)(window->batch * pixels) * (double)filter_outputs(&plan->filter) *
           (double)filter_depth(&plan->filter);
}

/* What integer inputs get added on their way to filter_input_element(). */
static inline int32_t conv_input_shift(const struct method_job *job)
{
    if (job->plan->filter.element == ELEMENT_I16)
        return -job->input_zero;
    return job->input.element == ELEMENT_I8 ? 128 : 0;
}

/* Applies the job's late activation to a block of its output. */
static inline void conv_activate(const struct method_job *job, int64_t first_pixel, int64_t count,
                                 int64_t first_channel, int64_t channels)
{
    struct pixels block = pixels_at(job->finish.out, first_pixel, first_channel);

    if (job->late_activation.kind != ACTIVATION_NONE)
        SIMD_PICK(pixels_activate)(block, count, channels, job->late_activation);
}

/* The whole epilogue, from f32 sums to a block of the output. */
static inline void conv_finish(const struct method_job *job, struct pixels sums, int64_t first_pixel,
                               int64_t count, int64_t first_channel, int64_t channels)
{
    struct finish finish = finish_at(&job->finish, first_pixel, first_channel);

    SIMD_PICK(pixels_finish)(&finish, sums, count, channels);
    conv_activate(job, first_pixel, count, first_channel, channels);
}

/* Packed integers start with two terms for each output channel: the sums of the weights less their zero
 * point, and then those zero points. */
static inline size_t conv_terms_bytes(const struct filter *filter)
{
    size_t bytes = 2 * (size_t)filter_outputs(filter) * sizeof(int32_t);

    return element_is_integer(filter->element) ? align_up(bytes, BUFFER_ALIGNMENT) : 0;
}

/* `terms` starts with the sums of the weights as signed bytes. */
static inline void conv_complete_terms(const struct filter *filter, const struct filter_weights *weights,
                                       int32_t *terms)
{
    for (int64_t output = 0; output < filter_outputs(filter); output++) {
        int32_t zero = filter_weights_zero(weights, output) - (filter->dtype == DTYPE_U8 ? 128 : 0);

        terms[output] = (int32_t)(terms[output] - zero * filter_depth(filter));
        terms[filter_outputs(filter) + output] = zero;
    }
}

/* A copy of the job that corrects its sums by those terms. */
static inline struct method_job conv_job_with_terms(const struct method_job *job)
{
    const struct filter *filter = &job->plan->filter;
    struct method_job copy = *job;

    if (element_is_integer(filter->element)) {
        copy.requantize.column_sums = job->weights;
        copy.requantize.weight_zeros =
            filter->has_zeros ? copy.requantize.column_sums + filter_outputs(filter) : NULL;
        copy.requantize.input_zero = job->input_zero + conv_input_shift(job);
    }
    return copy;
}
