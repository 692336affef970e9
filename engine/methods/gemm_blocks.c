/* Our GEMM for weights of a few bits with a scale for each block. */
#include "engine/methods/gemm.h"

static bool accepts(struct filter *filter, const struct filter_weights *weights, const struct op_env *env)
{
    if (!filter->blocks.bits)
        return false;
    filter->element = ELEMENT_F32;
    return true;
}

struct block_panels gemm_block_panels(const struct filter *filter, const void *packed)
{
    return (struct block_panels){ packed, filter->blocks, filter->channels, block_panel_columns() };
}

static status *packed_bytes(const struct filter *filter, const struct op_env *env, size_t *out_bytes)
{
    struct block_panels layout = gemm_block_panels(filter, NULL);

    *out_bytes = (size_t)(divide_up(filter->columns, layout.width) * block_panel_bytes(&layout));
    return NULL;
}

static status *pack(const struct filter *filter, const struct op_env *env,
                    const struct filter_weights *weights, void *packed)
{
    struct block_panels layout = gemm_block_panels(filter, NULL);

    blocks_pack(&layout, &weights->blocks, filter->columns, packed);
    return NULL;
}

static void quantize_row(const struct filter *filter, void *staged, const float *row)
{
    SIMD_PICK(blocks_quantize_row)(staged, row, filter->channels, filter->blocks);
}

static status *run_tile(const struct method_job *job, const struct gemm_tile *tile)
{
    struct block_product product = {
        .panel = gemm_block_panels(&job->plan->filter, job->weights),
        .rows = tile->a,
        .row_count = tile->rows,
        .row_stride_bytes = tile->a_stride_bytes,
        .sums_stride = STRIP_COLUMNS,
    };
    int64_t panel_bytes = block_panel_bytes(&product.panel);

    product.panel.data += tile->first_column / product.panel.width * panel_bytes;
    for (int64_t column = 0; column < tile->columns; column += product.panel.width) {
        product.sums = tile->sums + column;
        if (job->plan->quantizes_groups)
            SIMD_PICK(blocks_multiply_bytes)(&product);
        else
            SIMD_PICK(blocks_multiply_floats)(&product, tile->scratch);
        product.panel.data += panel_bytes;
    }
    gemm_finish(job, tile);
    return NULL;
}

static status *plan_gemm(struct method_plan *plan, const struct op_env *env, struct arena *arena)
{
    struct gemm_kernel *kernel = ARENA_NEW(arena, struct gemm_kernel, 1);
    int64_t groups = divide_up(plan->filter.channels, block_group_size(plan->filter.blocks));

    TRY_ALLOC(plan->detail = kernel);
    *kernel = (struct gemm_kernel){
        .run_tile = run_tile,
        .row_quantum = 1,
        .column_quantum = block_panel_columns(),
        .a_stride_bytes = gemm_padded_row_bytes(&plan->filter),
        .takes_any_stride = true,
        .scratch_bytes = sizeof(float[BLOCK_FLOAT_RUN][BLOCK_MAX_COLUMNS]),
    };
    if (plan->quantizes_groups) {
        kernel->stage_row = quantize_row;
        kernel->a_stride_bytes = groups * (int64_t)sizeof(struct block_group);
        kernel->row_quantum = isa_in_use == ISA_AVX512 ? 6 : 4;
    }
    gemm_plan_rows(plan, plan->rows);
    return NULL;
}

const struct method gemm_blocks = {
    .name = "block product",
    .backend = BACKEND_OWN,
    .accepts = accepts,
    .packed_bytes = packed_bytes,
    .pack = pack,
    .plan = plan_gemm,
    .run = gemm_run,
};
