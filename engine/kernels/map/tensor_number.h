#pragma once

#include "engine/core/tensor.h"

/* The `index`th element in row-major order, of any numeric type, converted. Slow: for parameters. */
int64_t tensor_int(const struct tensor *tensor, int64_t index);
double tensor_real(const struct tensor *tensor, int64_t index);
