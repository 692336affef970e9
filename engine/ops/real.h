/* For operators that work on f32 and f64 alike. */
#pragma once

#include "engine/ops/arguments.h"

static inline double real_load(const struct tensor *tensor, int64_t offset)
{
    if (tensor->dtype == DTYPE_F64)
        return ((const double *)tensor->data)[offset];
    return ((const float *)tensor->data)[offset];
}

static inline void real_store(const struct tensor *tensor, int64_t offset, double number)
{
    if (tensor->dtype == DTYPE_F64)
        ((double *)tensor->data)[offset] = number;
    else
        ((float *)tensor->data)[offset] = (float)number;
}

/* The checks below name the tensor by its `role`, and pass an omitted one, which is NULL. */
status *expect_real(const struct tensor *tensor, const char *role);
status *expect_dtype(const struct tensor *tensor, const char *role, enum dtype dtype);
status *expect_index_dtype(const struct tensor *tensor, const char *role);
status *expect_rank(const struct tensor *tensor, const char *role, int lowest, int highest);
status *expect_shape(const struct tensor *tensor, const char *role, struct shape shape);
status *expect_count(const struct tensor *tensor, const char *role, int64_t count);

/* The content of a one-element integer among the `value_inputs`, or `fallback` when it is omitted. */
status *expect_integer(const struct tensor *tensor, const char *role, int64_t fallback, int64_t *out_number);

/* An attribute that names a type. f16 and bf16 become f32, as the tensors of those types have. */
status *node_widened_dtype(const struct node *node, const char *name, enum dtype fallback,
                           enum dtype *out_dtype);

/* Has a strided input arrive without gaps, in whichever order it has. */
status *op_require_gapless(struct op_call *call, size_t input);
