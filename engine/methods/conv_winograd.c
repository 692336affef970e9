/* Winograd's method for 3x3 kernels of stride 1. It turns a layer into one GEMM for each point of a tile of
 * outputs, which our microkernel or oneDNN's matmul computes; the transforms are ours either way. A block of
 * the grid is a run of those tiles. A thread transforms a block's input for itself, which costs less than
 * fetching it from another core. */
#include "engine/dnnl/matmul.h"
#include "engine/kernels/conv/winograd.h"
#include "engine/methods/panels.h"
#include "engine/methods/winograd_uneven.h"

#include <stdio.h>
#include <string.h>

enum {
    /* Below this, the transforms cost more than the products save. */
    MIN_CHANNELS = 16,
    /* F(4x4) makes the weights four times as large. Layers above this many channels in times out work on
     * small images, where they would wait for memory. */
    MAX_PAIRS_FOR_4X4 = 256 * 256,
    BLOCK_TILES = 30,
    ONEDNN_TILE_QUANTUM = 2, /* It halves the primitives that all sizes of image come to. */
    /* One core multiplies a weight with about this many tiles in the time that it takes to fetch it. */
    TILES_PER_FETCH = 10,
};

static int exact_side(const struct filter *filter, const struct filter_weights *weights, int side)
{
    int64_t depth = filter_depth(filter);
    uint8_t flip = filter->dtype == DTYPE_I8 ? 0x80 : 0;
    int64_t total = 0;
    int32_t largest = 0;

    for (int64_t out = 0; out < filter->columns; out++) {
        const uint8_t *bytes = tensor_at(&weights->values, out * depth);
        int32_t zero = filter_weights_zero(weights, out) + flip;
        int64_t sum = 0;

#pragma omp simd reduction(+ : sum) reduction(max : largest)
        for (int64_t index = 0; index < depth; index++) {
            int32_t magnitude = abs((bytes[index] ^ flip) - zero);

            sum += magnitude;
            largest = MAX(largest, magnitude);
        }
        total = MAX(total, sum);
    }
    while (side > 0 && !winograd_is_exact(side, largest, total))
        side -= 2;
    return side;
}

static int side_for(const struct filter *filter, const struct filter_weights *weights)
{
    /* Products of 16 bits are so fast that the transforms need wider layers to pay. */
    int64_t least = filter->element == ELEMENT_F32 ? MIN_CHANNELS : 4 * MIN_CHANNELS;
    int side = filter->channels * filter->columns <= MAX_PAIRS_FOR_4X4 ? 4 : 2;

    if (filter->rank != 2 || filter->groups != 1 || filter->transposed)
        return 0;
    for (const struct window_axis *axis = filter->axes + 1; axis < filter->axes + WINDOW_AXES; axis++)
        if (axis->taps != 3 || axis->stride != 1 || axis->dilation != 1)
            return 0;
    if (filter->channels % WINOGRAD_CHANNEL_MULTIPLE != 0 || MIN(filter->channels, filter->columns) < least)
        return 0;
    switch (filter->element) {
    case ELEMENT_F32:
        return side;
    case ELEMENT_BF16:
        return 2; /* It has too few bits for F(4x4). */
    case ELEMENT_I16:
        return exact_side(filter, weights, side);
    default:
        return 0; /* Transformed bytes would lose their four products to an instruction. */
    }
}

static bool accepts(struct filter *filter, const struct filter_weights *weights, const struct op_env *env)
{
    filter->winograd_side = side_for(filter, weights);
    return filter->winograd_side > 0;
}

static bool is_on_onednn(const struct filter *filter)
{
    return filter->method == &conv_onednn_winograd;
}

/* The GEMMs of all points, for `tiles` tiles and one panel. */
static struct matmul describe_matmul(const struct filter *filter, int64_t tiles, int64_t point_stride)
{
    int64_t points = winograd_points(filter->winograd_side);

