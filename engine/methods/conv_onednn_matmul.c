/* Convolution as GEMM on oneDNN's matmul, with a row of A for each output pixel. A pointwise layer reads its
 * input where it lies. Any other gathers the taps of a block of pixels into the cache (im2col), once for all
 * tiles of weights. Unlike oneDNN's convolution, the matmul keeps one layout of weights and the same few
 * primitives for every size of image. */
#include "engine/kernels/gemm/panel.h"
#include "engine/methods/box.h"
#include "engine/methods/matmul_tiles.h"

enum {
    /* A group with fewer outputs is not worth a call of its own. */
    MIN_GROUP_COLUMNS = 16,
    /* A call costs about a microsecond, so shallow layers take wider tiles, and then taller blocks. */
    TILE_WEIGHTS = 64 << 10,
    COLUMN_QUANTUM = 16,
    NARROW_COLUMN_QUANTUM = 32, /* Two vectors of AVX-512 still fill the multipliers. */
    BLOCK_ROWS = 96,
    MAX_BLOCK_ROWS = 768,
    TALL_BLOCK_BYTES = 192 << 10, /* Of A and C. They stay in L2. */
    MIN_TALL_BLOCKS = 4,
    MAX_BLOCK_ELEMENTS = 1 << 20,
    LEAST_SLICE_ROWS = 8,
};

struct detail {
    struct matmul_tiles tiles;
    int64_t row_blocks;
    int64_t block_rows; /* The last block has from half as many to half more. */
    int64_t slice_rows; /* Likewise one of the heights. */
    bool gathers;
    bool has_post_ops; /* Otherwise the sums go to the scratch. */
    struct activation late_activation;

    /* In the scratch, after the scratchpad. */
    size_t sums_offset;
    size_t row_sums_offset;
    size_t gathered_offset;
};

static int64_t tile_width(const struct filter *filter)
{
    /* Bytes multiply four times as fast. */
    int64_t weights = filter->element == ELEMENT_I8 ? 4 * TILE_WEIGHTS : TILE_WEIGHTS;
    int64_t count = divide_up(filter->columns, round_up(divide_up(weights, filter_depth(filter)), 64));
    int64_t width = divide_up(filter->columns, count > 1 ? round_up(count, 2) : 1);

    /* Threads get equal numbers of tiles, so the last should be as wide as the others. */
    return round_up(width, width > 64 ? COLUMN_QUANTUM : NARROW_COLUMN_QUANTUM);
}

static bool accepts(struct filter *filter, const struct filter_weights *weights, const struct op_env *env)
{
    bool integer = filter->element == ELEMENT_I8;

    if (filter->kind == FILTER_GEMM || filter->transposed || (!env->optimize && !integer))
        return false;
    return (filter->groups == 1 || filter->columns >= MIN_GROUP_COLUMNS) &&
           matmul_tiles_accept(filter, weights, env, tile_width(filter));
}

static status *packed_bytes(const struct filter *filter, const struct op_env *env, size_t *out_bytes)
{
    struct matmul_tiles tiles;

    TRY(matmul_tiles_init(&tiles, filter, env, tile_width(filter)));
    *out_bytes = conv_terms_bytes(filter) + matmul_tiles_bytes(&tiles, filter);
    return NULL;
}

static status *pack(const struct filter *filter, const struct op_env *env,
                    const struct filter_weights *weights, void *packed)
{
    struct matmul_tiles tiles;

    TRY(matmul_tiles_init(&tiles, filter, env, tile_width(filter)));
    TRY(matmul_tiles_pack(&tiles, filter, env, weights, (char *)packed + conv_terms_bytes(filter), packed));
    if (filter->element == ELEMENT_I8)
        conv_complete_terms(filter, weights, packed);
    return NULL;
}

static void describe_matmul(const struct method_plan *plan, struct detail *detail)
{
    const struct filter *filter = &plan->filter;
    struct matmul *matmul = &detail->tiles.matmul;
    int64_t line = BUFFER_ALIGNMENT / element_bytes(filter->element);

    detail->gathers = !conv_is_pointwise(plan) || plan->input != filter_input_element(filter);
    detail->has_post_ops = filter->element != ELEMENT_I8;
    /* An odd number of cache lines, so that the rows of a tile fall into different sets. */
    matmul->a_stride =
        detail->gathers ? (divide_up(matmul->k, line) | 1) * line : filter->groups * filter->channels;
    matmul->c_stride = detail->has_post_ops ? filter_outputs(filter) : detail->tiles.width;
    matmul->c_element = detail->has_post_ops ? plan->output : ELEMENT_I32;
    if (!detail->has_post_ops)
        return;
    matmul->has_bias = plan->has_bias;
    matmul->adds_before = plan->has_residual;
    if (matmul_has_post_op(plan->activation))
        matmul->activation = plan->activation;
    else
        detail->late_activation = plan->activation;
}

