/* A channels-last tensor as the convolution and pooling kernels take it. */
#pragma once

#include "engine/core/tensor.h"
#include "engine/kernels/gemm/pixels.h"

/* f64, which no kernel takes, counts as f32. */
static inline enum element element_of_dtype(enum dtype dtype)
{
    switch (dtype) {
    case DTYPE_U8:
        return ELEMENT_U8;
    case DTYPE_I8:
        return ELEMENT_I8;
    case DTYPE_I32:
        return ELEMENT_I32;
    default:
        return ELEMENT_F32;
    }
}

static inline enum element tensor_element(const struct tensor *tensor)
{
    return tensor->is_bf16 ? ELEMENT_BF16 : element_of_dtype(tensor->dtype);
}

static inline struct pixels tensor_pixels(const struct tensor *tensor)
{
    return (struct pixels){ tensor->data, tensor_element(tensor), tensor->shape.dims[1] };
}
