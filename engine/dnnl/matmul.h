/* oneDNN's matmul on one tile: C = activation(A B + bias) + C, where A is M x K and the weights B are K x N.
 * The layout of B depends on K, N and the type, never on M. Any thread. */
#pragma once

#include "engine/core/activation.h"
#include "engine/core/element.h"
#include "engine/dnnl/primitive.h"

/* A key of the code cache, hence without padding. Strides count elements. */
struct matmul {
    int64_t m;
    int64_t n;
    int64_t k;
    int64_t a_stride;
    int64_t c_stride;
    enum element element; /* Of B and A: f32, bf16, or i8 with an A of u8. */
    enum element c_element;

    /* Post-ops. */
    int32_t has_bias;
    struct activation activation; /* One that matmul_has_post_op() allows. */
    int32_t adds_before;          /* C joins the sum before the activation, */
    int32_t adds_after;           /* or after it. */

    /* Optional: so many products side by side. Each B is then a panel of N columns, as our GEMM has them. */
    int64_t batch;
    int64_t a_batch_stride;
    int64_t c_batch_stride;
};

/* Whether oneDNN computes this activation as ONNX defines it, and no slower than we do. */
bool matmul_has_post_op(struct activation activation);

/* With a batch, it fails as unsupported if oneDNN has only reference code. */
status *matmul_acquire(struct code_cache *cache, const struct matmul *matmul,
                       struct primitive **out_primitive);

/* The reorder that packs a row-major B of i8, or else of f32. It fails as unsupported if oneDNN has only
 * reference code for the product, or for integers with VNNI anything but its exact brgemm. */
status *matmul_acquire_reorder(struct code_cache *cache, enum element element, int64_t k, int64_t n,
                               struct primitive **out_primitive);