    return (struct matmul){
        .m = tiles,
        .n = panel_columns(),
        .k = filter->channels,
        .a_stride = filter->channels,
        .c_stride = points * panel_columns(),
        .element = filter->element,
        .c_element = ELEMENT_F32,
        .batch = points,
        .a_batch_stride = point_stride,
        .c_batch_stride = panel_columns(),
    };
}

/* A panel is one of oneDNN's layouts on x86, if K is a multiple of 16 words. AMX outruns the transforms. */
static bool accepts_on_onednn(struct filter *filter, const struct filter_weights *weights,
                              const struct op_env *env)
{
    bool fits = filter->element == ELEMENT_F32 ||
                (filter->element == ELEMENT_BF16 && !cpu_has_amx() && filter->channels % 32 == 0);

    return isa_in_use != ISA_PORTABLE && fits && accepts(filter, weights, env);
}

static int64_t tile_count(const struct window *window, int side)
{
    return window->batch * divide_up(window->axes[1].output, side) * divide_up(window->axes[2].output, side);
}

bool winograd_pays(const struct filter *filter, const struct window *window)
{
    int side = filter->winograd_side;
    double tiles = (double)window->batch * (double)divide_up(window->axes[1].output, side) *
                   (double)divide_up(window->axes[2].output, side);
    double pixels = (double)window->batch * (double)window_outputs(window);

    return 1.2 * (double)winograd_points(side) * MAX(tiles, TILES_PER_FETCH) < 9 * pixels;
}

static int64_t point_bytes(const struct filter *filter)
{
    return filter->channels * panel_columns() * element_bytes(filter->element);
}

/* The panels of all points are followed by the gains of the input channels. */
static size_t gains_offset(const struct filter *filter)
{
    return (size_t)(panel_layout_of(filter).panels * winograd_points(filter->winograd_side) *
                    point_bytes(filter));
}

/* On oneDNN the first form is in another layout, so the panels for uneven tiles come last. */
static size_t direct_offset(const struct filter *filter)
{
    return gains_offset(filter) + (size_t)filter->channels * sizeof(float);
}

static status *packed_bytes(const struct filter *filter, const struct op_env *env, size_t *out_bytes)
{
    *out_bytes = 0;
    if (is_on_onednn(filter))
        TRY(panels_bytes(filter, env, out_bytes));
    *out_bytes += direct_offset(filter);
    return NULL;
}

/* A panel's integer weights as floats, less their zero points. */
static struct filter_weights centre(const struct filter *filter, const struct filter_weights *weights,
                                    int64_t panel, float *centred)
{
    int64_t depth = filter_depth(filter);

    for (int64_t column = 0; column < panel_width(filter, panel); column++) {
        int64_t out = panel * panel_columns() + column;
        struct pixels from = { tensor_at(&weights->values, out * depth), element_of_dtype(filter->dtype),
                               depth };
        struct pixels to = { centred + column * depth, ELEMENT_F32, depth };

        SIMD_PICK(pixels_copy)(to, from, 1, depth, (float)-filter_weights_zero(weights, out));
    }
    return (struct filter_weights){ .values = { .dtype = DTYPE_F32, .data = centred } };
}

