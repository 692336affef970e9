/* The direct method for a tile that an outlier makes unfit for Winograd's. Its pixels take the place of its
 * transformed points, and meet the layer's weights as panels. */
#pragma once

#include "engine/kernels/conv/winograd.h"
#include "engine/methods/conv.h"

/* The `gains` of a winograd_survey, from dense f32 weights. */
void uneven_measure_gains(const struct filter *filter, const float *weights, float *out_gains);

/* Copies the tile's pixels, one to a point. */
void uneven_stage(const struct winograd_survey *survey, struct pixels points);

/* Does what winograd_output() does, from those pixels. `sums` is room for the tile's points. */
void uneven_output(const struct filter *filter, const void *panels, const struct winograd_tile *tile,
                   struct pixels points, int64_t panel, float *sums, const struct finish *finish);
