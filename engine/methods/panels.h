/* A convolution's weights as panels, group after group. Integers start with their terms. */
#pragma once

#include "engine/kernels/gemm/panel.h"
#include "engine/methods/conv.h"

struct panel_layout {
    int64_t segment_count;
    int64_t segment_words;
    int64_t panel_bytes;
    int64_t panels; /* In one group. */
};

struct panel_layout panel_layout_of(const struct filter *filter);

static inline int64_t panel_width(const struct filter *filter, int64_t panel)
{
    return MIN(panel_columns(), filter->columns - panel * panel_columns());
}

/* `out_sums` is as for panel_pack(). */
void panel_fill(const struct filter *filter, const struct filter_weights *weights, int64_t group,
                int64_t panel, void *destination, int32_t *out_sums);

status *panels_bytes(const struct filter *filter, const struct op_env *env, size_t *out_bytes);
status *panels_pack(const struct filter *filter, const struct op_env *env,
                    const struct filter_weights *weights, void *packed);