/* From f32 panels, so that bf16 weights are rounded only once. */
static status *pack(const struct filter *filter, const struct op_env *env,
                    const struct filter_weights *weights, void *packed)
{
    SCOPED(buffer_unref) struct buffer *buffer = NULL;
    struct filter wide = *filter;
    int side = filter->winograd_side;

    wide.dtype = DTYPE_F32;
    wide.element = ELEMENT_F32;
    struct panel_layout layout = panel_layout_of(&wide);
    TRY(buffer_new(MEMORY_MODEL, 2 * (size_t)layout.panel_bytes, &buffer));
    for (int64_t panel = 0; panel < layout.panels; panel++) {
        char *points = (char *)packed + panel * winograd_points(side) * point_bytes(filter);

        if (filter->dtype == DTYPE_F32) {
            panel_fill(&wide, weights, 0, panel, buffer->data, NULL);
        } else {
            struct filter_weights centred =
                centre(filter, weights, panel, (float *)((char *)buffer->data + layout.panel_bytes));

            wide.columns = panel_width(filter, panel);
            panel_fill(&wide, &centred, 0, 0, buffer->data, NULL);
        }
        SIMD_PICK(winograd_weights)
        (side, filter->element, filter->channels, buffer->data, points);
    }
    if (filter->dtype == DTYPE_F32)
        uneven_measure_gains(filter, weights->values.data, (float *)((char *)packed + gains_offset(filter)));
    return is_on_onednn(filter) ? panels_pack(filter, env, weights, (char *)packed + direct_offset(filter))
                                : NULL;
}

struct winograd {
    int64_t tiles;
    int64_t point_stride; /* In elements, between the transformed inputs of one point and the next. */

    /* On oneDNN. Each has the M of the most tiles that it serves; the rows beyond them are never looked at.
     */
    const struct primitive *for_block;
    const struct primitive *for_slice;
    int64_t slice_tiles;

    /* In the scratch, after the transformed inputs. */
    size_t sums_offset;
    size_t partial_offset; /* Also for the outputs of integer tiles, and oneDNN's scratchpad. */
    size_t zeroes_offset;
    size_t transformed_offset; /* The span of tiles that the scratch holds. */
    size_t evenness_offset;    /* A bool for each tile of floats. */
};

static status *hold_matmul(const struct method_plan *plan, int64_t tiles, const struct op_env *env,
                           struct arena *arena, const struct primitive **out_primitive)
{
    const struct winograd *winograd = plan->detail;
    struct matmul matmul = describe_matmul(&plan->filter, tiles, winograd->point_stride);
    struct primitive *primitive = NULL;

    TRY(matmul_acquire(env->code_cache, &matmul, &primitive));
    TRY(primitive_hold_take(arena, primitive));
    *out_primitive = primitive;
    return NULL;
}

static status *plan_onednn(struct method_plan *plan, struct winograd *winograd, int64_t tiles,
                           const struct op_env *env, struct arena *arena)
{
    char name[128];

    winograd->slice_tiles = round_up(divide_up(tiles, plan->grid.slices), ONEDNN_TILE_QUANTUM);
    TRY(hold_matmul(plan, tiles, env, arena, &winograd->for_block));
    TRY(hold_matmul(plan, winograd->slice_tiles, env, arena, &winograd->for_slice));
    plan->direct_weights = (const char *)plan->weights + direct_offset(&plan->filter);
    snprintf(name, sizeof name, "%s, %s", winograd->for_block->name, plan->implementation);
    TRY_ALLOC(plan->implementation = arena_string(arena, name, strlen(name)));
    return NULL;
}

