/* The method for channels that each see only themselves. A unit is a piece of a row of outputs. */
#include "engine/ops/conv/depthwise.h"

#include <math.h>

enum {
    PIECE_ELEMENTS = 16 << 10
};

static status *packed_bytes(const struct conv_filter *filter, const struct op_env *env, size_t *out_bytes)
{
    *out_bytes = (size_t)(filter->taps * filter->groups) * sizeof(float);
    return NULL;
}

static status *pack(const struct conv_filter *filter, const struct op_env *env,
                    const struct conv_weights *weights, void *packed)
{
    for (int64_t channel = 0; channel < filter->groups; channel++) {
        double zero = conv_weights_zero(weights, channel);

        for (int64_t tap = 0; tap < filter->taps; tap++)
            ((float *)packed)[tap * filter->groups + channel] =
                (float)(tensor_real(&weights->values, channel * filter->taps + tap) - zero);
    }
    return NULL;
}

static int64_t row_pieces(const struct conv_plan *plan)
{
    return divide_up(plan->window.axes[2].output, MAX(PIECE_ELEMENTS / plan->filter.groups, 16));
}

static status *lower(struct op_call *call, struct conv_plan *plan)
{
    const struct window_axis *axes = plan->window.axes;
    int64_t elements = divide_up(axes[2].output, row_pieces(plan)) * plan->filter.groups;

    if (dtype_is_integer(plan->filter.dtype))
        call->scratch_bytes = (size_t)elements * sizeof(int32_t);
    op_add_phase(call, OP_PARALLEL, plan->window.batch * axes[0].output * axes[1].output * row_pieces(plan),
                 (double)elements * ((double)plan->filter.taps * 4 * COST_FLOP_NS + 8 * COST_BYTE_NS));
    return NULL;
}

void depthwise_init(struct depthwise *row, const struct conv_job *job, int64_t first, int64_t count)
{
    const struct window_axis *axes = job->plan->window.axes;

    row->element = job->input.element;
    row->zero = (float)job->input_zero;
    row->width = axes[2].input;
    row->channels = job->plan->filter.groups;
    row->weights = job->weights;
    row->row_count = axes[0].taps * axes[1].taps;
    row->taps = axes[2].taps;
    row->stride = axes[2].stride;
    row->dilation = axes[2].dilation;
    row->left = window_start(&axes[2], first);
    row->count = count;
}

static void find_rows(const struct conv_job *job, const struct window_place *place, const void **out_rows)
{
    const struct window *window = &job->plan->window;
    const struct window_axis *axes = window->axes;

    for (int64_t front = 0; front < axes[0].taps; front++) {
        for (int64_t down = 0; down < axes[1].taps; down++) {
            int64_t z = window_start(&axes[0], place->at[0]) + front * axes[0].dilation;
            int64_t y = window_start(&axes[1], place->at[1]) + down * axes[1].dilation;

            *out_rows++ = window_is_inside(&axes[0], z) && window_is_inside(&axes[1], y)
                              ? pixels_at(job->input, window_input_row(window, place->image, z, y), 0).data
                              : NULL;
        }
    }
}

static void run_piece(const struct conv_job *job, int64_t pixel, int64_t count, void *scratch)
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
        SIMD_PICK(depthwise_row)(&row);
        conv_activate(job, pixel, count, 0, row.channels);
    }
}

static status *run(const struct conv_job *job, const struct op_work *work)
{
    int64_t width = job->plan->window.axes[2].output;
    int64_t pieces = row_pieces(job->plan);

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        int64_t x = share_start(width, pieces, unit % pieces);

        run_piece(job, unit / pieces * width + x, share_start(width, pieces, unit % pieces + 1) - x,
                  work->scratch);
    }
    return NULL;
}

const struct conv_method conv_depthwise = { "depthwise", packed_bytes, pack, lower, run };
