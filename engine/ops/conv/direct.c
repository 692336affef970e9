/* The direct method: blocks of pixels times panels of weights. A unit is one block and one panel, so that
 * threads share out the pixels of a large image and the weights of a small one. */
#include "engine/ops/conv/direct.h"

#include "engine/ops/conv/box.h"

enum {
    BLOCK_INPUT_BYTES = 200 << 10, /* It stays in L2 while the panels pass. */
    MIN_BLOCK_PIXELS = 56,
    MAX_BLOCK_PIXELS = 480,
    MAX_UNIT_PRODUCTS = 64 << 20, /* About a millisecond. */
    /* A layer with fewer units leaves threads idle, so its blocks shrink, down to this many pixels. */
    FEW_UNITS = 8,
    SHORT_BLOCK_PIXELS = 28,
    /* Weights up to this size stay in L2, and then few pixels at a time meet all of them, so that the
     * output is written in order. */
    RESIDENT_WEIGHTS_BYTES = 160 << 10,
    CHUNK_PIXELS = 120,
};

/* The rows of a block and one group, ready for the products. */
struct opened {
    struct panel_rows rows;
    int64_t skipped_bytes; /* Of each panel, for the segments that `rows` leaves out. */
    const int32_t *row_sums;
    int64_t first_pixel;
    int64_t group;
    bool strict; /* A NaN or an infinity must be kept from the zeroes that fill up the panels. */
};

struct direct {
    struct panel_layout layout;
    struct box box;
    int64_t row_parts; /* Into how many blocks the rows of a plane are dealt, and the pixels of a row. */
    int64_t width_parts;
    int64_t chunk_pixels;
    bool resident;
    int64_t *segments_bytes;

    /* In the scratch, after the stage. */
    size_t sums_offset;
    size_t opened_offset;
    size_t offsets_offset;
    size_t row_sums_offset;
};

/* Without a window, the whole batch is one row. */
static void flatten_pointwise(struct conv_plan *plan)
{
    struct window *window = &plan->window;
    int64_t pixels = window->batch * window_outputs(window);

    for (int index = 0; index < WINDOW_AXES; index++) {
        const struct window_axis *axis = &window->axes[index];

        if (plan->planar || axis->taps != 1 || axis->stride != 1 || axis->output != axis->input)
            return;
    }
    *window = (struct window){ 1, 1, { WINDOW_UNIT_AXIS, WINDOW_UNIT_AXIS, { pixels, pixels, 1, 1, 1 } } };
}

static int64_t block_pixels(const struct conv_plan *plan)
{
    const struct conv_filter *filter = &plan->filter;
    int64_t pixel_bytes = filter->channels * element_bytes(filter->element);

    for (int index = 0; index < WINDOW_AXES; index++)
        pixel_bytes *= MIN(plan->window.axes[index].taps, plan->window.axes[index].stride);

    int64_t cached = CLAMP(BLOCK_INPUT_BYTES / pixel_bytes, MIN_BLOCK_PIXELS, MAX_BLOCK_PIXELS);
    int64_t brief = MAX_UNIT_PRODUCTS / (conv_depth(filter) * panel_columns()) + 1;
    int64_t blocks = divide_up(FEW_UNITS, filter->groups * panel_layout_of(filter).panels);
    int64_t shared =
        MAX(divide_up(plan->window.batch * window_outputs(&plan->window), blocks), SHORT_BLOCK_PIXELS);

    return MIN(cached, MIN(brief, shared));
}

static status *list_segments(struct op_call *call, const struct conv_plan *plan, struct direct *direct)
{
    const struct window_axis *axes = plan->window.axes;
    const struct box_axis *box = direct->box.axes;

    TRY_ALLOC(direct->segments_bytes =
                  op_allocate(call, (size_t)direct->layout.segment_count, sizeof(int64_t)));
    int64_t *segment = direct->segments_bytes;
    for (int64_t z = 0; z < axes[0].taps; z++)
        for (int64_t y = 0; y < axes[1].taps; y++)
            for (int64_t x = 0; x < axes[2].taps; x += plan->filter.segment_taps)
                *segment++ = z * box[0].tap_bytes + y * box[1].tap_bytes + x * box[2].tap_bytes;
    return NULL;
}