static status *plan_winograd(struct method_plan *plan, const struct op_env *env, struct arena *arena)
{
    const struct filter *filter = &plan->filter;
    struct winograd *winograd = ARENA_NEW(arena, struct winograd, 1);
    int side = filter->winograd_side;
    int64_t points = winograd_points(side);
    int64_t bytes = element_bytes(filter->element);

    TRY_ALLOC(plan->detail = winograd);
    winograd->tiles = tile_count(&plan->window, side);

    int64_t blocks = divide_up(winograd->tiles, BLOCK_TILES * (int64_t)sizeof(float) / bytes);
    int64_t panels = panel_layout_of(filter).panels;
    /* Slices read the weights again, and an even count of whole tiles is more often shared without them. */
    if (blocks * panels % 2 != 0 && winograd->tiles >= 2 * (int64_t)TILES_PER_FETCH)
        blocks++;

    int64_t tiles =
        round_up(divide_up(winograd->tiles, blocks), is_on_onednn(filter) ? ONEDNN_TILE_QUANTUM : 1);
    size_t row_bytes = (size_t)(panel_columns() * PANEL_WORD_BYTES);
    size_t partial_bytes = (size_t)(tiles * side * side) * row_bytes;

    plan->grid = grid_new(blocks, panels, winograd->tiles / blocks, 1);
    plan->implementation = side == 4 ? "winograd 4x4" : "winograd 2x2";
    /* An odd number of lines, so that a tile's points fall into different sets of the cache. */
    winograd->point_stride = (divide_up(tiles * filter->channels * bytes, 64) | 1) * 64 / bytes;
    if (is_on_onednn(filter)) {
        TRY(plan_onednn(plan, winograd, tiles, env, arena));
        partial_bytes =
            align_up(MAX(winograd->for_block->scratchpad_bytes, winograd->for_slice->scratchpad_bytes),
                     BUFFER_ALIGNMENT);
    }
    winograd->sums_offset = (size_t)(points * winograd->point_stride * bytes);
    winograd->partial_offset = winograd->sums_offset + (size_t)(tiles * points) * row_bytes;
    winograd->zeroes_offset = winograd->partial_offset + partial_bytes;
    winograd->transformed_offset = winograd->zeroes_offset + (size_t)filter->channels * sizeof(float);
    winograd->evenness_offset = winograd->transformed_offset + sizeof(struct span);
    plan->scratch_bytes = winograd->evenness_offset + (size_t)tiles * sizeof(bool);
    /* The transforms cost about as much as 32 words of K. */
    int64_t words = filter->channels * bytes / PANEL_WORD_BYTES + 32;
    plan->cost_ns = (double)(winograd->tiles * points * filter->columns) * (double)words * 2 * COST_FLOP_NS;
    return NULL;
}

/* A tile by its image and its first output. */
struct cursor {
    int64_t image;
    int64_t top;
    int64_t left;
};

static struct cursor cursor_at(const struct window *window, int side, int64_t tile)
{
    int64_t across = divide_up(window->axes[2].output, side);
    int64_t down = divide_up(window->axes[1].output, side);

    return (struct cursor){ tile / across / down, tile / across % down * side, tile % across * side };
}

static void cursor_advance(struct cursor *cursor, const struct window *window, int side)
{
    if ((cursor->left += side) < window->axes[2].output)
        return;
    cursor->left = 0;
    if ((cursor->top += side) < window->axes[1].output)
        return;
    cursor->top = 0;
    cursor->image++;
}

static void transform_inputs(const struct method_job *job, struct cursor cursor, int64_t count, char *scratch)
{
    const struct filter *filter = &job->plan->filter;
    const struct window *window = &job->plan->window;
    const struct winograd *winograd = job->plan->detail;
    struct pixels points = { scratch, filter->element, winograd->point_stride };
    const void *padding = scratch + winograd->zeroes_offset;
    const float *gains = (const float *)((const char *)job->weights + gains_offset(filter));
    bool *is_even = (bool *)(scratch + winograd->evenness_offset);
    int side = filter->winograd_side;

    for (int64_t index = 0; index < count; index++, cursor_advance(&cursor, window, side)) {
        struct winograd_tile tile = { side, window_start(&window->axes[1], cursor.top),
                                      window_start(&window->axes[2], cursor.left), window->axes[1].input,
                                      window->axes[2].input };

        struct pixels image = pixels_at(job->input, cursor.image * window_inputs(window), 0);
        struct pixels to = pixels_at(points, 0, index * filter->channels);

        if (filter->element == ELEMENT_I16) {
            SIMD_PICK(winograd_integer_input)(&tile, image, padding, job->input_zero, filter->channels, to);
            continue;
        }
        struct winograd_survey survey = {
            .tile = &tile,
            .image = image,
            .zeroes = padding,
            .channels = filter->channels,
            .gains = gains,
            .multiplied_as = filter->element,
            .rows = MIN(side, window->axes[1].output - cursor.top),
            .width = MIN(side, window->axes[2].output - cursor.left),
        };

        SIMD_PICK(winograd_input)(&tile, image, padding, filter->channels, to);
        is_even[index] = SIMD_PICK(winograd_is_even)(&survey);
        if (!is_even[index])
            uneven_stage(&survey, to);
    }
}

