/* Any convolution of floats, on oneDNN's own: depthwise, grouped, transposed, and all with `--optimize none`.
 *
 * oneDNN compiles a primitive and picks a layout of weights for one size of image. So it is only ever shown
 * one tile, of 8 x 8 outputs as a rule and some of the groups, whose input is staged with the padding written
 * out. One primitive then serves every size. A unit is a tile. */
#include "engine/dnnl/convolution.h"
#include "engine/methods/box.h"
#include "engine/methods/conv_onednn_bands.h"

enum {
    TILE_SIDE = 8,
    PART_CHANNELS = 192, /* The input and the sums of a 3x3 tile then take a quarter of a small L2. */
    MIN_PART_CHANNELS = 32,
    MAX_STAGED_ELEMENTS = 256 << 10,
    MAX_TILE_PRODUCTS = 128 << 20, /* A few milliseconds. */
    MAX_WEIGHTS = 256 << 20,       /* oneDNN's kernels keep offsets in 32 bits. */
};

struct detail {
    struct method_plan staging; /* The layer as the box sees it, with a part for a group. */
    struct box box;
    const struct primitive *primitive;
    size_t part_bytes;
    int64_t rows;
    int64_t width;

    /* In the scratch, after the stage. */
    size_t sums_offset;
    size_t scratchpad_offset;
};

static bool may_take_bands(const struct filter *filter)
{
    return filter->kind == FILTER_DEPTHWISE && filter->rank == 2 && !filter->transposed;
}

/* The groups of one tile. */
static int64_t part_groups(const struct filter *filter)
{
    int64_t size = MAX(filter->channels, filter->columns);

    if (may_take_bands(filter))
        return filter->groups;
    for (int64_t groups = MAX(PART_CHANNELS / size, 1); groups * size >= MIN_PART_CHANNELS; groups--)
        if (filter->groups % groups == 0)
            return groups;
    return filter->groups;
}

/* Returns the pixels that a tile of `rows` x `width` outputs stages. */
static double shape_tile(const struct filter *filter, int64_t rows, int64_t width, struct convolution *tile)
{
    const int64_t outputs[WINDOW_AXES] = { 1, rows, width };
    double staged = 1;

    for (int index = 0; index < filter->rank; index++) {
        const struct window_axis *axis = &filter->axes[WINDOW_AXES - filter->rank + index];
        int64_t count = outputs[WINDOW_AXES - filter->rank + index];
        bool gathered = box_gathers(filter, axis, count);

        tile->outputs[index] = count;
        tile->taps[index] = axis->taps;
        tile->strides[index] = gathered ? axis->taps : count == 1 ? 1 : axis->stride;
        tile->dilations[index] = gathered || axis->taps == 1 ? 1 : axis->dilation;
        staged *= (double)box_places(axis, gathered, count);
    }
    return staged;
}

static struct convolution describe_tile(const struct filter *filter)
{
    struct convolution tile = {
        .rank = filter->rank,
        .groups = part_groups(filter),
        .channels = filter->channels,
        .columns = filter->columns,
        .transposed = filter->transposed,
        .element = filter->element,
    };
    int64_t rows = filter->rank == 1 ? 1 : TILE_SIDE;
    int64_t width = (int64_t)TILE_SIDE * TILE_SIDE / rows;

    for (;;) {
        double staged = shape_tile(filter, rows, width, &tile) * (double)(tile.groups * tile.channels);
        double products =
            (double)(rows * width) * (double)(tile.groups * tile.columns * filter_depth(filter));

        if (width == 1 || (staged <= MAX_STAGED_ELEMENTS && products <= MAX_TILE_PRODUCTS))
            return tile;
        if (rows > 1)
            rows /= 2;
        else
            width /= 2;
    }
}

static status *acquire_reorder(const struct filter *filter, const struct op_env *env,
                               struct primitive **out_reorder)
{
    struct convolution tile = describe_tile(filter);

    return convolution_acquire_reorder(env->code_cache, &tile, out_reorder);
}

static size_t part_bytes(const struct primitive *reorder)
{
    return align_up(reorder->destination_bytes, BUFFER_ALIGNMENT);
}

static bool accepts(struct filter *filter, const struct filter_weights *weights, const struct op_env *env)
{
    SCOPED(primitive_unref) struct primitive *reorder = NULL;

    return filter->kind != FILTER_GEMM && filter->element != ELEMENT_I8 && !filter->has_fillers &&
           filter_outputs(filter) * filter_depth(filter) <= MAX_WEIGHTS &&
           !primitive_is_lacking(acquire_reorder(filter, env, &reorder));
}

static status *packed_bytes(const struct filter *filter, const struct op_env *env, size_t *out_bytes)
{
    SCOPED(primitive_unref) struct primitive *reorder = NULL;

    TRY(acquire_reorder(filter, env, &reorder));
    *out_bytes = (size_t)(filter->groups / part_groups(filter)) * part_bytes(reorder);
    return NULL;
}

static status *pack(const struct filter *filter, const struct op_env *env,
                    const struct filter_weights *weights, void *packed)
{
    SCOPED(primitive_unref) struct primitive *reorder = NULL;
    int64_t groups = part_groups(filter);

    TRY(acquire_reorder(filter, env, &reorder));
    for (int64_t part = 0; part < filter->groups / groups; part++)
        TRY(primitive_pack(
            reorder, tensor_at(&weights->values, part * groups * filter->columns * filter_depth(filter)),
            (char *)packed + (size_t)part * part_bytes(reorder)));
    return NULL;
}

