#include "engine/methods/gemm.h"

#include "engine/core/subnormals.h"
#include "engine/kernels/gemm/rotate.h"

enum {
    MAX_BLOCK_BYTES = 4 << 20,
    MAX_ROWS = GEMM_BLOCK_ROWS + 16, /* With what the quantum leaves over. */
    /* With fewer rows than this, a product takes as long as reading its weights. */
    MEMORY_BOUND_ROWS = 8,
    SLICE_QUANTUM = 2,
};

/* The kernel's own scratch follows, then the room to quantise a row, and then the staged rows. */
struct gemm_scratch {
    float sums[MAX_ROWS * STRIP_COLUMNS];
    int32_t row_sums[MAX_ROWS];
    float row_scales[MAX_ROWS];
    struct gemm_tile block;
    _Alignas(BUFFER_ALIGNMENT) char rest[];
};

static int64_t most_block_rows(const struct gemm_kernel *kernel)
{
    return CLAMP(MAX_BLOCK_BYTES / kernel->a_stride_bytes, 1, GEMM_BLOCK_ROWS);
}

static int64_t row_quantum(const struct gemm_kernel *kernel)
{
    return MIN(kernel->row_quantum, most_block_rows(kernel));
}

static size_t quantizing_bytes(const struct filter *filter)
{
    return filter->quantizes_rows ? align_up((size_t)filter->channels * (sizeof(float) + 1), BUFFER_ALIGNMENT)
                                  : 0;
}

/* Only a single block is short of tiles. */
static int64_t tile_columns(const struct gemm_kernel *kernel, int64_t blocks)
{
    return blocks == 1 ? kernel->column_quantum : STRIP_COLUMNS;
}

void gemm_plan_rows(struct method_plan *plan, int64_t rows)
{
    const struct gemm_kernel *kernel = plan->detail;
    const struct filter *filter = &plan->filter;
    int64_t quantum = row_quantum(kernel);
    int64_t blocks = MAX(divide_up(rows / quantum, most_block_rows(kernel) / quantum), 1);
    int64_t columns = tile_columns(kernel, blocks);
    int64_t words = divide_up(filter->channels * element_bytes(filter->element), PANEL_WORD_BYTES);

    plan->rows = rows;
    plan->grid = grid_new(blocks, divide_up(filter->columns, columns),
                          kernel->needs_whole_blocks ? 1 : rows / blocks, SLICE_QUANTUM);
    plan->grain = plan->grid.slices * (STRIP_COLUMNS / columns);
    /* The epilogue costs about as much as sixteen words of K. */
    plan->cost_ns =
        2.0 * (double)MAX(rows, MEMORY_BOUND_ROWS) * (double)((words + 16) * filter->columns) * COST_FLOP_NS;
    plan->scratch_bytes = sizeof(struct gemm_scratch) + align_up(kernel->scratch_bytes, BUFFER_ALIGNMENT) +
                          quantizing_bytes(filter) +
                          (size_t)(MIN(rows, most_block_rows(kernel) + quantum) * kernel->a_stride_bytes);
}

static void skip_rows(struct gemm_tile *tile, int64_t rows)
{
    for (tile->member_row += rows; tile->member_row >= tile->member->count; tile->member++)
        tile->member_row -= tile->member->count;
}

/* Returns the row's scale. */
static float quantize_row(const struct method_job *job, const float *row, float *room, void *staged)
{
    const struct filter *filter = &job->plan->filter;
    struct rotation rotation = { filter->channels, job->vectors.input_factors, INT8_MAX, room };
    uint8_t *bytes = filter->element == ELEMENT_I8 ? staged : (void *)(room + filter->channels);
    float scale = SIMD_PICK(rotate_and_quantize)(&rotation, row, bytes);

    if (bytes != staged)
        SIMD_PICK(strip_stage_row)(staged, filter->element, bytes, ELEMENT_U8, filter->channels);
    return scale;
}

static void stage_block(const struct method_job *job, struct gemm_scratch *scratch)
{
    const struct method_plan *plan = job->plan;
    const struct gemm_kernel *kernel = plan->detail;
    void *room = scratch->rest + align_up(kernel->scratch_bytes, BUFFER_ALIGNMENT);
    char *staged = (char *)room + quantizing_bytes(&plan->filter);
    int64_t depth = plan->filter.channels;
    struct gemm_tile from = scratch->block;

    for (int64_t row = 0; row < from.rows; row++) {
        skip_rows(&from, row > 0);

        const struct tensor *input = from.member->input;
        const void *source = tensor_at(input, from.member_row * from.member->stride);
        char *to = staged + row * kernel->a_stride_bytes;
        int32_t sum = 0; /* Only weights with a zero point need it. */

        if (kernel->stage_row)
            kernel->stage_row(&plan->filter, to, source);
        else if (plan->filter.quantizes_rows)
            scratch->row_scales[row] = quantize_row(job, source, room, to);
        else
            sum = SIMD_PICK(strip_stage_row)(to, filter_input_element(&plan->filter), source,
                                             element_of_dtype(input->dtype), depth);

        scratch->row_sums[row] = (int32_t)(sum - depth * from.member->zero);
    }
    scratch->block.a = staged;
    scratch->block.a_stride_bytes = kernel->a_stride_bytes;
}