static void multiply_points(const struct method_job *job, int64_t count, int64_t panel, char *scratch)
{
    const struct filter *filter = &job->plan->filter;
    const struct winograd *winograd = job->plan->detail;
    int64_t points = winograd_points(filter->winograd_side);
    int64_t bytes = element_bytes(filter->element);
    struct panel_product product = {
        .rows = { .count = count,
                  .stride_bytes = filter->channels * bytes,
                  .segments_bytes = &(const int64_t){ 0 },
                  .segment_count = 1,
                  .segment_words = filter->channels * bytes / PANEL_WORD_BYTES },
        .element = filter->element,
        .columns = panel_width(filter, panel),
        .prefetch = true,
        .bare = true,
        .finish.out = { NULL, ELEMENT_F32, points * panel_columns() },
        .partial_sums = scratch + winograd->partial_offset,
    };

    for (int64_t point = 0; point < points; point++) {
        product.rows.data = scratch + point * winograd->point_stride * bytes;
        product.panel = (const char *)job->weights + (panel * points + point) * point_bytes(filter);
        product.finish.out.data = (float *)(scratch + winograd->sums_offset) + point * panel_columns();
        SIMD_PICK(panel_multiply)(&product);
    }
}

static status *multiply_on_onednn(const struct method_job *job, int64_t count, int64_t panel, char *scratch)
{
    const struct filter *filter = &job->plan->filter;
    const struct winograd *winograd = job->plan->detail;
    struct primitive_operands operands = {
        .source = scratch,
        .weights =
            (const char *)job->weights + panel * winograd_points(filter->winograd_side) * point_bytes(filter),
        .destination = scratch + winograd->sums_offset,
        .scratchpad = scratch + winograd->partial_offset,
    };

    return primitive_run(count <= winograd->slice_tiles ? winograd->for_slice : winograd->for_block,
                         &operands);
}

static void transform_outputs(const struct method_job *job, struct cursor cursor, int64_t count,
                              int64_t panel, char *scratch)
{
    const struct window *window = &job->plan->window;
    const struct winograd *winograd = job->plan->detail;
    const bool *is_even = (const bool *)(scratch + winograd->evenness_offset);
    struct pixels points = { scratch, job->plan->filter.element, winograd->point_stride };
    float *sums = (float *)(scratch + winograd->sums_offset);
    int side = job->plan->filter.winograd_side;
    int64_t channel = panel * panel_columns();
    int64_t columns = panel_width(&job->plan->filter, panel);

    for (int64_t index = 0; index < count; index++, cursor_advance(&cursor, window, side)) {
        struct winograd_tile tile = { side, cursor.top, cursor.left, window->axes[1].output,
                                      window->axes[2].output };
        int64_t image_pixel = cursor.image * window_outputs(window);
        struct finish finish = finish_at(&job->finish, image_pixel, channel);

        if (is_even[index])
            SIMD_PICK(winograd_output)(&tile, sums, columns, &finish);
        else
            uneven_output(&job->plan->filter, job->plan->direct_weights, &tile,
                          pixels_at(points, 0, index * job->plan->filter.channels), panel, sums, &finish);
        sums += winograd_points(side) * panel_columns();
        if (job->late_activation.kind == ACTIVATION_NONE)
            continue;
        for (int64_t y = tile.top; y < MIN(tile.top + side, tile.height); y++)
            conv_activate(job, image_pixel + y * tile.width + tile.left, MIN(side, tile.width - tile.left),
                          channel, columns);
    }
}

