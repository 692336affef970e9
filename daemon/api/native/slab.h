/* A slab holds all the keys and values of a decoder as one shared tensor, [cache, batch, head, capacity,
 * size], with room for more tokens. An extent is its first so many tokens, which never change while the
 * extent lives. Only the longest extent can grow in place; any other is copied to a new slab. Any thread. */
#pragma once

#include "base/text.h"
#include "daemon/call/binding.h"
#include "mem/shared.h"

struct extent;

/* Both accept NULL. With the last reference, the slab takes back what the extent added, if nothing follows.
 */
struct extent *extent_ref(struct extent *extent);
void extent_unref(struct extent *extent);

/* Its tokens will not be written over even after it has gone. */
void extent_make_permanent(struct extent *extent);

/* The whole slab. */
const struct view *extent_slab(const struct extent *extent);
int64_t extent_length(const struct extent *extent);

/* Binds each of the model's caches to its part of the extent. STATUS_NOT_FOUND if it has other caches than
 * the model that made the extent. */
status *extent_bind(const struct extent *extent, const struct model *model, struct binding *binding);

/* An extent of this shape: `past` with more tokens if that can grow in place, else the start of a new slab.
 * `past` may be NULL. */
status *extent_new(struct extent *past, struct shared_pool *pool, const struct model *model,
                   const struct shape *shape, struct extent **out_extent);

/* The JSON of the reply's field `caches`. */
status *slab_describe(const struct model *model, const struct binding *binding, struct text *out_json);