static void open_block(const struct method_job *job, int64_t index, struct gemm_scratch *scratch)
{
    const struct method_plan *plan = job->plan;
    const struct gemm_kernel *kernel = plan->detail;
    struct span rows = deal_rows(plan->rows, row_quantum(kernel), plan->grid.blocks, index, index + 1);
    struct gemm_tile *block = &scratch->block;

    *block = (struct gemm_tile){
        .rows = rows.count,
        .member = job->members,
        .row_sums = scratch->row_sums,
        .row_scales = scratch->row_scales,
        .sums = scratch->sums,
        .scratch = scratch->rest,
    };
    skip_rows(block, rows.first);
    block->a = tensor_at(block->member->input, block->member_row * block->member->stride);
    block->a_stride_bytes = block->member->stride * (int64_t)sizeof(float);

    bool in_place = plan->filter.element == ELEMENT_F32 && !kernel->stage_row &&
                    block->member_row + block->rows <= block->member->count &&
                    (kernel->takes_any_stride || block->a_stride_bytes == kernel->a_stride_bytes);
    if (!in_place)
        stage_block(job, scratch);
}

static status *run_piece(const struct method_job *job, const struct piece *piece, struct gemm_tile tile)
{
    const struct method_plan *plan = job->plan;
    const struct gemm_kernel *kernel = plan->detail;
    struct span rows = piece_rows(&plan->grid, piece, tile.rows, SLICE_QUANTUM);
    int64_t columns = tile_columns(kernel, plan->grid.blocks);
    int64_t end = MIN(piece->end_tile * columns, plan->filter.columns);

    if (rows.count == 0)
        return NULL;
    skip_rows(&tile, rows.first);
    tile.a = (const char *)tile.a + rows.first * tile.a_stride_bytes;
    tile.row_sums += rows.first;
    tile.row_scales += rows.first;
    tile.rows = rows.count;
    for (tile.first_column = piece->first_tile * columns; tile.first_column < end;
         tile.first_column += tile.columns) {
        tile.columns = MIN(STRIP_COLUMNS - tile.first_column % STRIP_COLUMNS, end - tile.first_column);
        TRY(kernel->run_tile(job, &tile));
    }
    return NULL;
}

status *gemm_run(const struct method_job *job, struct unit_range range)
{
    struct gemm_scratch *scratch = range.scratch;

    for (struct piece piece; grid_next(&job->plan->grid, &range, &piece);) {
        if (piece.opens)
            open_block(job, piece.block, scratch);
        TRY(run_piece(job, &piece, scratch->block));
    }
    return NULL;
}

void gemm_finish(const struct method_job *job, const struct gemm_tile *tile)
{
    const struct filter *filter = &job->plan->filter;
    const struct gemm_rows *member = tile->member;
    int64_t first = tile->first_column;
    struct strip_finish finish = {
        .columns = tile->columns,
        .bias = job->vectors.bias + first,
        .activation = job->plan->activation,
        .out_stride = filter->columns,
        .column_sums = element_is_integer(filter->element) ? (const int32_t *)job->weights + first : NULL,
        .column_zeroes = job->vectors.zeros + first,
        .column_scales = job->vectors.scales ? job->vectors.scales + first : NULL,
    };
    /* What is fused behind the product can be a tiny floor, as before a logarithm. */
    bool flushed = subnormals_set_flushing(false);

    for (int64_t row = 0, index = tile->member_row; row < tile->rows;
         row += finish.rows, member++, index = 0) {
        int64_t offset = index * filter->columns + first;

        finish.sums = tile->sums + row * STRIP_COLUMNS;
        finish.rows = MIN(tile->rows - row, member->count - index);
        finish.residual = member->residual ? member->residual + offset : NULL;
        finish.out = (float *)member->out + offset;
        finish.row_sums = tile->row_sums + row;
        finish.row_scales = filter->quantizes_rows ? tile->row_scales + row : NULL;
        finish.input_zero = filter->quantizes_rows ? ROTATE_ZERO : member->zero;
        finish.input_scale = member->scale;
        SIMD_PICK(strip_finish)(&finish);
    }
    subnormals_set_flushing(flushed);
}
