/* A dense, row-major tensor somewhere in a buffer. A view holds one reference on its buffer, so the
 * bytes live until the last view goes, in any order. Zeroed storage is no view. */
#pragma once

#include "base/shape.h"
#include "mem/buffer.h"

struct view {
    struct buffer *buffer;
    size_t offset_bytes; /* A multiple of the element size. */
    enum dtype dtype;
    struct shape shape;
};

static inline void *view_data(const struct view *view)
{
    return (char *)buffer_data(view->buffer) + view->offset_bytes;
}

static inline size_t view_bytes(const struct view *view)
{
    return shape_bytes(&view->shape, view->dtype);
}

static inline struct view view_clone(const struct view *view)
{
    buffer_ref(view->buffer);
    return *view;
}

static inline void view_fini(struct view *view)
{
    buffer_unref(TAKE(view->buffer));
}

/* Takes a reference of its own, after checking the type, the shape, the alignment and the bounds. */
status *view_init(struct view *view, struct buffer *buffer, size_t offset_bytes, enum dtype dtype,
                  const struct shape *shape);

/* An uninitialised tensor from the pool. */
status *view_init_pooled(struct view *view, enum dtype dtype, const struct shape *shape);

/* Another view of the same bytes. `shape` may hold one -1. */
status *view_reshape(const struct view *view, const struct shape *shape, struct view *out_view);

bool view_overlaps(const struct view *a, const struct view *b);
