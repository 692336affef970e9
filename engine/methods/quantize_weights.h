/* The int8 precision: a GEMM's f32 weights become bytes at load, with a scale for each column, and each row
 * of A becomes bytes with a scale of its own when it is staged. Nothing is calibrated, and no row affects
 * another.
 *
 * Both sides are rotated first: see rotate.h. Before that, each channel of A is multiplied by a factor and
 * its weights are divided by it. A channel whose inputs are huge has learnt tiny weights, so the weights
 * alone tell how to even the channels out. */
#pragma once

#include "engine/methods/method.h"

struct quantized_weights {
    struct buffer *bytes;   /* i8, K x N. */
    struct buffer *vectors; /* Holds the next two, for struct gemm_vectors. */
    float *scales;
    float *factors;
};

/* Whether this model runs a GEMM with these f32 weights in int8. Small ones gain nothing, and weights that
 * are not finite have no scale. */
bool weights_suit_int8(const struct filter *filter, const float *weights, const struct op_env *env);

/* Makes the filter and its weights those of the bytes. Call quantized_weights_fini() also after a failure. */
status *weights_quantize(struct filter *filter, struct filter_weights *weights,
                         struct quantized_weights *out_quantized);
void quantized_weights_fini(struct quantized_weights *weights);
