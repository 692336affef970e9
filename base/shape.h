/* The dimensions of a tensor. Entries of `dims` past `rank` mean nothing. */
#pragma once

#include "base/dtype.h"
#include "base/status.h"

#include <stdint.h>

enum {
    SHAPE_MAX_RANK = 10
};

/* Bounds the product of a shape's non-zero dimensions, so that no arithmetic on a checked shape (bytes,
 * strides, partial products, sums of a few thousand dimensions) can overflow. */
#define SHAPE_MAX_ELEMENTS ((int64_t)1 << 40)

struct shape {
    int rank;
    int64_t dims[SHAPE_MAX_RANK];
};

/* SHAPE(2, 3) is a struct shape of rank 2. A scalar is (struct shape){ 0 }. */
#define SHAPE(...) ((struct shape){ sizeof((int64_t[]){ __VA_ARGS__ }) / sizeof(int64_t), { __VA_ARGS__ } })

/* Refuses a bad rank, a negative dimension and too many elements. The functions below need a shape
 * that has passed. */
status *shape_check(const struct shape *shape);

/* The product of dims[first] to dims[end - 1]. */
static inline int64_t shape_product(const struct shape *shape, int first, int end)
{
    int64_t product = 1;

    for (int axis = first; axis < end; axis++)
        product *= shape->dims[axis];
    return product;
}

static inline int64_t shape_count(const struct shape *shape)
{
    return shape_product(shape, 0, shape->rank);
}

static inline size_t shape_bytes(const struct shape *shape, enum dtype dtype)
{
    return (size_t)shape_count(shape) * dtype_size(dtype);
}

bool shape_equal(const struct shape *a, const struct shape *b);

/* NumPy's broadcasting. `out` may be one of the operands. */
status *shape_broadcast(const struct shape *a, const struct shape *b, struct shape *out);

/* Fills in at most one -1 of `shape` so that it holds `count` elements, and checks the result. */
status *shape_resolve(struct shape *shape, int64_t count);

/* Turns an axis in [-rank, rank) into one in [0, rank). */
status *shape_axis(int rank, int64_t axis, int *out_axis);

struct shape_text {
    char text[SHAPE_MAX_RANK * 22 + 4];
};

/* "[1, 3, 224, 224]", for messages: shape_text(&shape).text lasts to the end of the full expression. */
struct shape_text shape_text(const struct shape *shape);
