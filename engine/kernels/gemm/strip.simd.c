#include "engine/kernels/gemm/strip.h"

#include "engine/kernels/gemm/simd_panel.h"
#include "engine/kernels/gemm/simd_weights.h"
#include "engine/kernels/simd/activation.h"

SIMD_INLINE void pack_as(const struct weight_matrix *weights, int64_t first, enum element element,
                         int64_t words, float *panels, int32_t *out_sums)
{
    const int64_t per_word = PANEL_WORD_BYTES / element_bytes(element);
    const int bits = (int)element_bytes(element) * 8;
    const int64_t columns = round_up(MIN(STRIP_COLUMNS, weights->columns - first), PANEL_COLUMNS);
    vu sums[STRIP_COLUMNS / LANES] = { 0 };

    for (int64_t word = 0; word < words; word++) {
        for (int64_t column = 0; column < columns; column += LANES) {
            vu packed = { 0 };

            for (int part = 0; part < per_word; part++) {
                vu loaded = load_weights(weights, element, word * per_word + part, first + column);

                sums[column / LANES] += loaded;
                packed |= (loaded & (UINT32_MAX >> (32 - bits))) << (part * bits);
            }
            vf_store(panels + (column / PANEL_COLUMNS * words + word) * PANEL_COLUMNS +
                         column % PANEL_COLUMNS,
                     (vf)packed);
        }
    }
    if (element_is_integer(element))
        memcpy(out_sums, sums, sizeof sums);
}

void SIMD_NAME(strip_pack)(const struct weight_matrix *weights, int64_t first, enum element element,
                           int64_t words, void *panels, int32_t *out_sums)
{
    if (element == ELEMENT_F32)
        pack_as(weights, first, ELEMENT_F32, words, panels, out_sums);
    else if (element == ELEMENT_BF16)
        pack_as(weights, first, ELEMENT_BF16, words, panels, out_sums);
    else if (element == ELEMENT_I16)
        pack_as(weights, first, ELEMENT_I16, words, panels, out_sums);
    else
        pack_as(weights, first, ELEMENT_I8, words, panels, out_sums);
}

int32_t SIMD_NAME(strip_stage_row)(void *restrict to, enum element to_element, const void *restrict from,
                                   enum element from_element, int64_t count)
{
    const uint8_t *bytes = from;
    const uint8_t flip = from_element == ELEMENT_I8 ? 0x80 : 0;
    int64_t words = divide_up(count * element_bytes(to_element), PANEL_WORD_BYTES);
    uint32_t sum = 0;

    memset((char *)to + (words - 1) * PANEL_WORD_BYTES, 0, PANEL_WORD_BYTES);
    if (to_element == ELEMENT_F32) {
        memcpy(to, from, (size_t)count * sizeof(float));
    } else if (to_element == ELEMENT_BF16) {
        for (int64_t index = 0; index < count; index += LANES)
            vf_store_element(to, ELEMENT_BF16, index,
                             vf_load_part((const float *)from + index, count - index), count - index);
    } else if (to_element == ELEMENT_I16) {
        for (int64_t index = 0; index < count; index++)
            sum += ((uint16_t *)to)[index] = bytes[index] ^ flip;
    } else {
        for (int64_t index = 0; index < count; index++)
            sum += ((uint8_t *)to)[index] = bytes[index] ^ flip;
    }
    return (int32_t)sum;
}

SIMD_INLINE vu vu_load(const int32_t *from)
{
    return (vu)vf_load((const float *)from);
}

enum sums {
    SUMS_FLOAT,
    SUMS_INTEGER,
    SUMS_SYMMETRIC, /* Integer, and no weight has a zero point. */
};

/* What turns the raw integer sums of each column into values. */
struct column_terms {
    vu offsets[STRIP_COLUMNS / LANES];
    vu zeroes[STRIP_COLUMNS / LANES];
    vf scales[STRIP_COLUMNS / LANES];
};

static enum sums find_terms(const struct strip_finish *finish, struct column_terms *out_terms)
{
    vu any_zero = { 0 };

