/* What a matrix product or a convolution is whatever the size of its input: the shape of its weights, and the
 * method that they are packed for. As a GEMM, each group has K = channels x taps and N = columns. */
#pragma once

#include "engine/kernels/gemm/blocks.h"
#include "engine/kernels/gemm/tensor_pixels.h"
#include "engine/kernels/map/tensor_number.h"
#include "engine/methods/window.h"

/* The kinds that `auto` tells apart. */
enum filter_kind {
    FILTER_GEMM,      /* Rows times a matrix. All others are convolutions. */
    FILTER_POINTWISE, /* One tap. */
    FILTER_SPATIAL,
    FILTER_DEPTHWISE, /* One input and one output to a group. */
    FILTER_THIN,      /* Other groups of under four outputs. */
    FILTER_TRANSPOSED,
};

/* It is part of a key of the weights cache, so it is zeroed before it is filled, and copied with memcpy(). */
struct filter {
    enum filter_kind kind;
    int64_t groups;
    int64_t channels; /* The inputs of one group. */
    int64_t columns;  /* The outputs of one group. */
    int64_t taps;
    enum dtype dtype;    /* Of the weights as they come. */
    bool has_fillers;    /* See PANEL_FILLER. */
    bool has_zeros;      /* The weights are integers whose zero point can be off the middle of their range. */
    bool quantizes_rows; /* The weights were f32, as the input is: see quantize_weights.h. */
    struct block_format blocks; /* Only for a GEMM, whose `dtype` is then that of the scales. */

    /* Only for a convolution. The axes lack their sizes and their padding. */
    bool transposed;
    int rank;
    struct window_axis axes[WINDOW_AXES];

    /* What method_choose() decides. With the instruction set, these fix the layout. */
    const struct method *method;
    enum element element; /* Of the weights as they are multiplied. */
    int winograd_side;
    int64_t quad_spills;
};

/* Dense, as ONNX has them: [K][N] for a GEMM, [output][channel][tap] for a convolution, and
 * [input][column][tap] for a transposed one. */
struct filter_weights {
    struct tensor values;
    struct tensor zeros;        /* Optional; only for a convolution. */
    struct block_source blocks; /* In place of the values, for a filter in blocks. */
    bool constant;              /* Otherwise they have data only during a run. */
};

struct packed_filter {
    struct filter filter;
    struct buffer *buffer; /* NULL for weights that come with each run. */
};

static inline int64_t filter_outputs(const struct filter *filter)
{
    return filter->groups * filter->columns;
}

/* K: the products that go into one output. */
static inline int64_t filter_depth(const struct filter *filter)
{
    return filter->channels * filter->taps;
}

/* The taps that lie side by side in a channels-last input. */
static inline int64_t filter_segment_taps(const struct filter *filter)
{
    const struct window_axis *axis = &filter->axes[WINDOW_AXES - 1];

    return filter->groups == 1 && axis->dilation == 1 ? axis->taps : 1;
}

/* The type that inputs must have to be multiplied with the weights. */
static inline enum element filter_input_element(const struct filter *filter)
{
    return filter->element == ELEMENT_I8 ? ELEMENT_U8 : filter->element;
}

/* The zero point of an output channel's weights. */
static inline int32_t filter_weights_zero(const struct filter_weights *weights, int64_t output)
{
    const struct tensor *zeros = &weights->zeros;

    return zeros->dtype ? (int32_t)tensor_int(zeros, tensor_count(zeros) == 1 ? 0 : output) : 0;
}
