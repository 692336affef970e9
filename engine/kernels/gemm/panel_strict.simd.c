#include "base/half.h"
#include "engine/kernels/gemm/simd_panel.h"

SIMD_INLINE vf load_weights(const float *segment, enum element element, int64_t depth, int64_t column)
{
    if (element == ELEMENT_F32)
        return vf_load(segment + depth * PANEL_COLUMNS + column);
    vu pairs = (vu)vf_load(segment + depth / 2 * PANEL_COLUMNS + column);

    return (vf)(depth % 2 ? pairs & 0xffff0000 : pairs << 16);
}

SIMD_INLINE void sum_row(const struct panel_product *product, enum element element, int64_t row,
                         int64_t segment_elements, bool has_fillers, float *out_sums)
{
    const struct panel_rows *rows = &product->rows;
    vi may_skip = (vi){ 0 } - (int32_t)has_fillers;
    vf sums[PANEL_VECTORS] = { 0 };

    for (int64_t segment = 0; segment < rows->segment_count; segment++) {
        const void *inputs = panel_row(rows, row) + rows->segments_bytes[segment];
        const float *words = (const float *)product->panel + segment * rows->segment_words * PANEL_COLUMNS;

        for (int64_t depth = 0; depth < segment_elements; depth++) {
            vf input = vf_splat(element == ELEMENT_F32 ? ((const float *)inputs)[depth]
                                                       : bf16_to_f32(((const uint16_t *)inputs)[depth]));

            UNROLLED
            for (int64_t vector = 0; vector < PANEL_VECTORS; vector++) {
                vf weights = load_weights(words, element, depth, vector * LANES);
                vi skips = may_skip & ((vi)weights == (vi)vf_splat(PANEL_FILLER));

                sums[vector] += vf_select(skips, (vf){ 0 }, input) * weights;
            }
        }
    }
    memcpy(out_sums, sums, sizeof sums);
}

void SIMD_NAME(panel_multiply_strictly)(const struct panel_product *product, int64_t segment_elements,
                                        bool has_fillers)
{
    float sums[PANEL_COLUMNS];

    for (int64_t row = 0; row < product->rows.count; row++) {
        struct finish finish = finish_at(&product->finish, row, 0);

        if (product->element == ELEMENT_F32)
            sum_row(product, ELEMENT_F32, row, segment_elements, has_fillers, sums);
        else
            sum_row(product, ELEMENT_BF16, row, segment_elements, has_fillers, sums);
        SIMD_NAME(pixels_finish)(&finish, (struct pixels){ sums, ELEMENT_F32 }, 1, product->columns);
    }
}
