/* Our GEMM by Winograd's inner product, for dense f32 weights on a CPU with adders to spare. */
#include "engine/core/pipes.h"
#include "engine/kernels/gemm/inner.h"
#include "engine/methods/gemm.h"

enum {
    /* Below these, staging the rows and correcting the sums cost what the pairs save. */
    LEAST_DEPTH = 192,
    LEAST_COLUMNS = 192,
    /* Each panel reads the whole block of rows, which should stay in L2 unless that leaves too few. */
    BLOCK_BYTES = 640 << 10,
    LEAST_BLOCK_ROWS = 48,
};

_Static_assert((int)GEMM_BLOCK_ROWS < (int)INNER_MAX_ROWS, "a block is one product");

static status *room_new(const struct filter *filter, struct buffer **out_room)
{
    return buffer_new(MEMORY_WORKSPACE, (size_t)(filter->channels + 2 * filter->columns) * sizeof(float),
                      out_room);
}

static bool accepts(struct filter *filter, const struct filter_weights *weights, const struct op_env *env)
{
    SCOPED(buffer_unref) struct buffer *room = NULL;

    return filter->kind == FILTER_GEMM && filter->element == ELEMENT_F32 && isa_in_use == ISA_AVX512 &&
           cpu_adds_beside_multiplying() && filter->channels >= LEAST_DEPTH &&
           filter->columns >= LEAST_COLUMNS && status_consume(room_new(filter, &room)) &&
           SIMD_PICK(inner_suits)(weights->values.data, filter->channels, filter->columns, room->data);
}

static struct inner_weights weights_at(const struct filter *filter, const void *packed)
{
    return (struct inner_weights){ (float *)packed, filter->channels, filter->columns };
}

static status *packed_bytes(const struct filter *filter, const struct op_env *env, size_t *out_bytes)
{
    int64_t floats = inner_panel_offset(filter->channels, round_up(filter->columns, inner_panel_columns()));

    *out_bytes = (size_t)floats * sizeof(float);
    return NULL;
}

static status *pack(const struct filter *filter, const struct op_env *env,
                    const struct filter_weights *weights, void *packed)
{
    SCOPED(buffer_unref) struct buffer *room = NULL;
    struct inner_weights layout = weights_at(filter, packed);

    TRY(room_new(filter, &room));
    SIMD_PICK(inner_pack)(&layout, weights->values.data, room->data);
    return NULL;
}

static void stage_row(const struct method_job *job, void *staged, const float *row)
{
    struct inner_weights weights = weights_at(&job->plan->filter, job->weights);

    SIMD_PICK(inner_stage_row)(&weights, row, staged);
}

static status *run_tile(const struct method_job *job, const struct gemm_tile *tile)
{
    struct inner_weights weights = weights_at(&job->plan->filter, job->weights);
    struct inner_product product = {
        .weights = &weights,
        .rows = tile->a,
        .row_count = tile->rows,
        .row_stride_bytes = tile->a_stride_bytes,
        .sums_stride = STRIP_COLUMNS,
    };

    for (int64_t column = 0; column < tile->columns; column += inner_panel_columns()) {
        product.first_column = tile->first_column + column;
        product.sums = tile->sums + column;
        SIMD_PICK(inner_multiply)(&product);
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
        .stage_row = stage_row,
        .row_quantum = 1,
        .column_quantum = inner_panel_columns(),
        /* Two lines hold a row's head and keep the count odd. */
        .a_stride_bytes = gemm_padded_row_bytes(&plan->filter) + 2 * (int64_t)sizeof(struct inner_row),
    };
    kernel->block_rows = CLAMP(BLOCK_BYTES / kernel->a_stride_bytes, LEAST_BLOCK_ROWS, GEMM_BLOCK_ROWS);
    gemm_plan_rows(plan, plan->rows);
    return NULL;
}

const struct method gemm_inner = {
    .name = "winograd inner product",
    .backend = BACKEND_OWN,
    .accepts = accepts,
    .packed_bytes = packed_bytes,
    .pack = pack,
    .plan = plan_gemm,
    .run = gemm_run,
};
