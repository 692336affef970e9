#include "engine/methods/conv_onednn_bands.h"

#include <string.h>

enum {
    BAND_BYTES = 160 << 10, /* Of output: twenty microseconds, beside two for the call. */
    MAX_ROW_ELEMENTS = 1 << 20,
};

struct band {
    struct span rows;
    int64_t first_input_row;
    const struct primitive *primitive;
};

static bool fits(const struct method_plan *plan)
{
    const struct window_axis *axes = plan->window.axes;

    /* Every window must meet the image. */
    for (const struct window_axis *axis = axes + 1; axis < axes + WINDOW_AXES; axis++)
        if (axis->input == 0 || axis->pad_begin >= axis->taps || axis->dilation != 1 ||
            axis->stride > axis->taps || window_start(axis, axis->output - 1) >= axis->input)
            return false;
    return plan->input == plan->filter.element && !plan->has_residual && plan->output == plan->input &&
           axes[2].input * plan->filter.groups <= MAX_ROW_ELEMENTS;
}

/* Sets the geometry of one axis of a band, and returns its first input. */
static int64_t cut_axis(const struct window_axis *axis, struct span outputs, int index,
                        struct convolution_band *band)
{
    int64_t begin = window_start(axis, outputs.first);
    int64_t end = window_start(axis, outputs.first + outputs.count - 1) + axis->taps;

    band->outputs[index] = outputs.count;
    band->strides[index] = axis->stride;
    band->pads_begin[index] = MAX(-begin, 0);
    band->pads_end[index] = MAX(end - axis->input, 0);
    /* A row keeps the inputs that no window reaches. */
    band->inputs[index] = (index == 1 ? axis->input : MIN(end, axis->input)) - MAX(begin, 0);
    return MAX(begin, 0);
}

status *bands_plan(struct method_plan *plan, const struct convolution *tile, const struct op_env *env,
                   struct arena *arena)
{
    const struct window_axis *axes = plan->window.axes;
    int64_t outputs = window_outputs(&plan->window) * plan->filter.groups;
    int64_t count =
        MIN(round_up(divide_up(outputs * element_bytes(plan->output), BAND_BYTES), 2), axes[1].output);
    struct convolution_band key = { .tile = *tile, .has_bias = plan->has_bias };
    struct primitive *primitive = NULL;
    struct band *bands = NULL;

    if (!fits(plan))
        return NULL;
    TRY_ALLOC(bands = ARENA_NEW(arena, struct band, (size_t)count));
    cut_axis(&axes[2], (struct span){ 0, axes[2].output }, 1, &key);
    for (struct band *band = bands; band < bands + count; band++) {
        struct convolution_band before = key;

        band->rows = deal_rows(axes[1].output, 1, count, band - bands, band - bands + 1);
        band->first_input_row = cut_axis(&axes[1], band->rows, 0, &key);
        if (memcmp(&key, &before, sizeof key) != 0) {
            status *failure = convolution_acquire_band(env->code_cache, &key, &primitive);

            if (status_code(failure) == STATUS_UNSUPPORTED) {
                status_free(failure);
                return NULL;
            }
            TRY(failure);
            TRY(primitive_hold_take(arena, primitive));
            plan->scratch_bytes = MAX(plan->scratch_bytes, primitive->scratchpad_bytes);
            plan->implementation = primitive->name;
        }
        band->primitive = primitive;
    }
    plan->detail = bands;
    plan->grid = (struct grid){ .blocks = plan->window.batch, .tiles = count, .slices = 1 };
    plan->cost_ns = (double)(plan->window.batch * outputs) *
                    ((double)plan->filter.taps * 2 * COST_FLOP_NS + 8 * COST_BYTE_NS);
    return NULL;
}

status *bands_run(const struct method_job *job, struct unit_range range)
{
    const struct method_plan *plan = job->plan;
    int64_t width = plan->window.axes[2].output;

    for (int64_t unit = range.begin; unit < range.end; unit++) {
        const struct band *band = (const struct band *)plan->detail + unit % plan->grid.tiles;
        int64_t image = unit / plan->grid.tiles;
        struct pixels out =
            pixels_at(job->finish.out, image * window_outputs(&plan->window) + band->rows.first * width, 0);
        struct primitive_operands operands = {
            .source =
                pixels_at(job->input, window_input_row(&plan->window, image, 0, band->first_input_row), 0)
                    .data,
            .weights = job->weights,
            .bias = job->finish.bias,
            .destination = out.data,
            .scratchpad = range.scratch,
        };

        TRY(primitive_run(band->primitive, &operands));
        if (plan->activation.kind != ACTIVATION_NONE)
            SIMD_PICK(pixels_activate)(out, band->rows.count * width, out.stride, plan->activation);
    }
    return NULL;
}
