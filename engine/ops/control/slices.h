/* Cuts dense tensors apart along an axis, and puts them together. The callers check axes and ranges. */
#pragma once

#include "engine/ir/op.h"

struct shape shape_without_axis(const struct shape *shape, int axis);

/* `axis` counts in the result, from its end if negative. */
status *shape_with_axis(const struct shape *shape, int64_t axis, int64_t size, struct shape *out_shape,
                        int *out_axis);

/* `count` positions from `start`. It shares the bytes where they lie together, and else copies them. */
status *slice_out(const struct view *whole, int axis, int64_t start, int64_t count, struct view *out_part);

/* One position, without the axis. */
status *slice_out_one(const struct view *whole, int axis, int64_t position, struct view *out_part);

/* Copies `part` to `count` positions from `start`. It has their elements, in any shape. */
void slice_in(const struct view *whole, int axis, int64_t start, int64_t count, const struct view *part);

/* What stacking no results of a subgraph gives, by what the file declares of them. */
status *stack_of_nothing(const struct port *declared, int64_t axis, struct view *out_stack);

/* Fails unless an iteration's result is like those before it. */
status *require_like_first(const struct view *result, enum dtype dtype, const struct shape *shape);
