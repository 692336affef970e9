#include "engine/kernels/gemm/simd_panel.h"

/* A square of the source, transposed: each vector holds one weight of each of LANES columns. */
SIMD_INLINE void load_square(const struct panel_source *source, bool integer, int64_t column, int64_t first,
                             vf out_square[LANES])
{
    int64_t depth = source->channels * source->taps;

    for (int64_t lane = 0; lane < LANES; lane++) {
        int64_t index = (column + lane) * depth + first;

        if (column + lane >= source->columns)
            out_square[lane] = (vf){ 0 };
        else if (!integer)
            out_square[lane] = vf_load_part((const float *)source->data + index, depth - first);
        else if (source->element == ELEMENT_I8)
            out_square[lane] = (vf)vi_load_bytes((const uint8_t *)source->data + index, true, depth - first);
        else
            out_square[lane] =
                (vf)(vi_load_bytes((const uint8_t *)source->data + index, false, depth - first) - 128);
    }
    vf_transpose(out_square);
}

SIMD_INLINE vi pack_columns(const struct panel_source *source, enum element element, void *panel,
                            int64_t column)
{
    int64_t depth = source->channels * source->taps;
    int64_t segment_depth = source->segment_words * PANEL_WORD_BYTES / element_bytes(element);
    int64_t segment_count = source->taps / source->segment_taps;
    int64_t channel = 0;
    int64_t segment = 0;
    int64_t tap = 0;
    vi sum = { 0 };

    for (int64_t first = 0; first < depth; first += LANES) {
        vf square[LANES];

        load_square(source, element_is_integer(element), column, first, square);
        for (int64_t index = 0; index < MIN(LANES, depth - first); index++) {
            panel_put(panel, element, segment * segment_depth + tap * source->channels + channel, column,
                      square[index]);
            sum = (vi)((vu)sum + (vu)square[index]);
            if (++tap < source->segment_taps)
                continue;
            tap = 0;
            if (++segment < segment_count)
                continue;
            segment = 0;
            channel++;
        }
    }
    return sum;
}

void SIMD_NAME(panel_pack)(const struct panel_source *source, enum element element, void *panel,
                           int32_t *out_sums)
{
    for (int64_t column = 0; column < source->columns; column += LANES) {
        if (element == ELEMENT_F32) {
            pack_columns(source, ELEMENT_F32, panel, column);
        } else if (element == ELEMENT_BF16) {
            pack_columns(source, ELEMENT_BF16, panel, column);
        } else {
            vi sums = element == ELEMENT_I8 ? pack_columns(source, ELEMENT_I8, panel, column)
                                            : pack_columns(source, ELEMENT_I16, panel, column);
            memcpy(out_sums + column, &sums, sizeof sums);
        }
    }
}

void SIMD_NAME(panel_sum_rows)(const struct panel_rows *rows, enum element element, int64_t segment_elements,
                               int32_t *out_sums)
{
    for (int64_t row = 0; row < rows->count; row++) {
        uint32_t sum = 0;

        for (int64_t segment = 0; segment < rows->segment_count; segment++) {
            const void *from = panel_row(rows, row) + rows->segments_bytes[segment];

            if (element == ELEMENT_U8)
                for (int64_t index = 0; index < segment_elements; index++)
                    sum += ((const uint8_t *)from)[index];
            else
                for (int64_t index = 0; index < segment_elements; index++)
                    sum += (uint32_t)((const int16_t *)from)[index];
        }
        out_sums[row] = (int32_t)sum;
    }
}
