/* The method for channels that each see only themselves. A block of the grid is a run of a row of outputs. */
#include "engine/methods/conv_depthwise.h"

#include <math.h>

enum {
    RUN_PRODUCTS = 144 << 10,
};

static bool accepts(struct filter *filter, const struct filter_weights *weights, const struct op_env *env)
{
    const struct window_axis *axes = filter->axes;
    bool slides =
        !filter->transposed || (axes[0].dilation == 1 && axes[1].dilation == 1 && axes[2].dilation == 1);
    bool is_exact = filter->element != ELEMENT_I8 || filter->taps <= DEPTHWISE_MAX_INTEGER_TAPS;

    filter->element = ELEMENT_F32;
    return filter->kind == FILTER_DEPTHWISE && slides && is_exact &&
           axes[0].taps * axes[1].taps <= DEPTHWISE_MAX_ROWS;
}

static status *packed_bytes(const struct filter *filter, const struct op_env *env, size_t *out_bytes)
{
    *out_bytes = (size_t)(filter->taps * filter->groups) * sizeof(float);
    return NULL;
}

static status *pack(const struct filter *filter, const struct op_env *env,
                    const struct filter_weights *weights, void *packed)
{
    for (int64_t channel = 0; channel < filter->groups; channel++) {
        double zero = filter_weights_zero(weights, channel);

        for (int64_t tap = 0; tap < filter->taps; tap++)
            ((float *)packed)[tap * filter->groups + channel] =
                (float)(tensor_real(&weights->values, channel * filter->taps + tap) - zero);
    }
    return NULL;
}

static int64_t runs_in_row(const struct method_plan *plan)
{
    return divide_up(plan->window.axes[2].output,
                     MAX(RUN_PRODUCTS / (plan->filter.groups * MAX(plan->filter.taps, 9)), 16));
}

static int64_t run_count(const struct method_plan *plan)
{
    return plan->window.batch * plan->window.axes[0].output * plan->window.axes[1].output * runs_in_row(plan);
}

static status *plan_depthwise(struct method_plan *plan, const struct op_env *env, struct arena *arena)
{
    int64_t width = divide_up(plan->window.axes[2].output, runs_in_row(plan));

    if (dtype_is_integer(plan->filter.dtype))
        plan->scratch_bytes = (size_t)(width * plan->filter.groups) * sizeof(int32_t);
    plan->grid = grid_new(run_count(plan), 1, width, 1);
    plan->cost_ns = (double)(conv_pixels(plan) * plan->filter.groups) *
                    ((double)plan->filter.taps * 2 * COST_FLOP_NS + 4 * COST_BYTE_NS);
    return NULL;
}

void depthwise_init(struct depthwise *row, const struct method_job *job, int64_t first, int64_t count)
{
    const struct window_axis *axes = job->plan->window.axes;

    row->element = job->input.element;
    row->zero = (float)job->input_zero;
    row->width = axes[2].input;
    row->channels = row->pixel_stride = job->plan->filter.groups;
    row->weights = job->weights;
    row->weights_row_stride = axes[2].taps * row->channels;
    row->tap_stride = row->channels;
    row->row_count = axes[0].taps * axes[1].taps;
    row->taps = axes[2].taps;
    row->stride = axes[2].stride;
    row->dilation = axes[2].dilation;
    row->left = window_start(&axes[2], first);
    row->count = count;
}

static void find_rows(const struct method_job *job, const struct window_place *place, const void **out_rows)
{
    const struct window *window = &job->plan->window;
    const struct window_axis *axes = window->axes;
    bool transposed = job->plan->filter.transposed;

    for (int64_t front = 0; front < axes[0].taps; front++) {
        for (int64_t down = 0; down < axes[1].taps; down++) {
            int64_t z = window_source(&axes[0], transposed, place->at[0], front);
            int64_t y = window_source(&axes[1], transposed, place->at[1], down);

            *out_rows++ = z >= 0 && y >= 0
                              ? pixels_at(job->input, window_input_row(window, place->image, z, y), 0).data
                              : NULL;
        }
    }
}

/* Every stride'th output of a transposed row is an ordinary convolution with every stride'th tap, backwards.
 */
static void spread_row(const struct window_axis *axis, int64_t first, const struct depthwise *row)
{
    struct depthwise phase = *row;

    phase.stride = 1;
    phase.dilation = -1;
    phase.tap_stride *= axis->stride;
    for (int64_t offset = 0; offset < MIN(axis->stride, row->count); offset++) {
        int64_t first_tap = (first + offset + axis->pad_begin) % axis->stride;

        phase.weights = row->weights + MIN(first_tap, axis->taps) * row->tap_stride;
        phase.taps = divide_up(MAX(axis->taps - first_tap, 0), axis->stride);
        phase.left = (first + offset + axis->pad_begin) / axis->stride;
        phase.count = divide_up(row->count - offset, axis->stride);
        phase.finish = finish_at(&row->finish, offset, 0);
        phase.finish.out.stride *= axis->stride;
        phase.finish.residual.stride *= axis->stride;
        SIMD_PICK(depthwise_row)(&phase);
    }
}

static void filter_run(const struct method_job *job, int64_t pixel, int64_t count, void *scratch)
{
    struct window_place place = window_place_of(&job->plan->window, pixel);
    struct depthwise row;

    depthwise_init(&row, job, place.at[2], count);
    find_rows(job, &place, row.rows);
    if (element_is_integer(job->input.element)) {
        struct pixels sums = { scratch, ELEMENT_I32, row.channels };
        struct requantize_block block = { sums, NULL, pixel, count, 0, row.channels };

        row.finish = (struct finish){ .out = sums, .low = -INFINITY, .high = INFINITY };
        SIMD_PICK(depthwise_row)(&row);
        SIMD_PICK(requantize)(&job->requantize, &block);
    } else {
        row.finish = finish_at(&job->finish, pixel, 0);
        if (job->plan->filter.transposed)
            spread_row(&job->plan->window.axes[2], place.at[2], &row);
        else
            SIMD_PICK(depthwise_row)(&row);
        conv_activate(job, pixel, count, 0, row.channels);
    }
}

static status *run(const struct method_job *job, struct unit_range range)
{
    const struct method_plan *plan = job->plan;
    int64_t width = plan->window.axes[2].output;
    int64_t in_row = runs_in_row(plan);

    for (struct piece piece; grid_next(&plan->grid, &range, &piece);) {
        int64_t index = piece.block;
        struct span whole = deal_rows(width, 1, in_row, index % in_row, index % in_row + 1);
        struct span part = piece_rows(&plan->grid, &piece, whole.count, 1);

        if (part.count > 0)
            filter_run(job, index / in_row * width + whole.first + part.first, part.count, range.scratch);
    }
    return NULL;
}

const struct method conv_depthwise = {
    .name = "depthwise",
    .backend = BACKEND_OWN,
    .accepts = accepts,
    .packed_bytes = packed_bytes,
    .pack = pack,
    .plan = plan_depthwise,
    .run = run,
};
