/* GEMM on oneDNN's matmul. Where its post-ops can do the whole epilogue, it writes C in place. Otherwise it
 * leaves the sums in the cache for ours: that keeps NaN through a Relu, and integers exact. */
#include "engine/methods/gemm.h"
#include "engine/methods/matmul_tiles.h"

#include <string.h>

struct onednn_kernel {
    struct gemm_kernel kernel;
    struct matmul_tiles tiles;
};

static bool accepts(struct filter *filter, const struct filter_weights *weights, const struct op_env *env)
{
    return filter->kind == FILTER_GEMM && matmul_tiles_accept(filter, weights, env, STRIP_COLUMNS);
}

static status *packed_bytes(const struct filter *filter, const struct op_env *env, size_t *out_bytes)
{
    struct matmul_tiles tiles;

    TRY(matmul_tiles_init(&tiles, filter, env, STRIP_COLUMNS));
    *out_bytes = gemm_column_sums_bytes(filter) + matmul_tiles_bytes(&tiles, filter);
    return NULL;
}

static status *pack(const struct filter *filter, const struct op_env *env,
                    const struct filter_weights *weights, void *packed)
{
    struct matmul_tiles tiles;

    memset(packed, 0, gemm_column_sums_bytes(filter));
    TRY(matmul_tiles_init(&tiles, filter, env, STRIP_COLUMNS));
    return matmul_tiles_pack(&tiles, filter, env, weights, (char *)packed + gemm_column_sums_bytes(filter),
                             packed);
}

static status *multiply(const struct method_job *job, const struct gemm_tile *tile, int64_t first,
                        int64_t rows, float *c)
{
    const struct onednn_kernel *kernel = job->plan->detail;
    struct primitive_operands operands = {
        .source = (const char *)tile->a + first * tile->a_stride_bytes,
        .weights = (const char *)job->weights + gemm_column_sums_bytes(&job->plan->filter),
        .bias = job->vectors.bias + tile->first_column,
        .destination = c,
        .scratchpad = tile->scratch,
    };

    return matmul_tiles_run(&kernel->tiles, tile->first_column / STRIP_COLUMNS, rows, operands);
}

static status *run_bare(const struct method_job *job, const struct gemm_tile *tile)
{
    TRY(multiply(job, tile, 0, tile->rows, tile->sums));
    gemm_finish(job, tile);
    return NULL;
}

/* Each member has a C of its own. The post-op finds the residual there. */
static status *run_with_post_ops(const struct method_job *job, const struct gemm_tile *tile)
{
    const struct gemm_rows *member = tile->member;
    int64_t stride = job->plan->filter.columns;

    for (int64_t row = 0, index = tile->member_row; row < tile->rows; member++, index = 0) {
        int64_t rows = MIN(tile->rows - row, member->count - index);
        int64_t offset = index * stride + tile->first_column;
        struct pixels c = { (float *)member->out + offset, ELEMENT_F32, stride };

        if (member->residual && member->residual != member->out) {
            struct pixels residual = { (float *)member->residual + offset, ELEMENT_F32, stride };

            SIMD_PICK(pixels_copy)(c, residual, rows, tile->columns, 0);
        }
        TRY(multiply(job, tile, row, rows, c.data));
        row += rows;
    }
    return NULL;
}

static status *plan_gemm(struct method_plan *plan, const struct op_env *env, struct arena *arena)
{
    const struct filter *filter = &plan->filter;
    struct onednn_kernel *kernel = ARENA_NEW(arena, struct onednn_kernel, 1);
    bool integer = filter->element == ELEMENT_I8;
    bool has_post_ops = !integer && !plan->has_subnormal_bias && matmul_has_post_op(plan->activation);
    /* Rows of f32 are mostly read where they lie. */
    int64_t a_stride_bytes = filter->element == ELEMENT_F32 ? filter->channels * (int64_t)sizeof(float)
                                                            : gemm_padded_row_bytes(filter);

    TRY_ALLOC(plan->detail = kernel);
    TRY(matmul_tiles_init(&kernel->tiles, filter, env, STRIP_COLUMNS));

    struct matmul *matmul = &kernel->tiles.matmul;
    matmul->a_stride = a_stride_bytes / element_bytes(filter->element);
    matmul->c_stride = has_post_ops ? filter->columns : STRIP_COLUMNS;
    matmul->c_element = integer ? ELEMENT_I32 : ELEMENT_F32;
    if (has_post_ops) {
        matmul->has_bias = true;
        matmul->activation = plan->activation;
        matmul->adds_after = plan->has_residual;
    }
    /* Stacking can bring any M, so the first plan compiles for all later ones. */
    for (int64_t rows = GEMM_BLOCK_ROWS; rows > 0; rows -= MATMUL_ROW_QUANTUM)
        TRY(matmul_tiles_hold(&kernel->tiles, rows, env, arena));
    TRY(matmul_tiles_hold(&kernel->tiles, MATMUL_ROW_QUANTUM - 1, env, arena));

    kernel->kernel = (struct gemm_kernel){
        .run_tile = has_post_ops ? run_with_post_ops : run_bare,
        .row_quantum = MATMUL_ROW_QUANTUM,
        .column_quantum = STRIP_COLUMNS,
        .a_stride_bytes = a_stride_bytes,
        .needs_whole_blocks = kernel->tiles.rounds_by_height,
        .scratch_bytes = kernel->tiles.scratchpad_bytes,
    };
    plan->implementation = kernel->tiles.name;
    gemm_plan_rows(plan, plan->rows);
    return NULL;
}

const struct method gemm_onednn = {
    .name = "matmul",
    .backend = BACKEND_ONEDNN,
    .accepts = accepts,
    .packed_bytes = packed_bytes,
    .pack = pack,
    .plan = plan_gemm,
    .run = gemm_run,
};
