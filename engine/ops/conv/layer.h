/* A convolution's node, whatever the size of its input. */
#pragma once

#include "engine/methods/method.h"
#include "engine/ops/window.h"

/* The inputs of Conv and ConvTranspose, which QuantizedConv continues. */
enum conv_input {
    CONV_X,
    CONV_WEIGHTS,
    CONV_BIAS,
    CONV_X_SCALE,
    CONV_X_ZERO,
    CONV_WEIGHTS_SCALE,
    CONV_WEIGHTS_ZERO,
    CONV_Y_SCALE,
    CONV_Y_ZERO,
    CONV_INPUT_COUNT,
};

/* The params of every kind of convolution. */
struct conv_layer {
    struct window_attributes attributes;
    int64_t groups;
    struct activation activation; /* QuantizedConv's own. */

    /* Set by `prepare` where the weights are constant. */
    struct shape weights_shape;
    struct packed_filter packed;
    struct packed_filter for_large_images; /* Optional. */
};

status *conv_layer_parse(const struct node *node, bool transposed, struct conv_layer *layer);
status *conv_layer_prepare(struct node *node, const struct op_env *env);
void conv_layer_release(void *params);

/* Checks the weights and picks their method. */
status *conv_filter_init(struct filter *filter, const struct conv_layer *layer,
                         const struct filter_weights *weights, bool has_fillers, const struct op_env *env);
