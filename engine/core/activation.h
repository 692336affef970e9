/* The activations that a product or a convolution can apply to its own result. */
#pragma once

enum activation_kind {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_CLIP,       /* To [alpha, beta], with alpha <= beta. */
    ACTIVATION_LEAKY_RELU, /* Slope alpha. */
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_SIGMOID,
    ACTIVATION_TANH,
    ACTIVATION_SWISH,        /* x * sigmoid(alpha * x) */
    ACTIVATION_HARD_SIGMOID, /* clip(alpha * x + beta, 0, 1) */
    ACTIVATION_HARD_SWISH,   /* x times that. */
};

struct activation {
    enum activation_kind kind;
    float alpha;
    float beta;
};
