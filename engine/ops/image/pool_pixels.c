/* Pools channels-last pixels. A unit is one output pixel, or some of its channels if its window is large. */
#include "engine/kernels/conv/pool.h"
#include "engine/kernels/gemm/tensor_pixels.h"
#include "engine/ops/image/pool.h"

enum {
    LARGE_WINDOW_TAPS = 32,
    PART_CHANNELS = 64,
};

static int64_t window_taps(const struct window *window)
{
    int64_t taps = 1;

    for (int axis = 0; axis < WINDOW_AXES; axis++)
        taps *= MAX(MIN(window->axes[axis].taps, window->axes[axis].input), 1);
    return taps;
}

static int64_t part_channels(const struct pool_plan *plan)
{
    return window_taps(&plan->window) >= LARGE_WINDOW_TAPS ? MIN(PART_CHANNELS, plan->channels)
                                                           : plan->channels;
}

void pool_lower_pixels(struct op_call *call)
{
    const struct pool_plan *plan = call->state;
    int64_t pixels = plan->window.batch * window_outputs(&plan->window);
    int64_t channels = part_channels(plan);

    call->implementation = "pixels";
    op_add_phase(call, OP_PARALLEL, pixels * divide_up(plan->channels, channels),
                 (double)(window_taps(&plan->window) + 2) * (double)(channels + 16) * 2 * COST_BYTE_NS);
}

/* How many outputs from `x` on have a window that lies wholly in the row; at least one. */
static int64_t alike_outputs(const struct window_axis *axis, int64_t x)
{
    int64_t start = window_start(axis, x);
    int64_t room = axis->input - start - window_extent(axis);

    return start < 0 || room < 0 ? 1 : MIN(room / axis->stride + 1, axis->output - x);
}

/* Returns how many outputs it did, of at most `most`. */
static int64_t run_alike(const struct op_call *call, int64_t pixel, int64_t most, int64_t channel,
                         int64_t channels)
{
    const struct pool_plan *plan = call->state;
    const struct window_axis *axes = plan->window.axes;
    struct window_place place = window_place_of(&plan->window, pixel);
    struct pool_run run = {
        .step = axes[2].stride * plan->channels,
        .out = pixels_at(tensor_pixels(&call->outputs[0]), pixel, channel),
        .count = MIN(alike_outputs(&axes[2], place.at[2]), most),
        .channels = channels,
        .maximum = plan->kind == POOL_MAX,
        .divisor = 1,
    };
    int64_t pitch = plan->channels;
    int64_t first = channel;

    for (int axis = WINDOW_AXES - 1; axis >= 0; axis--) {
        struct pool_span span = pool_span_of(plan, axis, place.at[axis]);

        run.taps[axis] = span.taps;
        run.tap_strides[axis] = pitch * axes[axis].dilation;
        run.divisor *= (float)span.counted;
        first += span.first * pitch;
        pitch *= axes[axis].input;
    }
    run.input = pixels_at(tensor_pixels(&call->inputs[0]), 0, place.image * pitch + first);

    int64_t count = run.count;
    /* Without a stride, neighbouring outputs are just more channels, which fills the vectors. */
    if (run.step == channels) {
        run.channels *= count;
        run.count = 1;
    }
    SIMD_PICK(pool_pixels)(&run);
    return count;
}

void pool_run_pixels(const struct op_call *call, int64_t begin, int64_t end)
{
    const struct pool_plan *plan = call->state;
    int64_t pixels = plan->window.batch * window_outputs(&plan->window);
    int64_t channels = part_channels(plan);

    while (begin < end) {
        int64_t channel = begin / pixels * channels;

        begin +=
            run_alike(call, begin % pixels, end - begin, channel, MIN(channels, plan->channels - channel));
    }
}
