#include "engine/ops/conv/panels.h"

#include <string.h>

struct panel_layout panel_layout_of(const struct conv_filter *filter)
{
    int64_t segment_bytes = filter->segment_taps * filter->channels * element_bytes(filter->element);
    struct panel_layout layout = {
        .segment_count = filter->taps / filter->segment_taps,
        .segment_words = divide_up(segment_bytes, PANEL_WORD_BYTES),
        .panels = divide_up(filter->columns, panel_columns()),
    };

    layout.panel_bytes = layout.segment_count * layout.segment_words * panel_columns() * PANEL_WORD_BYTES;
    return layout;
}

static int64_t terms_offset(const struct conv_filter *filter)
{
    struct panel_layout layout = panel_layout_of(filter);

    return filter->groups * layout.panels * layout.panel_bytes;
}

status *panels_bytes(const struct conv_filter *filter, const struct op_env *env, size_t *out_bytes)
{
    int64_t terms = element_is_integer(filter->element) ? 2 * conv_output_channels(filter) : 0;

    *out_bytes = (size_t)terms_offset(filter) + (size_t)terms * sizeof(int32_t);
    return NULL;
}

void panels_find_terms(const struct conv_filter *filter, const void *packed, struct requantize *how)
{
    how->column_sums = (const int32_t *)((const char *)packed + terms_offset(filter));
    how->weight_zeros = filter->has_zeros ? how->column_sums + conv_output_channels(filter) : NULL;
}

void panel_fill(const struct conv_filter *filter, const struct conv_weights *weights, int64_t group,
                int64_t panel, void *destination, int32_t *out_sums)
{
    struct panel_layout layout = panel_layout_of(filter);
    int64_t first_column = group * filter->columns + panel * panel_columns();
    struct panel_source source = {
        .data = tensor_at(&weights->values, first_column * conv_depth(filter)),
        .element = element_of_dtype(filter->dtype),
        .columns = panel_width(filter, panel),
        .channels = filter->channels,
        .taps = filter->taps,
        .segment_taps = filter->segment_taps,
        .segment_words = layout.segment_words,
    };

    memset(destination, 0, (size_t)layout.panel_bytes);
    SIMD_PICK(panel_pack)(&source, filter->element, destination, out_sums);
}

static void store_terms(const struct conv_filter *filter, const struct conv_weights *weights, int64_t out,
                        int32_t sum, int32_t *terms)
{
    int32_t zero = conv_weights_zero(weights, out) - (filter->dtype == DTYPE_U8 ? 128 : 0);

    terms[out] = (int32_t)(sum - zero * conv_depth(filter));
    terms[conv_output_channels(filter) + out] = zero;
}

status *panels_pack(const struct conv_filter *filter, const struct op_env *env,
                    const struct conv_weights *weights, void *packed)
{
    struct panel_layout layout = panel_layout_of(filter);
    int32_t *terms = (int32_t *)((char *)packed + terms_offset(filter));
    int32_t sums[PANEL_MAX_COLUMNS];

    for (int64_t index = 0; index < filter->groups * layout.panels; index++) {
        int64_t group = index / layout.panels;
        int64_t panel = index % layout.panels;
        int64_t first = group * filter->columns + panel * panel_columns();

        panel_fill(filter, weights, group, panel, (char *)packed + index * layout.panel_bytes, sums);
        if (!element_is_integer(filter->element))
            continue;
        for (int64_t column = 0; column < panel_width(filter, panel); column++)
            store_terms(filter, weights, first + column, sums[column], terms);
    }
    return NULL;
}
