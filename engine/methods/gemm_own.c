/* Our GEMM. It fetches the next weights while it multiplies, and takes every size as an argument. */
#include "engine/methods/gemm.h"

static bool accepts(struct filter *filter, const struct filter_weights *weights, const struct op_env *env)
{
    filter->element = panel_element_for(filter->element);
    return filter->kind == FILTER_GEMM;
}

static int64_t depth_words(const struct filter *filter)
{
    return divide_up(filter->channels * element_bytes(filter->element), PANEL_WORD_BYTES);
}

/* Where the weights of a column start. */
static size_t column_offset(const struct filter *filter, int64_t column)
{
    int64_t in_panel = column % panel_columns();

    return gemm_column_sums_bytes(filter) +
           (size_t)(((column - in_panel) * depth_words(filter) + in_panel) * PANEL_WORD_BYTES);
}

static status *packed_bytes(const struct filter *filter, const struct op_env *env, size_t *out_bytes)
{
    *out_bytes = column_offset(filter, round_up(filter->columns, panel_columns()));
    return NULL;
}

static status *pack(const struct filter *filter, const struct op_env *env,
                    const struct filter_weights *weights, void *packed)
{
    struct weight_matrix matrix = {
        .data = weights->values.data,
        .element = element_of_dtype(filter->dtype),
        .depth = filter->channels,
        .columns = filter->columns,
    };

    for (int64_t first = 0; first < filter->columns; first += STRIP_COLUMNS)
        SIMD_PICK(strip_pack)
    (&matrix, first, filter->element, depth_words(filter), (char *)packed + column_offset(filter, first),
     (int32_t *)packed + first);
    return NULL;
}

static status *run_tile(const struct method_job *job, const struct gemm_tile *tile)
{
    const struct filter *filter = &job->plan->filter;
    struct panel_product product = {
        .rows = { .data = tile->a,
                  .count = tile->rows,
                  .stride_bytes = tile->a_stride_bytes,
                  .segments_bytes = &(const int64_t){ 0 },
                  .segment_count = 1,
                  .segment_words = depth_words(filter) },
        .element = filter->element,
        .prefetch = true,
        .bare = true,
        .partial_sums = tile->scratch,
    };

    for (int64_t column = 0; column < tile->columns; column += panel_columns()) {
        product.panel = (const char *)job->weights + column_offset(filter, tile->first_column + column);
        product.columns = MIN(panel_columns(), tile->columns - column);
        product.finish.out = (struct pixels){ tile->sums + column, ELEMENT_F32, STRIP_COLUMNS };
        SIMD_PICK(panel_multiply)(&product);
    }
    gemm_finish(job, tile);
    return NULL;
}

static status *plan_gemm(struct method_plan *plan, const struct op_env *env, struct arena *arena)
{
    struct gemm_kernel *kernel = ARENA_NEW(arena, struct gemm_kernel, 1);

    TRY_ALLOC(plan->detail = kernel);
    *kernel = (struct gemm_kernel){
        .run_tile = run_tile,
        .row_quantum = 1,
        .column_quantum = PANEL_MIN_COLUMNS,
        .a_stride_bytes = gemm_padded_row_bytes(&plan->filter),
        .takes_any_stride = true,
        .scratch_bytes = sizeof(float[GEMM_BLOCK_ROWS][PANEL_MAX_COLUMNS]),
    };
    gemm_plan_rows(plan, plan->rows);
    return NULL;
}

const struct method gemm_own = {
    .name = "packed product",
    .backend = BACKEND_OWN,
    .accepts = accepts,
    .packed_bytes = packed_bytes,
    .pack = pack,
    .plan = plan_gemm,
    .run = gemm_run,
};
