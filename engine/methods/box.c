#include "engine/methods/box.h"

#include "engine/kernels/gemm/panel.h"

#include <string.h>

static int64_t span_of(const struct window_axis *axis, int64_t outputs)
{
    return (outputs - 1) * axis->stride + window_extent(axis);
}

bool box_gathers(const struct filter *filter, const struct window_axis *axis, int64_t outputs)
{
    return filter->transposed || outputs * axis->taps < span_of(axis, outputs);
}

int64_t box_places(const struct window_axis *axis, bool gathered, int64_t outputs)
{
    return gathered ? outputs * axis->taps : span_of(axis, outputs);
}

/* The input, or a place in the padding, that is staged at `place` for the outputs from `first` on. */
static int64_t place_source(const struct method_plan *plan, const struct box *box, int index, int64_t first,
                            int64_t place)
{
    const struct window_axis *axis = &plan->window.axes[index];

    if (!box->axes[index].gathered)
        return window_start(axis, first) + place;
    return window_source(axis, plan->filter.transposed, first + place / axis->taps, place % axis->taps);
}

static bool reads_in_place(const struct method_plan *plan)
{
    const struct filter *filter = &plan->filter;

    for (int index = 0; index < WINDOW_AXES; index++) {
        const struct window_axis *axis = &plan->window.axes[index];

        if (axis->pad_begin > 0 || span_of(axis, axis->output) > axis->input)
            return false;
    }
    return !plan->planar && !filter->transposed && plan->input == filter_input_element(filter) &&
           filter_segment_taps(filter) * filter->channels * element_bytes(plan->input) % PANEL_WORD_BYTES ==
               0;
}

void box_init(struct box *box, const struct method_plan *plan, enum box_layout layout, int64_t rows,
              int64_t width)
{
    const struct filter *filter = &plan->filter;
    const int64_t outputs[WINDOW_AXES] = { 1, rows, width };
    int64_t pitch = filter->channels * element_bytes(filter_input_element(filter));

    box->staged = layout == BOX_DENSE || !reads_in_place(plan);
    if (!box->staged)
        pitch *= filter->groups;
    for (int index = WINDOW_AXES - 1; index >= 0; index--) {
        const struct window_axis *axis = &plan->window.axes[index];
        bool gathered = box->staged && box_gathers(filter, axis, outputs[index]);

        box->axes[index] = (struct box_axis){ gathered, pitch, pitch * (gathered ? axis->taps : axis->stride),
                                              pitch * (gathered ? 1 : axis->dilation) };
        pitch *= box->staged ? box_places(axis, gathered, outputs[index]) : axis->input;
        /* A segment is read in whole words, so a word of zeroes follows each row. */
        if (box->staged && layout != BOX_DENSE && index == WINDOW_AXES - 1)
            pitch = round_up(pitch + PANEL_WORD_BYTES, BUFFER_ALIGNMENT);
    }
    box->staged_bytes = box->staged ? align_up((size_t)pitch + PANEL_WORD_BYTES, BUFFER_ALIGNMENT) : 0;
}

/* One row of the input on its way to the stage. */
struct row {
    struct pixels from; /* Absent in the padding. */
    struct pixels to;
    int64_t plane_stride; /* Only for planes. */
    float shift;
    float padding;
    bool transposed;
};

/* Stages `count` inputs that start at `x` and lie `step` apart. */
static void stage_run(const struct row *row, const struct window_axis *axis, int64_t x, int64_t step,
                      int64_t place, int64_t count)
{
    int64_t channels = row->to.stride;
    int64_t begin = MIN(divide_up(MAX(-x, 0), step), count);
    int64_t end = row->from.data ? CLAMP(divide_up(MAX(axis->input - x, 0), step), begin, count) : begin;
    struct pixels to = pixels_at(row->to, place + begin, 0);

    if (begin > 0)
        SIMD_PICK(pixels_fill)(pixels_at(row->to, place, 0), begin * channels, row->padding);
    if (end < count)
        SIMD_PICK(pixels_fill)(pixels_at(row->to, place + end, 0), (count - end) * channels, row->padding);
    if (begin == end)
        return;

    struct pixels from = pixels_at(row->from, x + begin * step, 0);
    from.stride *= step;
    if (row->plane_stride)
        SIMD_PICK(pixels_interleave)(to, from, row->plane_stride, end - begin, channels, row->shift);
    else
        SIMD_PICK(pixels_copy)(to, from, end - begin, channels, row->shift);
}

static void stage_row(const struct row *row, const struct window_axis *axis, bool gathered, int64_t first,
                      int64_t width)
{
    int64_t x = window_start(axis, first);
    int64_t places = box_places(axis, gathered, width);

    if (row->transposed)
        for (int64_t place = 0; place < places; place++)
            stage_run(row, axis, window_source(axis, true, first + place / axis->taps, place % axis->taps), 1,
                      place, 1);
    else if (!gathered || axis->taps == 1)
        stage_run(row, axis, x, gathered ? axis->stride : 1, 0, places);
    else
        for (int64_t output = 0; output < width; output++)
            stage_run(row, axis, x + output * axis->stride, axis->dilation, output * axis->taps, axis->taps);
    memset(pixels_at(row->to, places, 0).data, 0, PANEL_WORD_BYTES);
}

