/* oneDNN's convolution over inputs that have been gathered as [pixel][tap][group][channel]. Each call runs
 * on the calling thread alone, and finds its primitive in the code cache. Any thread. */
#pragma once

#include "engine/cache/code_cache.h"
#include "engine/kernels/gemm/pixels.h"

/* A key of the code cache, hence without padding. */
struct gathered_conv {
    int64_t pixels;
    int64_t groups;
    int64_t channels; /* The inputs of one group. */
    int64_t columns;  /* The outputs of one group. */
    int64_t taps;
    int32_t transposed;   /* The weights come as [group][channel][column][tap], not
                             [group][column][channel][tap]. */
    enum element element; /* Of the packed weights and the inputs: f32, bf16, or i8 for inputs of u8. */
};

struct gathered_conv_facts {
    size_t weights_bytes;
    size_t scratchpad_bytes;
    char name[64];
};

status *gathered_conv_facts(struct code_cache *cache, const struct gathered_conv *conv,
                            struct gathered_conv_facts *out_facts);

/* Brings f32 or i8 weights into the layout that the primitive has chosen. */
status *gathered_conv_pack(struct code_cache *cache, const struct gathered_conv *conv, const void *weights,
                           void *packed);

/* `sums` is [pixel][group][column], of f32 or i32. */
status *gathered_conv_run(struct code_cache *cache, const struct gathered_conv *conv, const void *inputs,
                          const void *packed, void *sums, void *scratchpad);
