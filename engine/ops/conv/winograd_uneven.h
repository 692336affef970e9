/* The direct method for a tile that an outlier makes unfit for Winograd's. Its pixels take the place of its
 * transformed points, and meet the layer's other form of weights. */
#pragma once

#include "engine/kernels/conv/winograd.h"
#include "engine/ops/conv/conv.h"

/* The `gains` of a winograd_survey, from dense f32 weights. */
void uneven_measure_gains(const struct conv_filter *filter, const float *weights, float *out_gains);

/* Copies the tile's pixels, one to a point. */
void uneven_stage(const struct winograd_survey *survey, struct pixels points);

/* Does what winograd_output() does, from those pixels. `sums` is room for the tile's points. */
void uneven_output(const struct conv_job *job, const struct winograd_tile *tile, struct pixels points,
                   int64_t panel, float *sums, const struct finish *finish);
