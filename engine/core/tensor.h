/* A tensor as an operator sees it. Transposes, slices, broadcasts and channels-last are all just strides. */
#pragma once

#include "base/arithmetic.h"
#include "mem/view.h"

struct tensor {
    enum dtype dtype; /* DTYPE_NONE for an omitted input or output. */
    bool is_bf16;     /* An f32 tensor that is stored as bf16. */
    struct shape shape;
    int64_t strides[SHAPE_MAX_RANK]; /* In elements. They can be zero or negative. */
    /* The first element, aligned to its size and no more. While planning it is set only for an input
     * whose content is already known. */
    void *data;
};

static inline int64_t tensor_count(const struct tensor *tensor)
{
    return shape_count(&tensor->shape);
}

static inline size_t tensor_element_bytes(const struct tensor *tensor)
{
    return tensor->is_bf16 ? 2 : dtype_size(tensor->dtype);
}

/* The address `offset` elements after the first. */
static inline void *tensor_at(const struct tensor *tensor, int64_t offset)
{
    return (char *)tensor->data + offset * (int64_t)tensor_element_bytes(tensor);
}

/* The dimension `from_end` places from the end (1 is the last), or 1 if the rank is too low. */
static inline int64_t tensor_dim_from_end(const struct tensor *tensor, int from_end)
{
    return from_end <= tensor->shape.rank ? tensor->shape.dims[tensor->shape.rank - from_end] : 1;
}

struct tensor tensor_dense(enum dtype dtype, const struct shape *shape, void *data);
struct tensor tensor_of_view(const struct view *view);

/* Gapless strides: row-major; with axis 1 innermost; with axes in `order`, outermost first; and with the
 * axes in the order that `like`, of the same rank, has them in memory. */
void tensor_set_dense(struct tensor *tensor);
void tensor_set_channels_last(struct tensor *tensor);
void tensor_set_order(struct tensor *tensor, const int *order);
void tensor_set_order_like(struct tensor *tensor, const struct tensor *like);

/* The axes by falling stride, outermost first. Ties, broadcast axes and axes of size 1 keep their place. */
void tensor_memory_order(const struct tensor *tensor, int *out_order);

/* These ignore the stride of an axis of size 1. */
bool tensor_same_strides(const struct tensor *a, const struct tensor *b);
bool tensor_is_dense(const struct tensor *tensor);
bool tensor_is_channels_last(const struct tensor *tensor);

/* Whether the axes before the last can be walked with one stride, and the last is contiguous. */
bool tensor_as_rows(const struct tensor *tensor, int64_t *out_row_stride);

/* The strides that read `tensor` as if it had `shape`, to which it must broadcast. */
void tensor_broadcast_strides(const struct tensor *tensor, const struct shape *shape, int64_t *out_strides);

/* The offset of the `index`th position, in row-major order, of the first `rank` axes. */
int64_t strided_offset(const int64_t *dims, const int64_t *strides, int rank, int64_t index);

/* "dense", "channels-last" or "strided". */
const char *tensor_layout_name(const struct tensor *tensor);
