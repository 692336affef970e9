/* Our GEMM of bytes on AVX2, for weights that are small enough: see quads.h. */
#include "engine/kernels/gemm/quads.h"
#include "engine/methods/gemm.h"

#include <string.h>

/* The packed weights, which follow the sums of the columns. */
struct layout {
    int64_t panels;
    int64_t panel_steps;
    size_t spills_offset;
    size_t spill_depths_offset;
    size_t first_spills_offset; /* Where each panel's spills start, and where the last one's end. */
    size_t bytes;
};

static struct layout layout_of(const struct filter *filter)
{
    struct layout layout = { .panels = divide_up(filter->columns, QUAD_COLUMNS),
                             .panel_steps = divide_up(filter->channels, QUAD_STEP_DEPTH) };
    size_t spills = (size_t)filter->quad_spills;

    layout.spills_offset = gemm_column_sums_bytes(filter) +
                           (size_t)(layout.panels * layout.panel_steps) * sizeof(struct quad_step);
    layout.spill_depths_offset = layout.spills_offset + spills * sizeof(struct quad_step);
    layout.first_spills_offset = layout.spill_depths_offset + spills * sizeof(int32_t);
    layout.bytes = layout.first_spills_offset + (size_t)(layout.panels + 1) * sizeof(int32_t);
    return layout;
}

static struct quad_panel panel_at(const struct filter *filter, const void *packed, int64_t index)
{
    struct layout layout = layout_of(filter);
    char *bytes = (char *)packed;
    const int32_t *first_spill = (const int32_t *)(bytes + layout.first_spills_offset) + index;

    return (struct quad_panel){
        .steps = (struct quad_step *)(bytes + gemm_column_sums_bytes(filter)) + index * layout.panel_steps,
        .step_count = layout.panel_steps,
        .spills = (struct quad_step *)(bytes + layout.spills_offset) + first_spill[0],
        .spill_depths = (int32_t *)(bytes + layout.spill_depths_offset) + first_spill[0],
        .spill_count = first_spill[1] - first_spill[0],
    };
}

static struct weight_matrix matrix_of(const struct filter *filter, const struct filter_weights *weights)
{
    return (struct weight_matrix){ weights->values.data, element_of_dtype(filter->dtype), filter->channels,
                                   filter->columns };
}

static bool accepts(struct filter *filter, const struct filter_weights *weights, const struct op_env *env)
{
    if (filter->kind != FILTER_GEMM || filter->element != ELEMENT_I8 || isa_in_use != ISA_AVX2 ||
        filter->channels * filter->columns > INT32_MAX)
        return false;

    struct weight_matrix matrix = matrix_of(filter, weights);
    struct layout layout = layout_of(filter);
    /* With more spills than this, widening the bytes to 16 bits is about as fast. */
    int64_t most = layout.panels * layout.panel_steps * 2 / 3;
    int64_t spills = 0;

    for (int64_t first = 0; first < filter->columns && spills <= most; first += QUAD_COLUMNS)
        spills += SIMD_PICK(quad_pack)(&matrix, first, NULL, NULL);
    if (spills > most)
        return false;
    filter->quad_spills = spills;
    return true;
}

static status *packed_bytes(const struct filter *filter, const struct op_env *env, size_t *out_bytes)
{
    *out_bytes = layout_of(filter).bytes;
    return NULL;
}

static status *pack(const struct filter *filter, const struct op_env *env,
                    const struct filter_weights *weights, void *packed)
{
    struct weight_matrix matrix = matrix_of(filter, weights);
    struct layout layout = layout_of(filter);
    int32_t *first_spills = (int32_t *)((char *)packed + layout.first_spills_offset);

    memset(packed, 0, gemm_column_sums_bytes(filter));
    memset(first_spills, 0, layout.bytes - layout.first_spills_offset);
    for (int64_t index = 0; index < layout.panels; index++) {
        struct quad_panel panel = panel_at(filter, packed, index);
        int64_t first = index * QUAD_COLUMNS;
        int64_t spills = SIMD_PICK(quad_pack)(&matrix, first, &panel, (int32_t *)packed + first);

        first_spills[index + 1] = first_spills[index] + (int32_t)spills;
    }
    return NULL;
}

static status *run_tile(const struct method_job *job, const struct gemm_tile *tile)
{
    for (int64_t column = 0; column < tile->columns; column += QUAD_COLUMNS) {
        struct quad_panel panel =
            panel_at(&job->plan->filter, job->weights, (tile->first_column + column) / QUAD_COLUMNS);

        SIMD_PICK(quad_multiply)
        (&panel, tile->a, tile->a_stride_bytes, tile->rows, (int32_t *)tile->sums + column);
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
        .row_quantum = 4,
        .column_quantum = QUAD_COLUMNS,
        .a_stride_bytes = gemm_padded_row_bytes(&plan->filter),
    };
    gemm_plan_rows(plan, plan->rows);
    return NULL;
}

const struct method gemm_quads = {
    .name = "packed product of quads",
    .backend = BACKEND_OWN,
    .accepts = accepts,
    .packed_bytes = packed_bytes,
    .pack = pack,
    .plan = plan_gemm,
    .run = gemm_run,
};
