/* The params of the fused convolutions, which their passes fill. */
#pragma once

#include "engine/kernels/conv/requantize.h"

/* FusedConv(x, residual) = activation(parts[0](x) + residual). */
struct conv_ending {
    bool has_residual;
    struct activation activation;
};

/* QuantizedConvAdd(x, residual): parts[0] is a QuantizedConv, and the sum is quantised again. */
struct quantized_add {
    struct requantized_add add; /* Without the residual's address. */
    enum element out;
};

enum bottleneck_stage {
    BOTTLENECK_EXPAND,
    BOTTLENECK_DEPTHWISE,
    BOTTLENECK_PROJECT,
    BOTTLENECK_STAGES,
};

/* Bottleneck(x, residual): only the last stage can have a residual. */
struct bottleneck {
    const struct node *convs[BOTTLENECK_STAGES];
    struct conv_ending endings[BOTTLENECK_STAGES];
};