    if (!finish->column_sums)
        return SUMS_FLOAT;
    for (int64_t column = 0; column < finish->columns; column += LANES) {
        out_terms->offsets[column / LANES] =
            vu_load(finish->column_sums + column) * (uint32_t)finish->input_zero;
        any_zero |= out_terms->zeroes[column / LANES] = vu_load(finish->column_zeroes + column);
        if (finish->column_scales)
            out_terms->scales[column / LANES] = vf_load(finish->column_scales + column) * finish->input_scale;
    }
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): a vector of integers has no padding. */
    return memcmp(&any_zero, &(vu){ 0 }, sizeof any_zero) == 0 ? SUMS_SYMMETRIC : SUMS_INTEGER;
}

SIMD_INLINE vi exact_sums(const struct strip_finish *finish, const struct column_terms *terms, enum sums sums,
                          int64_t row, int64_t column)
{
    vu exact = vu_load((const int32_t *)finish->sums + row * STRIP_COLUMNS + column) -
               terms->offsets[column / LANES];

    return (vi)(sums == SUMS_SYMMETRIC
                    ? exact
                    : exact - terms->zeroes[column / LANES] * (uint32_t)finish->row_sums[row]);
}

static void store_integers(const struct strip_finish *finish, const struct column_terms *terms)
{
    for (int64_t row = 0; row < finish->rows; row++)
        for (int64_t column = 0; column < finish->columns; column += LANES)
            vf_store_part((float *)finish->out + row * finish->out_stride + column,
                          (vf)exact_sums(finish, terms, SUMS_INTEGER, row, column), finish->columns - column);
}

SIMD_INLINE void finish_rows(const struct strip_finish *finish, const struct column_terms *terms,
                             enum sums sums, enum activation_kind kind, int64_t columns)
{
    const struct strip_finish local = *finish;
    const struct activation activation = { kind, local.activation.alpha, local.activation.beta };

    for (int64_t row = 0; row < local.rows; row++) {
        float row_scale = sums != SUMS_FLOAT && local.row_scales ? local.row_scales[row] : 1;
        int64_t first = row * local.out_stride;

        for (int64_t column = 0; column < columns; column += LANES) {
            vf value = sums == SUMS_FLOAT
                           ? vf_load((const float *)local.sums + row * STRIP_COLUMNS + column)
                           : __builtin_convertvector(exact_sums(&local, terms, sums, row, column), vf) *
                                 terms->scales[column / LANES];
            vf result = vf_activate(activation, value * row_scale + vf_load(local.bias + column));

            if (local.residual)
                result += vf_load_part(local.residual + first + column, columns - column);
            vf_store_part((float *)local.out + first + column, result, columns - column);
        }
    }
}

SIMD_INLINE void finish_whole(const struct strip_finish *finish, const struct column_terms *terms,
                              enum sums sums)
{
    if (finish->activation.kind == ACTIVATION_NONE)
        finish_rows(finish, terms, sums, ACTIVATION_NONE, STRIP_COLUMNS);
    else
        finish_rows(finish, terms, sums, ACTIVATION_GELU, STRIP_COLUMNS);
}

void SIMD_NAME(strip_finish)(const struct strip_finish *finish)
{
    struct column_terms terms;
    enum sums sums = find_terms(finish, &terms);
    enum activation_kind kind = finish->activation.kind;
    bool is_usual = finish->columns == STRIP_COLUMNS && (kind == ACTIVATION_NONE || kind == ACTIVATION_GELU);

    if (sums == SUMS_FLOAT && is_usual)
        finish_whole(finish, NULL, SUMS_FLOAT);
    else if (sums == SUMS_FLOAT)
        finish_rows(finish, NULL, SUMS_FLOAT, kind, finish->columns);
    else if (!finish->column_scales)
        store_integers(finish, &terms);
    else if (sums == SUMS_SYMMETRIC && is_usual)
        finish_whole(finish, &terms, SUMS_SYMMETRIC);
    else
        finish_rows(finish, &terms, SUMS_INTEGER, kind, finish->columns);
}
