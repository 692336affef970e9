/* oneDNN's convolution on one tile: a channels-last input whose padding is written out, to f32 sums. The
 * weights are in the layout that oneDNN prefers for that tile. Any thread. */
#pragma once

#include "engine/core/element.h"
#include "engine/dnnl/primitive.h"

enum {
    CONVOLUTION_MAX_RANK = 3
};

/* A key of the code cache, hence without padding. Only the first `rank` items of each list count. */
struct convolution {
    int64_t rank;
    int64_t groups;
    int64_t channels; /* The inputs of one group. */
    int64_t columns;  /* The outputs of one group. */
    int64_t outputs[CONVOLUTION_MAX_RANK];
    int64_t taps[CONVOLUTION_MAX_RANK];
    int64_t strides[CONVOLUTION_MAX_RANK];
    int64_t dilations[CONVOLUTION_MAX_RANK];
    int32_t transposed;   /* The weights come as [group][channel][column][tap], not
                             [group][column][channel][tap]. */
    enum element element; /* Of the packed weights and the input: f32 or bf16. */
};

/* Rows of a 2-D image as they lie in memory, with the weights of a tile. The output is of the input's type.
 */
struct convolution_band {
    struct convolution tile;
    int64_t inputs[2];
    int64_t outputs[2];
    int64_t strides[2];
    int64_t pads_begin[2];
    int64_t pads_end[2];
    int64_t has_bias;
};

/* These fail as unsupported if oneDNN has only reference code. The reorder packs f32 weights. */
status *convolution_acquire(struct code_cache *cache, const struct convolution *convolution,
                            struct primitive **out_primitive);
status *convolution_acquire_band(struct code_cache *cache, const struct convolution_band *band,
                                 struct primitive **out_primitive);
status *convolution_acquire_reorder(struct code_cache *cache, const struct convolution *convolution,
                                    struct primitive **out_primitive);
