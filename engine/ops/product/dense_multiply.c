/* Each thread gathers a block of rows into its own cache, and passes the weights by it strip by strip.
 * No row's sums depend on another row, so stacking cannot mix two requests. */
#include "engine/core/subnormals.h"
#include "engine/ops/product/dense.h"

enum {
    /* Enough to hide the fetching of the weights. More measured no faster in the scenario "f32" of bench/. */
    MAX_BLOCK_ROWS = 96,
    MAX_BLOCK_BYTES = 4 << 20,
    /* With fewer rows than this, a product takes as long as reading its weights. */
    MEMORY_BOUND_ROWS = 8,
};

struct block {
    size_t member; /* That of its first row. */
    int64_t first; /* Among that member's rows. */
    struct panel_rows rows;
};

struct dense_scratch {
    float sums[MAX_BLOCK_ROWS * STRIP_COLUMNS];
    float partial_sums[MAX_BLOCK_ROWS * PANEL_MAX_COLUMNS];
    int32_t row_sums[MAX_BLOCK_ROWS];
    struct block block;
    _Alignas(BUFFER_ALIGNMENT) char staged[];
};

struct dense_job dense_job_for(const struct dense_layer *layer, int64_t rows)
{
    int64_t most = CLAMP(MAX_BLOCK_BYTES / layer->staged_row_bytes, 1, MAX_BLOCK_ROWS);
    struct dense_job job = { layer, rows, divide_up(rows, most), divide_up(layer->columns, STRIP_COLUMNS) };

    job.unit_ns = 2.0 *
                  (double)(MAX(MEMORY_BOUND_ROWS, rows / job.row_blocks) * (layer->words + 16) *
                           MIN(layer->columns, STRIP_COLUMNS)) *
                  COST_FLOP_NS;
    job.scratch_bytes = sizeof(struct dense_scratch) +
                        (size_t)(round_up(MIN(rows, most), MATMUL_ROW_MULTIPLE) * layer->staged_row_bytes);
    return job;
}

static void stage_block(const struct dense_layer *layer, struct block *block, const struct dense_rows *member,
                        struct dense_scratch *scratch)
{
    enum element staged = layer->element == ELEMENT_I8 ? ELEMENT_U8 : layer->element;

    block->rows.data = scratch->staged;
    block->rows.stride_bytes = layer->staged_row_bytes;
    for (int64_t row = 0, index = block->first; row < block->rows.count; row++, index++) {
        if (index == member->count) {
            member++;
            index = 0;
        }
        enum dtype dtype = member->input->dtype;
        enum element given = dtype == DTYPE_F32 ? ELEMENT_F32 : dtype == DTYPE_U8 ? ELEMENT_U8 : ELEMENT_I8;
        int32_t sum =
            SIMD_PICK(strip_stage_row)(scratch->staged + row * block->rows.stride_bytes, staged,
                                       tensor_at(member->input, index * member->stride), given, layer->depth);

        scratch->row_sums[row] = (int32_t)(sum - layer->depth * member->zero);
    }
}

static struct block open_block(const struct dense_job *job, const struct dense_rows *members, int64_t index,
                               struct dense_scratch *scratch)
{
    static const int64_t whole_row = 0;
    const struct dense_layer *layer = job->layer;
    struct block block = { 0, share_start(job->rows, job->row_blocks, index) };

    block.rows = (struct panel_rows){
        .count = share_start(job->rows, job->row_blocks, index + 1) - block.first,
        .segments_bytes = &whole_row,
        .segment_count = 1,
        .segment_words = layer->words,
    };
    for (; block.first >= members[block.member].count; block.member++)
        block.first -= members[block.member].count;

    const struct dense_rows *member = &members[block.member];
    if (layer->element == ELEMENT_F32 && !layer->library && block.first + block.rows.count <= member->count) {
        block.rows.data = tensor_at(member->input, block.first * member->stride);
        block.rows.stride_bytes = member->stride * (int64_t)sizeof(float);
    } else {
        stage_block(layer, &block, member, scratch);
    }
    return block;
}

static void multiply_panels(const struct dense_layer *layer, const struct block *block, int64_t first,
                            int64_t columns, struct dense_scratch *scratch)
{
    struct panel_product product = {
        .rows = block->rows,
        .element = layer->element,
        .prefetch = true,
        .bare = true,
        .partial_sums = scratch->partial_sums,
    };

    for (int64_t column = 0; column < columns; column += panel_columns()) {
        product.panel = (const float *)layer->packed->data + (first + column) * layer->words;
        product.columns = MIN(panel_columns(), columns - column);
        product.finish.out = (struct pixels){ scratch->sums + column, ELEMENT_F32, STRIP_COLUMNS };
        SIMD_PICK(panel_multiply)(&product);
    }
}

/* The rows that round the count up are whatever the scratch held, and their sums are never looked at. */
static status *multiply_strip(const struct dense_layer *layer, const struct block *block, int64_t first,
                              int64_t columns, struct dense_scratch *scratch)
{
    struct strip_matmul matmul = layer->matmul;

    if (!layer->library) {
        multiply_panels(layer, block, first, columns, scratch);
        return NULL;
    }
    matmul.rows = block->rows.count == 1 ? 1 : round_up(block->rows.count, MATMUL_ROW_MULTIPLE);
    return strip_matmul_run(layer->library, &matmul, block->rows.data,
                            (const char *)layer->packed->data +
                                (size_t)(first / STRIP_COLUMNS) * layer->facts.strip_bytes,
                            scratch->sums);
}

static void finish_strip(const struct dense_layer *layer, const struct block *block,
                         const struct dense_rows *member, int64_t first, int64_t columns,
                         struct dense_scratch *scratch)
{
    struct strip_finish finish = {
        .columns = columns,
        .bias = layer->bias + first,
        .activation = layer->activation,
        .out_stride = layer->columns,
        .column_sums = layer->column_sums ? layer->column_sums + first : NULL,
        .column_zeroes = layer->column_zeroes + first,
        .column_scales = layer->column_scales ? layer->column_scales + first : NULL,
    };

    for (int64_t row = 0, index = block->first; row < block->rows.count;
         row += finish.rows, member++, index = 0) {
        int64_t offset = index * layer->columns + first;

        finish.sums = scratch->sums + row * STRIP_COLUMNS;
        finish.rows = MIN(block->rows.count - row, member->count - index);
        finish.residual = member->residual ? member->residual + offset : NULL;
        finish.out = (float *)member->out + offset;
        finish.row_sums = scratch->row_sums + row;
        finish.input_zero = member->zero;
        finish.input_scale = member->scale;
        SIMD_PICK(strip_finish)(&finish);
    }
}

status *dense_multiply(const struct dense_job *job, const struct dense_rows *members,
                       const struct op_work *work)
{
    struct dense_scratch *scratch = work->scratch;

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        int64_t first = unit % job->strips * STRIP_COLUMNS;
        int64_t columns = MIN(STRIP_COLUMNS, job->layer->columns - first);

        if (first == 0 || (unit == work->begin && !work->resumes))
            scratch->block = open_block(job, members, unit / job->strips, scratch);
        TRY(multiply_strip(job->layer, &scratch->block, first, columns, scratch));

        /* What is fused behind the product can be a tiny floor, as before a logarithm. */
        bool flushed = subnormals_set_flushing(false);
        finish_strip(job->layer, &scratch->block, members + scratch->block.member, first, columns, scratch);
        subnormals_set_flushing(flushed);
    }
    return NULL;
}
