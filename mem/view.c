#include "mem/view.h"

#include "mem/pool.h"

static status *check_tensor(enum dtype dtype, const struct shape *shape)
{
    if (!dtype_size(dtype))
        return UNSUPPORTED("tensors of %s are not supported", dtype_name(dtype));
    return shape_check(shape);
}

status *view_init(struct view *view, struct buffer *buffer, size_t offset_bytes, enum dtype dtype,
                  const struct shape *shape)
{
    TRY(check_tensor(dtype, shape));
    REQUIRE(dtype != DTYPE_STRING, "strings come as a packed value, not as the elements of a tensor");

    size_t bytes = shape_bytes(shape, dtype);
    REQUIRE(offset_bytes % dtype_size(dtype) == 0, "offset %zu is not aligned for %s", offset_bytes,
            dtype_name(dtype));
    REQUIRE(offset_bytes <= buffer->bytes && bytes <= buffer->bytes - offset_bytes,
            "%s %s needs %zu bytes at offset %zu, but its buffer has %zu", dtype_name(dtype),
            shape_text(shape).text, bytes, offset_bytes, buffer->bytes);
    *view = (struct view){ buffer_ref(buffer), offset_bytes, dtype, *shape };
    return NULL;
}

status *view_init_pooled(struct view *view, enum dtype dtype, const struct shape *shape)
{
    struct buffer *buffer;

    TRY(check_tensor(dtype, shape));
    TRY(pool_acquire(MEMORY_TENSORS, shape_bytes(shape, dtype), &buffer));
    *view = (struct view){ buffer, 0, dtype, *shape };
    return NULL;
}

status *view_reshape(const struct view *view, const struct shape *shape, struct view *out_view)
{
    struct shape resolved = *shape;

    TRY(shape_resolve(&resolved, shape_count(&view->shape)));
    *out_view = view_clone(view);
    out_view->shape = resolved;
    return NULL;
}

bool view_overlaps(const struct view *a, const struct view *b)
{
    return a->buffer == b->buffer &&
           MAX(a->offset_bytes, b->offset_bytes) <
               MIN(a->offset_bytes + view_bytes(a), b->offset_bytes + view_bytes(b));
}