/* A run of tiles at a time, up to the end of their row. */
static void requantize_outputs(const struct method_job *job, struct cursor cursor, int64_t count,
                               int64_t panel, const int32_t *sums, int32_t *rows)
{
    const struct window *window = &job->plan->window;
    int side = job->plan->filter.winograd_side;
    int64_t width = window->axes[2].output;
    struct requantize_block block = {
        .sums = { NULL, ELEMENT_I32, panel_columns() },
        .first_channel = panel * panel_columns(),
        .channels = panel_width(&job->plan->filter, panel),
    };

    while (count > 0) {
        int64_t run = MIN(count, (width - cursor.left + side - 1) / side);

        SIMD_PICK(winograd_integer_output)(side, sums, run, block.channels, rows);
        for (int64_t y = 0; y < MIN(side, window->axes[1].output - cursor.top); y++) {
            block.sums.data = rows + y * side * run * panel_columns();
            block.first_pixel =
                cursor.image * window_outputs(window) + (cursor.top + y) * width + cursor.left;
            block.count = MIN(side * run, width - cursor.left);
            SIMD_PICK(requantize)(&job->requantize, &block);
        }
        sums += run * winograd_points(side) * panel_columns();
        count -= run;
        cursor.left += side * (run - 1);
        cursor_advance(&cursor, window, side);
    }
}

static status *run_piece(const struct method_job *job, const struct piece *piece, char *scratch)
{
    const struct method_plan *plan = job->plan;
    const struct winograd *winograd = plan->detail;
    struct span *transformed = (struct span *)(scratch + winograd->transformed_offset);
    struct span block = deal_rows(winograd->tiles, 1, plan->grid.blocks, piece->block, piece->block + 1);
    struct span tiles = piece_rows(&plan->grid, piece, block.count, 1);
    struct cursor cursor = cursor_at(&plan->window, plan->filter.winograd_side, block.first + tiles.first);

    if (piece->opens || transformed->first != tiles.first || transformed->count != tiles.count)
        transform_inputs(job, cursor, tiles.count, scratch);
    *transformed = tiles;
    for (int64_t panel = piece->first_tile; panel < piece->end_tile; panel++) {
        if (is_on_onednn(&plan->filter))
            TRY(multiply_on_onednn(job, tiles.count, panel, scratch));
        else
            multiply_points(job, tiles.count, panel, scratch);
        if (plan->filter.element == ELEMENT_I16)
            requantize_outputs(job, cursor, tiles.count, panel, (int32_t *)(scratch + winograd->sums_offset),
                               (int32_t *)(scratch + winograd->partial_offset));
        else
            transform_outputs(job, cursor, tiles.count, panel, scratch);
    }
    return NULL;
}

static status *run(const struct method_job *job, struct unit_range range)
{
    const struct winograd *winograd = job->plan->detail;
    char *scratch = range.scratch;

    memset(scratch + winograd->zeroes_offset, job->input_zero,
           (size_t)job->plan->filter.channels * sizeof(float));
    for (struct piece piece; grid_next(&job->plan->grid, &range, &piece);) {
        int64_t end = piece.end_slice;

        /* oneDNN has no primitive for what lies between one slice and all of them. */
        if (is_on_onednn(&job->plan->filter) && end - piece.first_slice < job->plan->grid.slices)
            piece.end_slice = piece.first_slice + 1;
        for (; piece.end_slice <= end; piece.first_slice = piece.end_slice++)
            TRY(run_piece(job, &piece, scratch));
    }
    return NULL;
}

const struct method conv_winograd = {
    .name = "winograd",
    .backend = BACKEND_OWN,
    .accepts = accepts,
    .packed_bytes = packed_bytes,
    .pack = pack,
    .plan = plan_winograd,
    .run = run,
};

const struct method conv_onednn_winograd = {
    .name = "winograd",
    .backend = BACKEND_ONEDNN,
    .accepts = accepts_on_onednn,
    .packed_bytes = packed_bytes,
    .pack = pack,
    .plan = plan_winograd,
    .run = run,
};
