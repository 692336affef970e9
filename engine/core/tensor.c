#include "engine/core/tensor.h"

struct tensor tensor_dense(enum dtype dtype, const struct shape *shape, void *data)
{
    struct tensor tensor = { .dtype = dtype, .shape = *shape, .data = data };

    tensor_set_dense(&tensor);
    return tensor;
}

struct tensor tensor_of_view(const struct view *view)
{
    return tensor_dense(view->dtype, &view->shape, view_data(view));
}

void tensor_set_dense(struct tensor *tensor)
{
    int64_t stride = 1;

    for (int axis = tensor->shape.rank - 1; axis >= 0; axis--) {
        tensor->strides[axis] = stride;
        stride *= MAX(tensor->shape.dims[axis], 1);
    }
}

void tensor_set_order(struct tensor *tensor, const int *order)
{
    int64_t stride = 1;

    for (int place = tensor->shape.rank - 1; place >= 0; place--) {
        tensor->strides[order[place]] = stride;
        stride *= MAX(tensor->shape.dims[order[place]], 1);
    }
}

void tensor_set_channels_last(struct tensor *tensor)
{
    int rank = tensor->shape.rank;
    int order[SHAPE_MAX_RANK] = { 0 };

    for (int place = 1; place < rank; place++)
        order[place] = place == rank - 1 ? 1 : place + 1;
    tensor_set_order(tensor, order);
}

void tensor_memory_order(const struct tensor *tensor, int *out_order)
{
    int places[SHAPE_MAX_RANK];
    int moving = 0;

    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        out_order[axis] = axis;
        if (tensor->shape.dims[axis] > 1 && tensor->strides[axis] != 0)
            places[moving++] = axis;
    }
    for (int next = 1; next < moving; next++) {
        int axis = out_order[places[next]];
        int at = next;

        for (; at > 0 && llabs(tensor->strides[out_order[places[at - 1]]]) < llabs(tensor->strides[axis]);
             at--)
            out_order[places[at]] = out_order[places[at - 1]];
        out_order[places[at]] = axis;
    }
}

void tensor_set_order_like(struct tensor *tensor, const struct tensor *like)
{
    int order[SHAPE_MAX_RANK] = { 0 };

    tensor_memory_order(like, order);
    tensor_set_order(tensor, order);
}

bool tensor_same_strides(const struct tensor *a, const struct tensor *b)
{
    for (int axis = 0; axis < a->shape.rank; axis++) {
        if (a->shape.dims[axis] > 1 && a->strides[axis] != b->strides[axis])
            return tensor_count(a) == 0;
    }
    return true;
}

bool tensor_is_dense(const struct tensor *tensor)
{
    int64_t stride = 1;

    for (int axis = tensor->shape.rank - 1; axis >= 0; axis--) {
        if (tensor->shape.dims[axis] > 1 && tensor->strides[axis] != stride)
            return tensor_count(tensor) == 0;
        stride *= tensor->shape.dims[axis];
    }
    return true;
}

bool tensor_is_channels_last(const struct tensor *tensor)
{
    struct tensor wanted = *tensor;

    tensor_set_channels_last(&wanted);
    return tensor_same_strides(tensor, &wanted);
}

bool tensor_as_rows(const struct tensor *tensor, int64_t *out_row_stride)
{
    int last = tensor->shape.rank - 1;
    int64_t columns = tensor_dim_from_end(tensor, 1);
    int64_t row_stride = columns;
    int64_t rows = 1;

    if (columns > 1 && tensor->strides[last] != 1)
        return false;
    for (int axis = last - 1; axis >= 0; axis--) {
        if (tensor->shape.dims[axis] <= 1)
            continue;
        if (rows == 1)
            row_stride = tensor->strides[axis];
        else if (tensor->strides[axis] != row_stride * rows)
            return false;
        rows *= tensor->shape.dims[axis];
    }
    *out_row_stride = row_stride;
    return true;
}

void tensor_broadcast_strides(const struct tensor *tensor, const struct shape *shape, int64_t *out_strides)
{
    int missing = shape->rank - tensor->shape.rank;

    for (int axis = 0; axis < shape->rank; axis++) {
        bool repeats = axis < missing || tensor->shape.dims[axis - missing] == 1;

        out_strides[axis] = repeats ? 0 : tensor->strides[axis - missing];
    }
}

int64_t strided_offset(const int64_t *dims, const int64_t *strides, int rank, int64_t index)
{
    int64_t offset = 0;

    for (int axis = rank - 1; axis >= 0 && index; axis--) {
        offset += index % dims[axis] * strides[axis];
        index /= dims[axis];
    }
    return offset;
}

const char *tensor_layout_name(const struct tensor *tensor)
{
    if (tensor_is_dense(tensor))
        return "dense";
    return tensor_is_channels_last(tensor) ? "channels-last" : "strided";
}