/* For blocks of at most `most` pixels. */
static status *plan_blocks(struct op_call *call, struct conv_plan *plan, enum element input, int64_t most)
{
    const struct window_axis *axes = plan->window.axes;
    struct direct *direct = op_allocate(call, 1, sizeof *direct);

    TRY_ALLOC(plan->detail = direct);
    direct->layout = panel_layout_of(&plan->filter);
    direct->width_parts = divide_up(axes[2].output, most);
    direct->row_parts = divide_up(axes[1].output, MAX(most / axes[2].output, 1));

    int64_t rows = divide_up(axes[1].output, direct->row_parts);
    int64_t width = divide_up(axes[2].output, direct->width_parts);
    box_init(&direct->box, plan, input, rows, width);
    direct->resident = direct->layout.panels * direct->layout.panel_bytes <= RESIDENT_WEIGHTS_BYTES;
    direct->chunk_pixels =
        divide_up(rows * width, direct->resident ? divide_up(rows * width, CHUNK_PIXELS) : 1);

    direct->sums_offset = direct->box.staged_bytes;
    direct->opened_offset =
        direct->sums_offset + (size_t)(direct->chunk_pixels * panel_columns() * PANEL_WORD_BYTES);
    direct->offsets_offset = direct->opened_offset + sizeof(struct opened);
    direct->row_sums_offset = direct->offsets_offset + (size_t)(rows * width) * sizeof(int64_t);
    call->scratch_bytes =
        MAX(call->scratch_bytes, direct->row_sums_offset + (size_t)(rows * width) * sizeof(int32_t));
    return list_segments(call, plan, direct);
}

status *direct_lower_rows(struct op_call *call, struct conv_plan *plan, enum element input)
{
    return plan_blocks(call, plan, input, plan->window.axes[2].output);
}

static status *lower(struct op_call *call, struct conv_plan *plan)
{
    flatten_pointwise(plan);
    TRY(plan_blocks(call, plan, tensor_element(&call->inputs[0]), block_pixels(plan)));

    const struct direct *direct = plan->detail;
    int64_t blocks =
        plan->window.batch * plan->window.axes[0].output * direct->row_parts * direct->width_parts;
    int64_t units = blocks * plan->filter.groups * direct->layout.panels;
    /* Storing a sum costs about as much as eight words of its depth. */
    double words = (double)(direct->layout.segment_count * direct->layout.segment_words + 8);
    op_add_phase(call, OP_PARALLEL, units,
                 (double)tensor_count(&call->outputs[0]) / (double)units * words * 2 * COST_FLOP_NS);
    return NULL;
}

static struct block block_at(const struct conv_plan *plan, int64_t index)
{
    const struct direct *direct = plan->detail;
    const struct window_axis *axes = plan->window.axes;
    int64_t across = index % direct->width_parts;
    int64_t down = index / direct->width_parts % direct->row_parts;
    int64_t plane = index / direct->width_parts / direct->row_parts;
    int64_t y = share_start(axes[1].output, direct->row_parts, down);
    int64_t x = share_start(axes[2].output, direct->width_parts, across);

    return (struct block){
        .first = { plane / axes[0].output, { plane % axes[0].output, y, x } },
        .rows = share_start(axes[1].output, direct->row_parts, down + 1) - y,
        .width = share_start(axes[2].output, direct->width_parts, across + 1) - x,
    };
}

/* Whether a segment can meet anything but padding under some output of the block. */
static bool meets_input(const struct conv_plan *plan, const struct block *block, int64_t segment)
{
    const int64_t outputs[WINDOW_AXES] = { 1, block->rows, block->width };
    int64_t tap = segment * plan->filter.segment_taps;

    for (int index = WINDOW_AXES - 1; index >= 0; index--) {
        const struct window_axis *axis = &plan->window.axes[index];
        int64_t first = window_start(axis, block->first.at[index]) + tap % axis->taps * axis->dilation;
        int64_t beside = index == WINDOW_AXES - 1 ? plan->filter.segment_taps - 1 : 0;

        if (first >= axis->input || first + (outputs[index] - 1) * axis->stride + beside < 0)
            return false;
        tap /= axis->taps;
    }
    return true;
}

/* A wide dilation on a small image has most of its taps in the padding. Returns the segments skipped in
 * front. */
static int64_t trim_padding(const struct conv_plan *plan, const struct block *block, struct panel_rows *rows)
{
    int64_t first = 0;

    while (rows->segment_count > 1 && !meets_input(plan, block, rows->segment_count - 1))
        rows->segment_count--;
    while (first + 1 < rows->segment_count && !meets_input(plan, block, first))
        first++;
    rows->segments_bytes += first;
    rows->segment_count -= first;
    return first;
}

static struct opened *opened_in(const struct direct *direct, char *scratch)
{
    return (struct opened *)(scratch + direct->opened_offset);
}

static int64_t segment_elements(const struct conv_filter *filter)
{
    return filter->segment_taps * filter->channels;
}

static bool multiplies_padding(const struct conv_filter *filter)
{
    return filter->has_fillers || (filter->element == ELEMENT_BF16 && segment_elements(filter) % 2 != 0);
}

