/* Indices that come from a tensor, which a client may be writing to. */
#pragma once

#include "engine/ops/arguments.h"

#include <inttypes.h>
#include <string.h>

/* The element `offset` places into an int32 or int64 tensor. */
static inline int64_t read_integer_once(const struct tensor *tensor, int64_t offset)
{
    return tensor->dtype == DTYPE_I64 ? READ_ONCE(((const int64_t *)tensor->data)[offset])
                                      : READ_ONCE(((const int32_t *)tensor->data)[offset]);
}

/* The same as a checked index into an axis of `size`. A negative one counts from the end. */
static inline status *read_index(const struct tensor *indices, int64_t offset, int64_t size,
                                 int64_t *out_index)
{
    int64_t index = read_integer_once(indices, offset);

    *out_index = index < 0 ? index + size : index;
    REQUIRE((uint64_t)*out_index < (uint64_t)size,
            "index %" PRId64 " is out of range for an axis of size %" PRId64, index, size);
    return NULL;
}

/* memcpy() without the call for the sizes of single elements. */
static inline void copy_item(void *to, const void *from, size_t bytes)
{
    if (bytes == 4)
        memcpy(to, from, 4);
    else if (bytes == 8)
        memcpy(to, from, 8);
    else if (bytes == 1)
        memcpy(to, from, 1);
    else if (bytes == 2)
        memcpy(to, from, 2);
    else
        memcpy(to, from, bytes);
}

/* Of checking an index and fetching that many bytes. */
static inline double item_cost_ns(size_t bytes)
{
    return COST_SCALAR_NS + 2 * COST_BYTE_NS * (double)bytes;
}

/* Reads the `tuple`th group of `depth` indices into axes of sizes `dims`, and appends them to the row-major
 * position in *slice. */
static inline status *read_index_tuple(const struct tensor *indices, int64_t tuple, int64_t depth,
                                       const int64_t *dims, int64_t *slice)
{
    for (int64_t axis = 0; axis < depth; axis++) {
        int64_t index = 0;

        TRY(read_index(indices, tuple * depth + axis, dims[axis], &index));
        *slice = *slice * dims[axis] + index;
    }
    return NULL;
}

/* The shape of `data`, with its axes from `head_end` to `tail_start` replaced by the first of `middle`. */
static inline status *splice_shape(const struct shape *data, int head_end, const struct shape *middle,
                                   int middle_end, int tail_start, struct shape *out_shape)
{
    int rank = 0;

    out_shape->rank = head_end + middle_end + data->rank - tail_start;
    if (out_shape->rank > SHAPE_MAX_RANK)
        return shape_check(out_shape);
    for (int axis = 0; axis < head_end; axis++)
        out_shape->dims[rank++] = data->dims[axis];
    for (int axis = 0; axis < middle_end; axis++)
        out_shape->dims[rank++] = middle->dims[axis];
    for (int axis = tail_start; axis < data->rank; axis++)
        out_shape->dims[rank++] = data->dims[axis];
    return NULL;
}

/* ---- For the Elements operators, where an index replaces one coordinate of its own position ---- */

static inline status *require_indices_within(const struct shape *data, const struct shape *indices, int axis)
{
    bool fits = data->rank == indices->rank;

    for (int other = 0; fits && other < data->rank; other++)
        fits = other == axis || indices->dims[other] <= data->dims[other];
    REQUIRE(fits, "indices of shape %s do not fit data of shape %s", shape_text(indices).text,
            shape_text(data).text);
    return NULL;
}

/* The indices from some position to the end of their last axis, and where they point in the data. */
struct index_row {
    int64_t end;
    int64_t offset; /* For the first, were it zero. */
    int64_t step;
    int64_t axis_size;
    int64_t axis_stride;
};

static inline struct index_row index_row_at(const struct tensor *data, const struct shape *indices, int axis,
                                            int64_t position, int64_t end)
{
    int last = indices->rank - 1;
    int64_t strides[SHAPE_MAX_RANK];

    memcpy(strides, data->strides, sizeof strides);
    strides[axis] = 0;
    return (struct index_row){
        .end = MIN(end, round_up(position + 1, indices->dims[last])),
        .offset = strided_offset(indices->dims, strides, indices->rank, position),
        .step = strides[last],
        .axis_size = data->shape.dims[axis],
        .axis_stride = data->strides[axis],
    };
}