static struct pixels input_row(const struct method_job *job, int64_t image, int64_t z, int64_t y,
                               int64_t group)
{
    const struct method_plan *plan = job->plan;
    struct pixels input = job->input;

    if (!window_is_inside(&plan->window.axes[0], z) || !window_is_inside(&plan->window.axes[1], y))
        return (struct pixels){ 0 };
    if (plan->planar) {
        image *= input.stride;
        input.stride = 1;
    }
    return pixels_at(input, window_input_row(&plan->window, image, z, y), group * plan->filter.channels);
}

static struct row row_for(const struct method_job *job)
{
    const struct method_plan *plan = job->plan;

    return (struct row){
        .to = { NULL, filter_input_element(&plan->filter), plan->filter.channels },
        .plane_stride = plan->planar ? window_inputs(&plan->window) : 0,
        .shift = (float)conv_input_shift(job),
        .padding = (float)(job->input_zero + conv_input_shift(job)),
        .transposed = plan->filter.transposed,
    };
}

const void *box_open(const struct box *box, const struct method_job *job, const struct block *block,
                     int64_t group, void *stage)
{
    const struct method_plan *plan = job->plan;
    const struct window_axis *axes = plan->window.axes;
    const struct window_place *first = &block->first;

    if (!box->staged) {
        struct pixels start = input_row(job, first->image, window_start(&axes[0], first->at[0]),
                                        window_start(&axes[1], first->at[1]), group);

        return pixels_at(start, window_start(&axes[2], first->at[2]), 0).data;
    }
    struct row row = row_for(job);
    for (int64_t z = 0; z < box_places(&axes[0], box->axes[0].gathered, 1); z++) {
        for (int64_t y = 0; y < box_places(&axes[1], box->axes[1].gathered, block->rows); y++) {
            row.from = input_row(job, first->image, place_source(plan, box, 0, first->at[0], z),
                                 place_source(plan, box, 1, first->at[1], y), group);
            row.to.data = (char *)stage + z * box->axes[0].pitch_bytes + y * box->axes[1].pitch_bytes;
            stage_row(&row, &axes[2], box->axes[2].gathered, first->at[2], block->width);
        }
    }
    return stage;
}

static bool run_is_finite(const struct method_plan *plan, struct pixels run, int64_t count)
{
    if (!plan->planar)
        return SIMD_PICK(pixels_are_finite)(run, count, plan->filter.channels);
    run.stride = window_inputs(&plan->window);
    return SIMD_PICK(pixels_are_finite)(run, plan->filter.channels, count);
}

bool box_is_finite(const struct method_job *job, const struct block *block, int64_t group)
{
    const int64_t outputs[WINDOW_AXES] = { 1, block->rows, block->width };
    int64_t begin[WINDOW_AXES];
    int64_t end[WINDOW_AXES];

    for (int index = 0; index < WINDOW_AXES; index++) {
        const struct window_axis *axis = &job->plan->window.axes[index];
        int64_t start = window_start(axis, block->first.at[index]);

        begin[index] = MAX(start, 0);
        end[index] = MIN(start + span_of(axis, outputs[index]), axis->input);
        if (begin[index] >= end[index])
            return true;
    }
    for (int64_t z = begin[0]; z < end[0]; z++) {
        for (int64_t y = begin[1]; y < end[1]; y++) {
            struct pixels row = input_row(job, block->first.image, z, y, group);

            if (!run_is_finite(job->plan, pixels_at(row, begin[2], 0), end[2] - begin[2]))
                return false;
        }
    }
    return true;
}

/* Stages one row of taps for `count` outputs that lie side by side, to rows that are `stride` apart. */
static void gather_run(struct row row, const struct window_axis *axis, int64_t first, int64_t count,
                       int64_t stride)
{
    struct pixels to = { row.to.data, row.to.element, stride };
    bool taps_adjoin =
        row.from.data && row.from.stride == row.to.stride && (axis->dilation == 1 || axis->taps == 1);

    for (int64_t done = 0; done < count;) {
        int64_t x = window_start(axis, first + done);
        int64_t inside = 1;

        row.to.data = pixels_at(to, done, 0).data;
        if (taps_adjoin && x >= 0 && x + axis->taps <= axis->input) {
            struct pixels from = pixels_at(row.from, x, 0);

            from.stride *= axis->stride;
            inside = MIN(count - done, (axis->input - axis->taps - x) / axis->stride + 1);
            SIMD_PICK(pixels_copy)
            (pixels_at(to, done, 0), from, inside, axis->taps * row.to.stride, row.shift);
        } else {
            stage_run(&row, axis, x, axis->dilation, 0, axis->taps);
        }
        done += inside;
    }
}

void box_gather_taps(const struct method_job *job, struct span pixels, int64_t group, struct pixels rows)
{
    const struct window *window = &job->plan->window;
    const struct window_axis *axes = window->axes;
    struct row row = row_for(job);

    for (int64_t done = 0; done < pixels.count;) {
        struct window_place place = window_place_of(window, pixels.first + done);
        int64_t count = MIN(pixels.count - done, axes[2].output - place.at[2]);

        for (int64_t tap = 0; tap < axes[0].taps * axes[1].taps; tap++) {
            row.from =
                input_row(job, place.image, window_source(&axes[0], false, place.at[0], tap / axes[1].taps),
                          window_source(&axes[1], false, place.at[1], tap % axes[1].taps), group);
            row.to.data = pixels_at(rows, done, tap * axes[2].taps * row.to.stride).data;
            gather_run(row, &axes[2], place.at[2], count, rows.stride);
        }
        done += count;
    }
}