static struct span block_rows(const struct method_plan *plan, int64_t block)
{
    const struct detail *detail = plan->detail;

    int64_t first = block * detail->block_rows;

    return (struct span){ first,
                          block == detail->row_blocks - 1 ? conv_pixels(plan) - first : detail->block_rows };
}

/* One of the heights, so that a block takes one call. Each thread that meets a gathered block gathers all of
 * it. Any other is sliced for free, and is twice as tall on CPUs with AVX-512, whose L2 is larger. */
static int64_t choose_block_rows(int64_t pixels, int64_t depth, int64_t row_bytes, bool gathers)
{
    int64_t factor = !gathers && isa_in_use == ISA_AVX512 ? 2 : 1;
    int64_t rows = BLOCK_ROWS;

    while (rows < MAX_BLOCK_ROWS && 2 * rows * row_bytes <= factor * TALL_BLOCK_BYTES &&
           2 * rows * MIN_TALL_BLOCKS <= factor * pixels)
        rows *= 2;
    if (rows * depth <= MAX_BLOCK_ELEMENTS)
        return rows;
    return MATMUL_ROW_QUANTUM * depth <= MAX_BLOCK_ELEMENTS ? MATMUL_ROW_QUANTUM : 1;
}

/* A slice takes one call, and so does half a block, which is what two threads mostly make of one. */
static status *plan_slices(struct method_plan *plan, struct detail *detail, int64_t rows,
                           const struct op_env *env, struct arena *arena)
{
    struct matmul_tiles *tiles = &detail->tiles;

    plan->grid = grid_new(detail->row_blocks * plan->filter.groups, tiles->count,
                          tiles->rounds_by_height ? 1 : rows, LEAST_SLICE_ROWS);
    detail->slice_rows = 1;
    if (plan->grid.slices == 1)
        return NULL;
    detail->slice_rows = matmul_tiles_height(rows / plan->grid.slices);
    plan->grid.slices = rows / detail->slice_rows;
    /* It divides all greater heights, so it makes up whatever they leave of some slices. */
    TRY(matmul_tiles_hold(tiles, LEAST_SLICE_ROWS, env, arena));
    TRY(matmul_tiles_hold(tiles, detail->slice_rows, env, arena));
    return matmul_tiles_hold(tiles, matmul_tiles_height(rows / 2), env, arena);
}

static status *plan_matmul(struct method_plan *plan, const struct op_env *env, struct arena *arena)
{
    const struct filter *filter = &plan->filter;
    struct detail *detail = ARENA_NEW(arena, struct detail, 1);
    int64_t pixels = conv_pixels(plan);
    int64_t depth = filter_depth(filter);

    TRY_ALLOC(plan->detail = detail);
    struct matmul_tiles *tiles = &detail->tiles;
    TRY(matmul_tiles_init(tiles, filter, env, tile_width(filter)));
    describe_matmul(plan, detail);

    int64_t row_bytes =
        depth * element_bytes(filter->element) + tiles->width * element_bytes(tiles->matmul.c_element);
    detail->block_rows = choose_block_rows(pixels, depth, row_bytes, detail->gathers);
    detail->row_blocks = MAX((pixels + detail->block_rows / 2) / detail->block_rows, 1);

    int64_t first_rows = block_rows(plan, 0).count;
    int64_t last_rows = block_rows(plan, detail->row_blocks - 1).count;
    int64_t rows = MAX(first_rows, last_rows);
    TRY(matmul_tiles_hold(tiles, first_rows, env, arena));
    TRY(matmul_tiles_hold(tiles, last_rows, env, arena));
    TRY(plan_slices(plan, detail, MIN(first_rows, last_rows), env, arena));

    detail->sums_offset = align_up(tiles->scratchpad_bytes, BUFFER_ALIGNMENT);
    detail->row_sums_offset =
        detail->sums_offset + (detail->has_post_ops ? 0 : (size_t)(rows * tiles->width) * sizeof(int32_t));
    detail->gathered_offset =
        align_up(detail->row_sums_offset + (size_t)rows * sizeof(int32_t), BUFFER_ALIGNMENT);
    plan->scratch_bytes = detail->gathered_offset;
    if (detail->gathers)
        plan->scratch_bytes += (size_t)(rows * tiles->matmul.a_stride * element_bytes(filter->element));
    /* Storing a sum costs about as much as eight words of K. */
    int64_t words = depth * element_bytes(filter->element) / PANEL_WORD_BYTES + 8;
    plan->cost_ns = (double)(pixels * filter_outputs(filter)) * (double)words * 2 * COST_FLOP_NS;
    plan->implementation = tiles->name;
    return NULL;
}

