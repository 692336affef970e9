/* For .simd.c files only. */
#pragma once

#include "engine/core/activation.h"
#include "engine/kernels/simd/math.h"

/* Where the kind is a constant, only its own case is compiled in. */
SIMD_INLINE vf vf_activate(struct activation activation, vf x)
{
    switch (activation.kind) {
    case ACTIVATION_NONE:
        break;
    case ACTIVATION_RELU:
        return vf_max((vf){ 0 }, x);
    case ACTIVATION_CLIP:
        return vf_clamp(x, activation.alpha, activation.beta);
    case ACTIVATION_LEAKY_RELU:
        return vf_select(x < 0, x * activation.alpha, x);
    case ACTIVATION_GELU:
        return vf_gelu(x);
    case ACTIVATION_GELU_TANH:
        return vf_gelu_tanh(x);
    case ACTIVATION_SIGMOID:
        return vf_sigmoid(x);
    case ACTIVATION_TANH:
        return vf_tanh(x);
    case ACTIVATION_SWISH:
        return x * vf_sigmoid(x * activation.alpha);
    case ACTIVATION_HARD_SIGMOID:
        return vf_clamp(x * activation.alpha + activation.beta, 0, 1);
    case ACTIVATION_HARD_SWISH:
        return x * vf_clamp(x * activation.alpha + activation.beta, 0, 1);
    }
    return x;
}
