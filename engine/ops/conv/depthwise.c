/* The method for channels that each see only themselves. A unit is a piece of a row of outputs, or in a small
 * image some channels of a row. */
#include "engine/ops/conv/depthwise.h"

#include <math.h>

enum {
    PIECE_PRODUCTS = 144 << 10,
    /* Threads share out the channels of an image this small in the step before too, so each finds its input
     * in its own cache. */
    SMALL_IMAGE_PIXELS = 256,
    PART_CHANNELS = 64,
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

static int64_t part_channels(const struct conv_plan *plan)
{
    bool small = plan->window.batch * window_outputs(&plan->window) <= SMALL_IMAGE_PIXELS;

    return small ? MIN(PART_CHANNELS, plan->filter.groups) : plan->filter.groups;
}

static int64_t row_pieces(const struct conv_plan *plan)
{
    return divide_up(plan->window.axes[2].output,
                     MAX(PIECE_PRODUCTS / (part_channels(plan) * MAX(plan->filter.taps, 9)), 16));
}

static int64_t piece_count(const struct conv_plan *plan)
{
    return plan->window.batch * plan->window.axes[0].output * plan->window.axes[1].output * row_pieces(plan);
}

static status *lower(struct op_call *call, struct conv_plan *plan)
{
    int64_t elements = divide_up(plan->window.axes[2].output, row_pieces(plan)) * part_channels(plan);

    if (dtype_is_integer(plan->filter.dtype))
        call->scratch_bytes = (size_t)elements * sizeof(int32_t);
    op_add_phase(call, OP_PARALLEL, piece_count(plan) * divide_up(plan->filter.groups, part_channels(plan)),
                 (double)elements * ((double)plan->filter.taps * 2 * COST_FLOP_NS + 4 * COST_BYTE_NS));
    return NULL;
}

void depthwise_init(struct depthwise *row, const struct conv_job *job, int64_t first, int64_t count)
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

static void find_rows(const struct conv_job *job, const struct window_place *place, int64_t channel,
                      const void **out_rows)
{
    const struct window *window = &job->plan->window;
    const struct window_axis *axes = window->axes;
    bool transposed = job->plan->filter.transposed;

    for (int64_t front = 0; front < axes[0].taps; front++) {
        for (int64_t down = 0; down < axes[1].taps; down++) {
            int64_t z = window_source(&axes[0], transposed, place->at[0], front);
            int64_t y = window_source(&axes[1], transposed, place->at[1], down);

            *out_rows++ =
                z >= 0 && y >= 0
                    ? pixels_at(job->input, window_input_row(window, place->image, z, y), channel).data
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

static void run_piece(const struct conv_job *job, int64_t pixel, int64_t count, int64_t channel,
                      void *scratch)
{
    struct window_place place = window_place_of(&job->plan->window, pixel);
    struct depthwise row;

    depthwise_init(&row, job, place.at[2], count);
    row.channels = MIN(part_channels(job->plan), row.channels - channel);
    row.weights += channel;
    find_rows(job, &place, channel, row.rows);
    if (element_is_integer(job->input.element)) {
        struct pixels sums = { scratch, ELEMENT_I32, row.channels };
        struct requantize_block block = { sums, NULL, pixel, count, channel, row.channels };

        row.finish = (struct finish){ .out = sums, .low = -INFINITY, .high = INFINITY };
        SIMD_PICK(depthwise_row)(&row);
        SIMD_PICK(requantize)(&job->requantize, &block);
    } else {
        row.finish = finish_at(&job->finish, pixel, channel);
        if (job->plan->filter.transposed)
            spread_row(&job->plan->window.axes[2], place.at[2], &row);
        else
            SIMD_PICK(depthwise_row)(&row);
        conv_activate(job, pixel, count, channel, row.channels);
    }
}

static status *run(const struct conv_job *job, const struct op_work *work)
{
    int64_t width = job->plan->window.axes[2].output;
    int64_t pieces = row_pieces(job->plan);
    int64_t count = piece_count(job->plan);
    int64_t channels = part_channels(job->plan);

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        int64_t piece = unit % count;
        int64_t x = share_start(width, pieces, piece % pieces);

        run_piece(job, piece / pieces * width + x, share_start(width, pieces, piece % pieces + 1) - x,
                  unit / count * channels, work->scratch);
    }
    return NULL;
}

const struct conv_method conv_depthwise = { "depthwise", packed_bytes, pack, lower, run };
