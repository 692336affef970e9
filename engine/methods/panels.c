#include "engine/methods/panels.h"

#include <string.h>

struct panel_layout panel_layout_of(const struct filter *filter)
{
    int64_t segment_bytes = filter_segment_taps(filter) * filter->channels * element_bytes(filter->element);
    struct panel_layout layout = {
        .segment_count = filter->taps / filter_segment_taps(filter),
        .segment_words = divide_up(segment_bytes, PANEL_WORD_BYTES),
        .panels = divide_up(filter->columns, panel_columns()),
    };

    layout.panel_bytes = layout.segment_count * layout.segment_words * panel_columns() * PANEL_WORD_BYTES;
    return layout;
}

status *panels_bytes(const struct filter *filter, const struct op_env *env, size_t *out_bytes)
{
    struct panel_layout layout = panel_layout_of(filter);

    *out_bytes = conv_terms_bytes(filter) + (size_t)(filter->groups * layout.panels * layout.panel_bytes);
    return NULL;
}

void panel_fill(const struct filter *filter, const struct filter_weights *weights, int64_t group,
                int64_t panel, void *destination, int32_t *out_sums)
{
    struct panel_layout layout = panel_layout_of(filter);
    int64_t first_column = group * filter->columns + panel * panel_columns();
    struct panel_source source = {
        .data = tensor_at(&weights->values, first_column * filter_depth(filter)),
        .element = element_of_dtype(filter->dtype),
        .columns = panel_width(filter, panel),
        .channels = filter->channels,
        .taps = filter->taps,
        .segment_taps = filter_segment_taps(filter),
        .segment_words = layout.segment_words,
    };

    memset(destination, 0, (size_t)layout.panel_bytes);
    SIMD_PICK(panel_pack)(&source, filter->element, destination, out_sums);
}

/* From the order of a transposed layer to the usual one. */
static void swap_channels_and_columns(const struct filter *filter, const float *from, float *to)
{
    for (int64_t out = 0; out < filter_outputs(filter); out++) {
        for (int64_t channel = 0; channel < filter->channels; channel++, to += filter->taps) {
            int64_t input = out / filter->columns * filter->channels + channel;

            memcpy(to, from + (input * filter->columns + out % filter->columns) * filter->taps,
                   (size_t)filter->taps * sizeof(float));
        }
    }
}

status *panels_pack(const struct filter *filter, const struct op_env *env,
                    const struct filter_weights *weights, void *packed)
{
    SCOPED(buffer_unref) struct buffer *swapped = NULL;
    struct panel_layout layout = panel_layout_of(filter);
    struct filter_weights usual = *weights;
    char *panels = (char *)packed + conv_terms_bytes(filter);
    bool integer = element_is_integer(filter->element);
    int32_t sums[PANEL_MAX_COLUMNS];

    if (filter->transposed) {
        TRY(buffer_new(MEMORY_WORKSPACE, (size_t)tensor_count(&weights->values) * sizeof(float), &swapped));
        swap_channels_and_columns(filter, weights->values.data, swapped->data);
        usual.values.data = swapped->data;
    }
    for (int64_t index = 0; index < filter->groups * layout.panels; index++) {
        int64_t group = index / layout.panels;
        int64_t panel = index % layout.panels;

        panel_fill(filter, &usual, group, panel, panels + index * layout.panel_bytes, sums);
        if (integer)
            memcpy((int32_t *)packed + group * filter->columns + panel * panel_columns(), sums,
                   (size_t)panel_width(filter, panel) * sizeof *sums);
    }
    if (integer)
        conv_complete_terms(filter, weights, packed);
    return NULL;
}
