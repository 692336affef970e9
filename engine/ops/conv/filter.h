/* What a convolution is whatever the size of its input: its weights, and the method that they are packed
 * for. */
#pragma once

#include "engine/kernels/gemm/tensor_pixels.h"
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

/* It is a key of the weights cache, so it is zeroed before it is filled. */
struct conv_filter {
    const struct conv_method *method;
    int64_t groups;
    int64_t channels; /* The inputs of one group. */
    int64_t columns;  /* The outputs of one group. */
    int64_t taps;
    int64_t segment_taps; /* The taps that lie side by side in the input. */
    enum dtype dtype;     /* Of the weights as they come. */
    enum element element; /* Of the weights as they are multiplied. */
    int winograd_side;
    bool transposed;
    bool has_fillers; /* See PANEL_FILLER. */
    bool has_zeros;   /* The weights are integers whose zero point can be off the middle of their range. */
};

/* Dense, as ONNX has them. */
struct conv_weights {
    struct tensor values;
    struct tensor zeros; /* Optional. */
    bool has_fillers;
};

struct conv_packed {
    struct conv_filter filter;
    struct buffer *buffer; /* NULL for weights that come with each run. */
};

/* The params of every kind of convolution. */
struct conv_layer {
    struct window_attributes attributes;
    int64_t groups;
    struct activation activation; /* QuantizedConv's own. */

    /* Set by `prepare` where the weights are constant. */
    struct shape weights_shape;
    struct conv_packed packed;
    struct conv_packed winograd; /* A second form, for inputs that are large enough. */
};

status *conv_layer_parse(const struct node *node, bool transposed, struct conv_layer *layer);
status *conv_layer_prepare(struct node *node, const struct op_env *env);
void conv_layer_release(void *params);

/* Checks the weights and picks their method. Their data is looked at only if they are `constant`. */
status *conv_filter_init(struct conv_filter *filter, const struct conv_layer *layer,
                         const struct conv_weights *weights, bool constant, const struct op_env *env);

/* The zero point of an output channel's weights. */
int32_t conv_weights_zero(const struct conv_weights *weights, int64_t column);

static inline int64_t conv_output_channels(const struct conv_filter *filter)
{
    return filter->groups * filter->columns;
}

/* The type that inputs must have to be multiplied with the weights. */
static inline enum element conv_input_element(const struct conv_filter *filter)
{
    return filter->element == ELEMENT_I8 ? ELEMENT_U8 : filter->element;
}

/* The products that go into one output. */
static inline int64_t conv_depth(const struct conv_filter *filter)
{
    return filter->channels * filter->taps;
}
