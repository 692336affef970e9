/* Tensors of BYTES. In memory each is a packed value (base/packed.h), whose elements are laid out as the
 * protocol's binary data is. */
#pragma once

#include "base/packed.h"
#include "base/text.h"
#include "mem/view.h"

/* A pooled value with room for `element_bytes`, and a writer that stands at the first element. */
status *strings_init(struct view *view, const struct shape *shape, size_t element_bytes,
                     struct packed_writer *out_writer);

/* Copies binary data, which must be exactly the elements of `shape`. The view needs view_fini() whatever the
 * outcome. */
status *strings_from_binary(const char *data, size_t bytes, const struct shape *shape, struct view *out_view);

/* Gives the shape, and a view of the elements' bytes that borrows the value's reference. Any other packed
 * value is refused. */
status *strings_open(const struct view *packed, struct shape *out_shape, struct view *out_elements);

/* For a value that strings_init() made and strings_open() opened: rewrites its head where it lies, which
 * spoils other views of the whole. The result borrows the reference too. */
void strings_reshape(const struct view *elements, const struct shape *shape, struct view *out_packed);

/* The elements that strings_open() gave, as a flat array. Bytes that are not UTF-8 are refused. */
status *strings_append_json(struct text *json, const struct view *elements);
