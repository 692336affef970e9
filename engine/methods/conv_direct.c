/* The direct method: blocks of pixels times panels of weights. A panel is a tile of the grid, so that threads
 * share out the pixels of a large image and the weights of a small one. */
#include "engine/methods/conv_direct.h"

#include "engine/methods/box.h"
#include "engine/methods/panels.h"

enum {
    BLOCK_INPUT_BYTES = 200 << 10, /* It stays in L2 while the panels pass. */
    MIN_BLOCK_PIXELS = 56,
    MAX_BLOCK_PIXELS = 480,
    MAX_UNIT_PRODUCTS = 64 << 20, /* About a millisecond. */
    /* Weights up to this size stay in L2, and then few pixels at a time meet all of them, so that the
     * output is written in order. */
    RESIDENT_WEIGHTS_BYTES = 160 << 10,
    CHUNK_PIXELS = 120,
    /* A light 1x1 layer has two blocks at least. Threads then share it by pixels, as they do a depthwise
     * layer beside it, and each finds its input in its own cache. That gains MobileNetV2 in bf16 a twentieth.
     */
    MIN_HALVED_PIXELS = 24,
    MAX_HALVED_WEIGHTS_BYTES = 640 << 10,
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

static bool accepts(struct filter *filter, const struct filter_weights *weights, const struct op_env *env)
{
    /* Only a sliding window can be checked for the NaN that the padding of bf16 would spread. */
    filter->element = filter->transposed ? ELEMENT_F32 : panel_element_for(filter->element);
    return filter->kind != FILTER_GEMM;
}

static int64_t block_pixels(const struct method_plan *plan)
{
    const struct filter *filter = &plan->filter;
    int64_t pixel_bytes = filter->channels * element_bytes(filter->element);

    for (int index = 0; index < WINDOW_AXES; index++)
        pixel_bytes *= MIN(plan->window.axes[index].taps, plan->window.axes[index].stride);

    int64_t cached = CLAMP(BLOCK_INPUT_BYTES / pixel_bytes, MIN_BLOCK_PIXELS, MAX_BLOCK_PIXELS);
    int64_t brief = MAX_UNIT_PRODUCTS / (filter_depth(filter) * panel_columns()) + 1;
    int64_t pixels = conv_pixels(plan);
    bool halves = conv_is_pointwise(plan) && pixels >= MIN_HALVED_PIXELS &&
                  filter->columns * pixel_bytes <= MAX_HALVED_WEIGHTS_BYTES;

    return MIN(MIN(cached, brief), halves ? divide_up(pixels, 2) : cached);
}

static status *list_segments(struct arena *arena, const struct method_plan *plan, struct direct *direct)
{
    const struct window_axis *axes = plan->window.axes;
    const struct box_axis *box = direct->box.axes;

    TRY_ALLOC(direct->segments_bytes = ARENA_NEW(arena, int64_t, (size_t)direct->layout.segment_count));
    int64_t *segment = direct->segments_bytes;
    for (int64_t z = 0; z < axes[0].taps; z++)
        for (int64_t y = 0; y < axes[1].taps; y++)
            for (int64_t x = 0; x < axes[2].taps; x += filter_segment_taps(&plan->filter))
                *segment++ = z * box[0].tap_bytes + y * box[1].tap_bytes + x * box[2].tap_bytes;
    return NULL;
}

/* For blocks of at most `most` pixels. */
static status *plan_blocks(struct method_plan *plan, struct arena *arena, int64_t most)
{
    const struct window_axis *axes = plan->window.axes;
    struct direct *direct = ARENA_NEW(arena, struct direct, 1);

    TRY_ALLOC(plan->detail = direct);
    direct->layout = panel_layout_of(&plan->filter);
    direct->width_parts = divide_up(axes[2].output, most);
    direct->row_parts = divide_up(axes[1].output, MAX(most / axes[2].output, 1));

    int64_t rows = divide_up(axes[1].output, direct->row_parts);
    int64_t width = divide_up(axes[2].output, direct->width_parts);
    box_init(&direct->box, plan, BOX_IN_PLACE_OR_WORDS, rows, width);
    direct->resident = direct->layout.panels * direct->layout.panel_bytes <= RESIDENT_WEIGHTS_BYTES;
    direct->chunk_pixels =
        divide_up(rows * width, direct->resident ? divide_up(rows * width, CHUNK_PIXELS) : 1);

    direct->sums_offset = direct->box.staged_bytes;
    direct->opened_offset =
        direct->sums_offset + (size_t)(direct->chunk_pixels * panel_columns() * PANEL_WORD_BYTES);
    direct->offsets_offset = direct->opened_offset + sizeof(struct opened);
    direct->row_sums_offset = direct->offsets_offset + (size_t)(rows * width) * sizeof(int64_t);
    plan->scratch_bytes = direct->row_sums_offset + (size_t)(rows * width) * sizeof(int32_t);
    return list_segments(arena, plan, direct);
}

status *direct_plan_rows(struct method_plan *plan, struct arena *arena)
{
    return plan_blocks(plan, arena, plan->window.axes[2].output);
}

static status *plan_direct(struct method_plan *plan, const struct op_env *env, struct arena *arena)
{
    int64_t pixels = conv_pixels(plan);

    /* Without a window, the whole batch is one row. */
    if (conv_is_pointwise(plan))
        plan->window =
            (struct window){ 1, 1, { WINDOW_UNIT_AXIS, WINDOW_UNIT_AXIS, { pixels, pixels, 1, 1, 1 } } };
    TRY(plan_blocks(plan, arena, block_pixels(plan)));

    const struct direct *direct = plan->detail;
    int64_t blocks =
        plan->window.batch * plan->window.axes[0].output * direct->row_parts * direct->width_parts;
    /* Storing a sum costs about as much as eight words of K. */
    int64_t words = direct->layout.segment_count * direct->layout.segment_words + 8;

    plan->grid = grid_new(blocks * plan->filter.groups, direct->layout.panels, pixels / blocks, 1);
    plan->cost_ns = (double)(pixels * filter_outputs(&plan->filter)) * (double)words * 2 * COST_FLOP_NS;
    return NULL;
}

static struct block block_at(const struct method_plan *plan, int64_t index)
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
static bool meets_input(const struct method_plan *plan, const struct block *block, int64_t segment)
{
    const int64_t outputs[WINDOW_AXES] = { 1, block->rows, block->width };
    int64_t tap = segment * filter_segment_taps(&plan->filter);

    for (int index = WINDOW_AXES - 1; index >= 0; index--) {
        const struct window_axis *axis = &plan->window.axes[index];
        int64_t first = window_start(axis, block->first.at[index]) + tap % axis->taps * axis->dilation;
        int64_t beside = index == WINDOW_AXES - 1 ? filter_segment_taps(&plan->filter) - 1 : 0;

        if (first >= axis->input || first + (outputs[index] - 1) * axis->stride + beside < 0)
            return false;
        tap /= axis->taps;
    }
    return true;
}

/* A wide dilation on a small image has most of its taps in the padding. Returns the segments skipped in
 * front. */
static int64_t trim_padding(const struct method_plan *plan, const struct block *block,
                            struct panel_rows *rows)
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

static int64_t segment_elements(const struct filter *filter)
{
    return filter_segment_taps(filter) * filter->channels;
}

static bool multiplies_padding(const struct filter *filter)
{
    return filter->has_fillers || (filter->element == ELEMENT_BF16 && segment_elements(filter) % 2 != 0);
}

static void open_block(const struct method_job *job, int64_t index, int64_t group, char *scratch)
{
    const struct filter *filter = &job->plan->filter;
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
    bool trims = !element_is_integer(filter->element) && !filter->transposed;
    int64_t skipped = trims ? trim_padding(job->plan, &block, &rows) : 0;
    int64_t skipped_bytes = skipped * rows.segment_words * panel_columns() * PANEL_WORD_BYTES;

    for (int64_t y = 0; rows.offsets_bytes && y < block.rows; y++)
        for (int64_t x = 0; x < block.width; x++)
            *offsets++ = y * box[1].output_bytes + x * box[2].output_bytes;
    if (filter->has_zeros)
        SIMD_PICK(panel_sum_rows)(&rows, filter_input_element(filter), segment_elements(filter), row_sums);
    *opened_in(direct, scratch) = (struct opened){
        .rows = rows,
        .skipped_bytes = skipped_bytes,
        .row_sums = row_sums,
        .first_pixel = window_output_pixel(&job->plan->window, &block.first),
        .group = group,
        .strict = multiplies_padding(filter) && !box_is_finite(job, &block, group),
    };
}

static void multiply(const struct method_job *job, const struct opened *opened, int64_t first, int64_t count,
                     int64_t panel, void *sums)
{
    const struct filter *filter = &job->plan->filter;
    const struct direct *direct = job->plan->detail;
    int64_t pixel = opened->first_pixel + first;
    int64_t channel = opened->group * filter->columns + panel * panel_columns();
    struct panel_product product = {
        .rows = panel_rows_part(&opened->rows, first, count),
        .element = filter->element,
        .panel = (const char *)job->weights + conv_terms_bytes(filter) + opened->skipped_bytes +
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

static void multiply_piece(const struct method_job *job, const struct piece *piece, struct span rows,
                           char *scratch)
{
    const struct direct *direct = job->plan->detail;
    int64_t end = rows.first + rows.count;

    for (int64_t first = rows.first; first < end; first += direct->chunk_pixels)
        for (int64_t panel = piece->first_tile; panel < piece->end_tile; panel++)
            multiply(job, opened_in(direct, scratch), first, MIN(direct->chunk_pixels, end - first), panel,
                     scratch + direct->sums_offset);
}

void direct_run_row(const struct method_job *job, int64_t row, void *scratch)
{
    const struct direct *direct = job->plan->detail;
    struct opened *opened = opened_in(direct, scratch);

    open_block(job, row, 0, scratch);
    opened->first_pixel = 0;
    multiply_piece(job, &(struct piece){ .end_tile = direct->layout.panels },
                   (struct span){ 0, opened->rows.count }, scratch);
}

static status *run(const struct method_job *shared_job, struct unit_range range)
{
    const struct method_job job = conv_job_with_terms(shared_job);
    const struct method_plan *plan = job.plan;
    const struct opened *opened = opened_in(plan->detail, range.scratch);

    for (struct piece piece; grid_next(&plan->grid, &range, &piece);) {
        if (piece.opens)
            open_block(&job, piece.block / plan->filter.groups, piece.block % plan->filter.groups,
                       range.scratch);
        multiply_piece(&job, &piece, piece_rows(&plan->grid, &piece, opened->rows.count, 1), range.scratch);
    }
    return NULL;
}

const struct method conv_direct = {
    .name = "direct",
    .backend = BACKEND_OWN,
    .reads_planes = true,
    .accepts = accepts,
    .packed_bytes = panels_bytes,
    .pack = panels_pack,
    .plan = plan_direct,
    .run = run,
    .for_large_images = &conv_winograd,
};