static status *plan_tiles(struct method_plan *plan, const struct op_env *env, struct arena *arena)
{
    SCOPED(primitive_unref) struct primitive *reorder = NULL;
    const struct window_axis *axes = plan->window.axes;
    struct convolution tile = describe_tile(&plan->filter);
    struct detail *detail = ARENA_NEW(arena, struct detail, 1);
    struct primitive *primitive = NULL;

    TRY_ALLOC(plan->detail = detail);
    TRY(acquire_reorder(&plan->filter, env, &reorder));
    TRY(convolution_acquire(env->code_cache, &tile, &primitive));
    TRY(primitive_hold_take(arena, primitive));
    detail->primitive = primitive;
    detail->part_bytes = part_bytes(reorder);
    detail->rows = tile.rank == 1 ? 1 : tile.outputs[tile.rank - 2];
    detail->width = tile.outputs[tile.rank - 1];

    struct filter *parts = &detail->staging.filter;
    detail->staging = *plan;
    parts->groups /= tile.groups;
    parts->channels *= tile.groups;
    parts->columns *= tile.groups;
    box_init(&detail->box, &detail->staging, BOX_DENSE, detail->rows, detail->width);
    detail->sums_offset = detail->box.staged_bytes;
    detail->scratchpad_offset =
        detail->sums_offset + align_up(primitive->destination_bytes, BUFFER_ALIGNMENT);

    plan->grid = (struct grid){
        .blocks = plan->window.batch * axes[0].output * divide_up(axes[1].output, detail->rows) *
                  divide_up(axes[2].output, detail->width),
        .tiles = parts->groups,
        .slices = 1,
    };
    plan->scratch_bytes = detail->scratchpad_offset + primitive->scratchpad_bytes;
    plan->cost_ns = (double)grid_units(&plan->grid) *
                    ((double)(detail->rows * detail->width * parts->columns * filter_depth(&plan->filter)) *
                         2 * COST_FLOP_NS +
                     (double)detail->scratchpad_offset * 2 * COST_BYTE_NS);
    plan->implementation = primitive->name;
    return NULL;
}

static status *plan_convolution(struct method_plan *plan, const struct op_env *env, struct arena *arena)
{
    struct convolution tile = describe_tile(&plan->filter);

    if (env->optimize && may_take_bands(&plan->filter))
        TRY(bands_plan(plan, &tile, env, arena));
    plan->in_bands = plan->detail != NULL;
    return plan->detail ? NULL : plan_tiles(plan, env, arena);
}

static struct block block_at(const struct method_plan *plan, int64_t index)
{
    const struct detail *detail = plan->detail;
    const struct window_axis *axes = plan->window.axes;
    int64_t across = divide_up(axes[2].output, detail->width);
    int64_t down = divide_up(axes[1].output, detail->rows);
    int64_t plane = index / across / down;

    return (struct block){
        .first = { plane / axes[0].output,
                   { plane % axes[0].output, index / across % down * detail->rows,
                     index % across * detail->width } },
        .rows = detail->rows,
        .width = detail->width,
    };
}

static status *run_tile(const struct method_job *job, const struct block *block, int64_t part, char *scratch)
{
    const struct detail *detail = job->plan->detail;
    const struct window_axis *axes = job->plan->window.axes;
    int64_t columns = job->plan->filter.columns;
    int64_t pixel = window_output_pixel(&job->plan->window, &block->first);
    struct pixels sums = { scratch + detail->sums_offset, ELEMENT_F32, columns };
    struct primitive_operands operands = {
        .source = box_open(&detail->box, job, block, part, scratch),
        .weights = (const char *)job->weights + (size_t)part * detail->part_bytes,
        .destination = sums.data,
        .scratchpad = scratch + detail->scratchpad_offset,
    };

    TRY(primitive_run(detail->primitive, &operands));
    /* The tile can hang over the edges of the image. */
    for (int64_t y = 0; y < MIN(block->rows, axes[1].output - block->first.at[1]); y++)
        conv_finish(job, pixels_at(sums, y * block->width, 0), pixel + y * axes[2].output,
                    MIN(block->width, axes[2].output - block->first.at[2]), part * columns, columns);
    return NULL;
}

static status *run(const struct method_job *job, struct unit_range range)
{
    const struct detail *detail = job->plan->detail;
    struct method_job of_parts = *job;

    if (job->plan->in_bands)
        return bands_run(job, range);
    of_parts.plan = &detail->staging;
    for (int64_t unit = range.begin; unit < range.end; unit++) {
        struct block block = block_at(job->plan, unit / job->plan->grid.tiles);

        TRY(run_tile(&of_parts, &block, unit % job->plan->grid.tiles, range.scratch));
    }
    return NULL;
}

const struct method conv_onednn = {
    .name = "convolution",
    .backend = BACKEND_ONEDNN,
    .reads_planes = true,
    .accepts = accepts,
    .packed_bytes = packed_bytes,
    .pack = pack,
    .plan = plan_convolution,
    .run = run,
};
