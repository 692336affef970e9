/* A tensor's elements as a JSON array, read straight into its memory and printed straight from it. */
#pragma once

#include "base/json_reader.h"
#include "base/text.h"
#include "mem/view.h"

/* Reads a flat or nested array into a pooled tensor, which needs view_fini() whatever the outcome. Nothing is
 * allocated for a shape that the text is too short to fill. Strings become a packed value. */
status *json_read_tensor(struct json_reader *reader, enum dtype dtype, const struct shape *shape,
                         struct view *out_view);

/* Flat, in row-major order. */
void json_append_tensor(struct text *json, const struct view *view);

/* The most that json_append_tensor() adds. */
size_t json_tensor_bound_bytes(const struct view *view);

/* Element `index` of a float tensor of any width. */
double tensor_float_at(const void *data, enum dtype dtype, int64_t index);

/* Likewise for integers and booleans. Signed types are sign-extended. */
uint64_t tensor_integer_at(const void *data, enum dtype dtype, int64_t index);
