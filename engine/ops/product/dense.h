/* Dense: rows times constant weights, in f32, bf16 or bytes, with a bias and an activation. DenseAdd has a
 * Dense and an Add as its parts, and adds the residual while the sums are at hand. */
#pragma once

#include "engine/ir/op.h"
#include "engine/methods/method.h"

/* The passes that make these nodes see to the constants' types and shapes. */
enum dense_input {
    DENSE_ROWS,
    DENSE_INPUT_SCALE, /* One element; for bytes. Without it, the result is MatMulInteger's. */
    DENSE_INPUT_ZERO,  /* One element; optional. */
    DENSE_RESIDUAL,    /* Only in DenseAdd. */
    DENSE_WEIGHTS,     /* A constant, [depth][columns]. */
    DENSE_BIAS,        /* These three are optional constants of one element, or one for each column. */
    DENSE_WEIGHT_SCALE,
    DENSE_WEIGHT_ZERO,
    DENSE_INPUT_COUNT,
};

struct dense_layer {
    struct activation activation;
    int least_rank; /* Of the result, to which a bias can have added axes. */

    struct packed_filter packed;
    struct buffer *storage;      /* Of the vectors. */
    struct buffer *quantization; /* Of those that the int8 precision adds. */
    struct gemm_vectors vectors;
    bool has_subnormal_bias;
    bool quantizes_groups; /* See struct method_plan. */
};

/* The `prepare` and `release` of Dense. */
status *dense_prepare(struct node *node, const struct op_env *env);
void dense_release(void *params);

/* Once the weights are packed: copies the vectors, and lets go of all the constants. */
status *dense_finish_preparing(struct node *node);
