/* The method for f64, and for a layer without input channels, whose output is its bias. A unit is a pixel. */
#include "engine/methods/conv.h"

#include <string.h>

static bool accepts(struct filter *filter, const struct filter_weights *weights, const struct op_env *env)
{
    return filter->kind != FILTER_GEMM &&
           (filter->dtype == DTYPE_F64 || filter->channels == 0 || filter->columns == 0 || filter->taps == 0);
}

static status *packed_bytes(const struct filter *filter, const struct op_env *env, size_t *out_bytes)
{
    *out_bytes = (size_t)(filter_outputs(filter) * filter_depth(filter)) * sizeof(double);
    return NULL;
}

/* As [output channel][tap][channel]. */
static status *pack(const struct filter *filter, const struct op_env *env,
                    const struct filter_weights *weights, void *packed)
{
    const double *from = weights->values.data;
    double *to = packed;

    for (int64_t out = 0; out < filter_outputs(filter); out++) {
        int64_t first_channel = out / filter->columns * filter->channels;

        for (int64_t tap = 0; tap < filter->taps; tap++) {
            for (int64_t channel = 0; channel < filter->channels; channel++) {
                int64_t pair = filter->transposed
                                   ? (first_channel + channel) * filter->columns + out % filter->columns
                                   : out * filter->channels + channel;

                *to++ = from[pair * filter->taps + tap];
            }
        }
    }
    return NULL;
}

static status *plan_plain(struct method_plan *plan, const struct op_env *env, struct arena *arena)
{
    const struct filter *filter = &plan->filter;

    plan->grid = (struct grid){ .blocks = conv_pixels(plan), .tiles = 1, .slices = 1 };
    plan->cost_ns = (double)(conv_pixels(plan) * filter_outputs(filter)) *
                    (double)(filter_depth(filter) + filter->taps) * COST_SCALAR_NS;
    plan->scratch_bytes = (size_t)filter_outputs(filter) * sizeof(double);
    return NULL;
}

/* The input pixel that a tap brings to an output, or -1. */
static int64_t source_pixel(const struct method_plan *plan, const struct window_place *place, int64_t tap)
{
    int64_t at[WINDOW_AXES];

    for (int index = WINDOW_AXES - 1; index >= 0; index--) {
        const struct window_axis *axis = &plan->window.axes[index];

        at[index] = window_source(axis, plan->filter.transposed, place->at[index], tap % axis->taps);
        if (at[index] < 0)
            return -1;
        tap /= axis->taps;
    }
    return window_input_row(&plan->window, place->image, at[0], at[1]) + at[2];
}

static void add_products(const struct method_job *job, int64_t pixel, double *sums)
{
    const struct filter *filter = &job->plan->filter;
    struct window_place place = window_place_of(&job->plan->window, pixel);

    for (int64_t tap = 0; filter->channels > 0 && tap < filter->taps; tap++) {
        int64_t source = source_pixel(job->plan, &place, tap);

        for (int64_t out = 0; source >= 0 && out < filter_outputs(filter); out++) {
            const double *weights =
                (const double *)job->weights + (out * filter->taps + tap) * filter->channels;
            const double *inputs = (const double *)job->input.data +
                                   (source * filter->groups + out / filter->columns) * filter->channels;
            double sum = 0;

#pragma omp simd reduction(+ : sum)
            for (int64_t channel = 0; channel < filter->channels; channel++)
                sum += inputs[channel] * weights[channel];
            sums[out] += sum;
        }
    }
}

static status *run(const struct method_job *job, struct unit_range range)
{
    int64_t outputs = filter_outputs(&job->plan->filter);
    size_t bytes = (size_t)outputs * sizeof(double);
    const void *zeroes = memset(range.scratch, 0, bytes);

    for (int64_t pixel = range.begin; pixel < range.end; pixel++) {
        if (job->plan->filter.dtype == DTYPE_F64) {
            double *sums = (double *)job->finish.out.data + pixel * outputs;

            memcpy(sums, job->finish.bias ? job->finish.bias : zeroes, bytes);
            add_products(job, pixel, sums);
        } else {
            conv_finish(job, (struct pixels){ range.scratch, ELEMENT_F32, outputs }, pixel, 1, 0, outputs);
        }
    }
    return NULL;
}

const struct method conv_plain = {
    .name = "plain",
    .backend = BACKEND_OWN,
    .accepts = accepts,
    .packed_bytes = packed_bytes,
    .pack = pack,
    .plan = plan_plain,
    .run = run,
};