static void open_block(const struct conv_job *job, int64_t index, int64_t group, char *scratch)
{
    const struct conv_filter *filter = &job->plan->filter;
    const struct direct *direct = job->plan->detail;
    const struct box_axis *box = direct->box.axes;
    struct block block = block_at(job->plan, index);
    int64_t *offsets = (int64_t *)(scratch + direct->offsets_offset);
    int32_t *row_sums = (int32_t *)(scratch + direct->row_sums_offset);
    struct panel_rows rows = {
        .data = box_open(&direct->box, job, &block, group, scratch),
        .count = block.rows * block.width,
        .stride_bytes = box[2].output_bytes,
        .offsets_bytes = block.rows > 1 ? offsets : NULL,
        .segments_bytes = direct->segments_bytes,
        .segment_count = direct->layout.segment_count,
        .segment_words = direct->layout.segment_words,
    };

    /* The padding of integers counts towards their sums. */
    int64_t skipped = element_is_integer(filter->element) ? 0 : trim_padding(job->plan, &block, &rows);
    int64_t skipped_bytes = skipped * rows.segment_words * panel_columns() * PANEL_WORD_BYTES;

    for (int64_t y = 0; rows.offsets_bytes && y < block.rows; y++)
        for (int64_t x = 0; x < block.width; x++)
            *offsets++ = y * box[1].output_bytes + x * box[2].output_bytes;
    if (filter->has_zeros)
        SIMD_PICK(panel_sum_rows)(&rows, conv_input_element(filter), segment_elements(filter), row_sums);
    *opened_in(direct, scratch) = (struct opened){
        .rows = rows,
        .skipped_bytes = skipped_bytes,
        .row_sums = row_sums,
        .first_pixel = window_output_pixel(&job->plan->window, &block.first),
        .group = group,
        .strict = multiplies_padding(filter) && !box_is_finite(job, &block, group),
    };
}

static void multiply(const struct conv_job *job, const struct opened *opened, int64_t first, int64_t count,
                     int64_t panel, void *sums)
{
    const struct conv_filter *filter = &job->plan->filter;
    const struct direct *direct = job->plan->detail;
    int64_t pixel = opened->first_pixel + first;
    int64_t channel = opened->group * filter->columns + panel * panel_columns();
    struct panel_product product = {
        .rows = panel_rows_part(&opened->rows, first, count),
        .element = filter->element,
        .panel = (const char *)job->weights + opened->skipped_bytes +
                 (opened->group * direct->layout.panels + panel) * direct->layout.panel_bytes,
        .columns = panel_width(filter, panel),
        .prefetch = !direct->resident,
        .finish.out = { sums, ELEMENT_I32, panel_columns() },
        .partial_sums = sums,
    };

    if (element_is_integer(filter->element)) {
        struct requantize_block block = {
            product.finish.out, opened->row_sums + first, pixel, count, channel, product.columns,
        };

        SIMD_PICK(panel_multiply)(&product);
        SIMD_PICK(requantize)(&job->requantize, &block);
    } else {
        product.finish = finish_at(&job->finish, pixel, channel);
        if (opened->strict)
            SIMD_PICK(panel_multiply_strictly)(&product, segment_elements(filter), filter->has_fillers);
        else
            SIMD_PICK(panel_multiply)(&product);
        conv_activate(job, pixel, count, channel, product.columns);
    }
}

static void multiply_block(const struct conv_job *job, int64_t begin, int64_t end, char *scratch)
{
    const struct direct *direct = job->plan->detail;
    const struct opened *opened = opened_in(direct, scratch);
    int64_t count = opened->rows.count;

    for (int64_t first = 0; first < count; first += direct->chunk_pixels)
        for (int64_t panel = begin; panel < end; panel++)
            multiply(job, opened, first, MIN(direct->chunk_pixels, count - first), panel,
                     scratch + direct->sums_offset);
}

void direct_run_row(const struct conv_job *job, int64_t row, void *scratch)
{
    const struct direct *direct = job->plan->detail;

    open_block(job, row, 0, scratch);
    opened_in(direct, scratch)->first_pixel = 0;
    multiply_block(job, 0, direct->layout.panels, scratch);
}

static status *run(const struct conv_job *shared_job, const struct op_work *work)
{
    struct conv_job job = *shared_job;
    const struct conv_filter *filter = &job.plan->filter;
    const struct direct *direct = job.plan->detail;
    int64_t panels = direct->layout.panels;
    char *scratch = work->scratch;

    if (element_is_integer(filter->element)) {
        panels_find_terms(filter, job.weights, &job.requantize);
        job.requantize.input_zero = job.input_zero + conv_input_shift(&job);
    }
    for (int64_t index = work->begin / panels; index * panels < work->end; index++) {
        if (!work->resumes || index * panels >= work->begin)
            open_block(&job, index / filter->groups, index % filter->groups, scratch);
        multiply_block(&job, MAX(work->begin - index * panels, 0), MIN(work->end - index * panels, panels),
                       scratch);
    }
    return NULL;
}

const struct conv_method conv_direct = { "direct", panels_bytes, panels_pack, lower, run };
