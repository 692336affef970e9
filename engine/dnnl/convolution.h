/* oneDNN's convolution over inputs that have been gathered as [pixel][tap][group][channel]. Each call runs
 * on the calling thread alone, and finds its primitive in the code cache. Any thread. */
#pragma once

#include "engine/cache/code_cache.h"

/* A key of the code cache, hence without padding. */
struct gathered_conv {
    int64_t pixels;
    int64_t groups;
    int64_t channels; /* The inputs of one group. */
    int64_t columns;  /* The outputs of one group. */
    int64_t taps;
    int32_t transposed; /* The weights come as [group][channel][column][tap], not
                           [group][column][channel][tap]. */
    int32_t narrow;     /* Inputs and packed weights are bf16. */
};

struct gathered_conv_facts {
    size_t weights_bytes;
    size_t scratchpad_bytes;
    char name[64];
};

status *gathered_conv_facts(struct code_cache *cache, const struct gathered_conv *conv,
                            struct gathered_conv_facts *out_facts);

/* Brings f32 weights into the layout that the primitive has chosen. */
status *gathered_conv_pack(struct code_cache *cache, const struct gathered_conv *conv, const float *weights,
                           void *packed);

/* `sums` is [pixel][group][column]. */
status *gathered_conv_run(struct code_cache *cache, const struct gathered_conv *conv, const void *inputs,
                          const void *packed, float *sums, void *scratchpad);
