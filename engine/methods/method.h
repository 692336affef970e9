/* A method: one way to run a matrix product or a convolution, and a row in the table of table.c.
 *
 *     once a layer    accepts, then pack    (the size of the input is not known)
 *     once a plan     plan                  (it holds oneDNN's primitives, from the code cache)
 *     once a run      run, over ranges of units
 *
 * No method packs weights for a size of input, and oneDNN's run on tiles of a few fixed sizes, so a new size
 * costs little more than a plan. The result never depends on how the units are split. */
#pragma once

#include "base/arena.h"
#include "engine/cache/code_cache.h"
#include "engine/cache/weights_cache.h"
#include "engine/kernels/conv/requantize.h"
#include "engine/methods/env.h"
#include "engine/methods/filter.h"
#include "engine/methods/grid.h"

/* One layer at one size of input. A convolution's input and output are channels-last. */
struct method_plan {
    struct filter filter;
    const void *weights;        /* Packed; NULL when each run packs them first. */
    const void *direct_weights; /* Beside Winograd's: the layer's first form. */
    int64_t rows;               /* M, for a GEMM. */
    struct window window;       /* For a convolution. */
    enum element input;
    enum element output;
    bool planar;           /* The input is dense, with its few channels in planes. */
    bool quantizes_groups; /* Weights in blocks may meet the input as bytes. */

    /* The epilogue. A GEMM adds the residual after the activation, and a convolution before it. */
    bool has_bias;
    bool has_subnormal_bias;
    bool has_residual;
    struct activation activation;

    /* Set by the method. */
    const void *detail;
    bool in_bands; /* See conv_onednn_bands.h. */
    struct grid grid;
    int64_t grain; /* So many units in a row run best together. */
    double cost_ns;
    size_t scratch_bytes;
    const char *implementation;
};

/* The rows of A from one request, which a GEMM may stack with those of others. */
struct gemm_rows {
    const struct tensor *input;
    int64_t count;
    int64_t stride;
    const float *residual;
    void *out;
    float scale;
    int32_t zero; /* As if the input were u8. */
};

/* Each has an item for each column, and is padded to a multiple of STRIP_COLUMNS. */
struct gemm_vectors {
    const float *bias;
    const float *scales; /* For integers. Without them, the result is the i32 sums. */
    const int32_t *zeros;
    const float *input_factors; /* With `quantizes_rows`. This one has an item for each channel. */
};

/* A plan with the addresses of one run. */
struct method_job {
    const struct method_plan *plan;
    const void *weights;

    /* For a GEMM. The members' counts sum to plan->rows. */
    const struct gemm_rows *members;
    struct gemm_vectors vectors;

    /* For a convolution. */
    struct pixels input;
    struct finish finish;
    struct activation late_activation; /* One that `finish` cannot express. */
    int32_t input_zero;
    struct requantize requantize; /* Takes the place of `finish` for integers. */
};

struct method {
    const char *name;
    enum backend backend;
    bool reads_planes; /* It takes a `planar` input. */

    /* Sets filter->element if it takes the layer. It arrives as f32, bf16 or i8: what the model asks for. */
    bool (*accepts)(struct filter *filter, const struct filter_weights *weights, const struct op_env *env);

    status *(*packed_bytes)(const struct filter *filter, const struct op_env *env, size_t *out_bytes);
    status *(*pack)(const struct filter *filter, const struct op_env *env,
                    const struct filter_weights *weights, void *packed);

    /* Sets the last part of the plan. What it puts in `arena` lives as long as the plan. */
    status *(*plan)(struct method_plan *plan, const struct op_env *env, struct arena *arena);
    status *(*run)(const struct method_job *job, struct unit_range range);

    /* Optional. The method of a second form of the weights, for images that are large enough. */
    const struct method *for_large_images;
};

/* Sets the method and the element of a filter whose other members are set. Some method takes every layer. */
void method_choose(struct filter *filter, const struct filter_weights *weights, const struct op_env *env);

/* Whether this model's convolutions go to a method that takes weights with fillers. oneDNN's do not. */
bool method_skips_fillers(const struct op_env *env);

/* Finds or makes the packed form of constant weights. `digest` stands for their values and zero points. */
status *method_pack(struct packed_filter *packed, const struct filter_weights *weights, const void *digest,
                    size_t digest_bytes, const struct op_env *env);
