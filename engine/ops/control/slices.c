#include "engine/ops/control/slices.h"

#include "engine/kernels/copy/copy.h"
#include "engine/ops/arguments.h"

struct shape shape_without_axis(const struct shape *shape, int axis)
{
    struct shape result = { .rank = shape->rank - 1 };

    for (int index = 0; index < result.rank; index++)
        result.dims[index] = shape->dims[index + (index >= axis)];
    return result;
}

status *shape_with_axis(const struct shape *shape, int64_t axis, int64_t size, struct shape *out_shape,
                        int *out_axis)
{
    struct shape result = { .rank = shape->rank + 1 };

    if (result.rank > SHAPE_MAX_RANK)
        return TOO_LARGE("the result has more than the limit of %d dimensions", SHAPE_MAX_RANK);
    TRY(shape_axis(result.rank, axis, out_axis));
    for (int index = 0; index < result.rank; index++)
        result.dims[index] = index == *out_axis ? size : shape->dims[index - (index > *out_axis)];
    *out_shape = result;
    return shape_check(out_shape);
}

/* The positions as [outer, count, inner], with the strides of the whole. */
static struct tensor window_of(const struct view *whole, int axis, int64_t start, int64_t count)
{
    struct axis_split split = split_at_axis(&whole->shape, axis);
    struct tensor window =
        tensor_dense(whole->dtype, &SHAPE(split.outer, split.size, split.inner), view_data(whole));

    window.shape.dims[1] = count;
    if (tensor_count(&window) > 0)
        window.data = tensor_at(&window, start * split.inner);
    return window;
}

status *slice_out(const struct view *whole, int axis, int64_t start, int64_t count, struct view *out_part)
{
    struct tensor window = window_of(whole, axis, start, count);
    struct shape shape = whole->shape;

    shape.dims[axis] = count;
    if (tensor_count(&window) == 0 || tensor_is_dense(&window)) {
        *out_part = view_clone(whole);
        out_part->offset_bytes += (size_t)((char *)window.data - (char *)view_data(whole));
        out_part->shape = shape;
        return NULL;
    }
    TRY(view_init_pooled(out_part, whole->dtype, &shape));

    struct tensor part = tensor_dense(whole->dtype, &window.shape, view_data(out_part));

    tensor_copy(&part, &window);
    return NULL;
}

status *slice_out_one(const struct view *whole, int axis, int64_t position, struct view *out_part)
{
    TRY(slice_out(whole, axis, position, 1, out_part));
    out_part->shape = shape_without_axis(&whole->shape, axis);
    return NULL;
}

void slice_in(const struct view *whole, int axis, int64_t start, int64_t count, const struct view *part)
{
    struct tensor window = window_of(whole, axis, start, count);
    struct tensor from = tensor_dense(whole->dtype, &window.shape, view_data(part));

    tensor_copy(&window, &from);
}

status *stack_of_nothing(const struct port *declared, int64_t axis, struct view *out_stack)
{
    enum dtype dtype = declared->dtype;
    struct shape shape = declared->shape;
    int place = 0;

    /* Inside a graph, 16-bit floats are f32. */
    if (!dtype || dtype == DTYPE_F16 || dtype == DTYPE_BF16)
        dtype = DTYPE_F32;
    for (int index = 0; index < shape.rank; index++)
        shape.dims[index] = MAX(shape.dims[index], 0);
    TRY(shape_with_axis(&shape, declared->has_shape ? axis : 0, 0, &shape, &place));
    return view_init_pooled(out_stack, dtype, &shape);
}

status *require_like_first(const struct view *result, enum dtype dtype, const struct shape *shape)
{
    REQUIRE(result->dtype == dtype && shape_equal(&result->shape, shape),
            "a scan output changes between iterations, from %s %s to %s %s", dtype_name(dtype),
            shape_text(shape).text, dtype_name(result->dtype), shape_text(&result->shape).text);
    return NULL;
}
