/* Dense: rows times constant weights, in f32, bf16 or bytes, with a bias and an activation. DenseAdd has a
 * Dense and an Add as its parts, and adds the residual while the sums are at hand. */
#pragma once

#include "engine/dnnl/matmul.h"
#include "engine/ir/op.h"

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

    enum element element; /* Of the packed weights. */
    int64_t depth;
    int64_t columns;
    int64_t words;
    int64_t staged_row_bytes;
    struct code_cache *library; /* Set if oneDNN multiplies, and not our own kernel. */
    struct strip_matmul matmul;
    struct strip_matmul_facts facts;
    struct buffer *packed; /* The strips, then for integers the sums of their columns. */
    const int32_t *column_sums;

    struct buffer *vectors; /* Holds the three below, each padded to whole strips. */
    float *bias;
    float *column_scales;
    int32_t *column_zeroes;
};

/* The `prepare` and `release` of Dense. */
status *dense_prepare(struct node *node, const struct op_env *env);
void dense_release(void *params);

/* A call's rows, which may be stacked with those of others. */
struct dense_rows {
    const struct tensor *input;
    int64_t count;
    int64_t stride;
    const float *residual;
    void *out;
    float scale;
    int32_t zero; /* As if the input were u8. */
};

/* A unit is one strip of one block of rows. */
struct dense_job {
    const struct dense_layer *layer;
    int64_t rows;
    int64_t row_blocks;
    int64_t strips;
    double unit_ns;
    size_t scratch_bytes;
};

struct dense_job dense_job_for(const struct dense_layer *layer, int64_t rows);

/* The counts of `members` sum to job->rows. */
status *dense_multiply(const struct dense_job *job, const struct dense_rows *members,
                       const struct op_work *work);