/* The rows of A for a block of pixels and a group. */
static struct pixels open_block(const struct method_job *job, struct span rows, int64_t group, bool fills,
                                char *scratch)
{
    const struct filter *filter = &job->plan->filter;
    const struct detail *detail = job->plan->detail;
    struct pixels a = pixels_at(job->input, rows.first, group * filter->channels);

    if (detail->gathers)
        a = (struct pixels){ scratch + detail->gathered_offset, filter_input_element(filter),
                             detail->tiles.matmul.a_stride };
    if (fills && detail->gathers)
        box_gather_taps(job, rows, group, a);
    if (fills && filter->has_zeros) {
        struct panel_rows bytes = {
            .data = a.data,
            .count = rows.count,
            .stride_bytes = a.stride,
            .segments_bytes = &(const int64_t){ 0 },
            .segment_count = 1,
        };

        SIMD_PICK(panel_sum_rows)
        (&bytes, ELEMENT_U8, filter_depth(filter), (int32_t *)(scratch + detail->row_sums_offset));
    }
    return a;
}

/* `place` has all but its sums. */
static status *run_tile(const struct method_job *job, const void *a, int64_t tile,
                        struct requantize_block place, char *scratch)
{
    const struct detail *detail = job->plan->detail;
    struct finish finish = finish_at(&job->finish, place.first_pixel, place.first_channel);
    struct primitive_operands operands = {
        .source = a,
        .weights = (const char *)job->weights + conv_terms_bytes(&job->plan->filter),
        .bias = finish.bias,
        .destination = detail->has_post_ops ? finish.out.data : scratch + detail->sums_offset,
        .scratchpad = scratch,
    };

    /* The post-op finds the residual in the output. */
    if (detail->has_post_ops && finish.residual.data && finish.residual.data != finish.out.data)
        SIMD_PICK(pixels_copy)(finish.out, finish.residual, place.count, place.channels, 0);
    TRY(matmul_tiles_run(&detail->tiles, tile, place.count, operands));
    if (!detail->has_post_ops) {
        place.sums = (struct pixels){ operands.destination, ELEMENT_I32, detail->tiles.width };
        SIMD_PICK(requantize)(&job->requantize, &place);
    } else if (detail->late_activation.kind != ACTIVATION_NONE) {
        SIMD_PICK(pixels_activate)(finish.out, place.count, place.channels, detail->late_activation);
    }
    return NULL;
}

static status *run(const struct method_job *shared_job, struct unit_range range)
{
    const struct method_job job = conv_job_with_terms(shared_job);
    const struct method_plan *plan = job.plan;
    const struct filter *filter = &plan->filter;
    const struct detail *detail = plan->detail;
    char *scratch = range.scratch;

    for (struct piece piece; grid_next(&plan->grid, &range, &piece);) {
        int64_t group = piece.block % filter->groups;
        struct span block = block_rows(plan, piece.block / filter->groups);
        struct span rows = piece_rows(&plan->grid, &piece, block.count, detail->slice_rows);
        struct pixels a = pixels_at(open_block(&job, block, group, piece.opens, scratch), rows.first, 0);

        for (int64_t tile = piece.first_tile; tile < piece.end_tile; tile++) {
            int64_t column = tile * detail->tiles.width;
            struct requantize_block place = {
                .row_sums = (const int32_t *)(scratch + detail->row_sums_offset) + rows.first,
                .first_pixel = block.first + rows.first,
                .count = rows.count,
                .first_channel = group * filter->columns + column,
                .channels = MIN(detail->tiles.width, filter->columns - column),
            };

            TRY(run_tile(&job, a.data, group * detail->tiles.count + tile, place, scratch));
        }
    }
    return NULL;
}

const struct method conv_onednn_matmul = {
    .name = "matmul",
    .backend = BACKEND_ONEDNN,
    .accepts = accepts,
    .packed_bytes = packed_bytes,
    .pack = pack,
    .plan = plan_matmul,
    .run = run,
    .for_large_images = &conv_onednn_winograd,
};
