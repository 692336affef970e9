/* Sizes and values that models usually accept, judged by the names that exporters give. */
#pragma once

#include "base/dtype.h"

#include <stdint.h>

/* For a dynamic dimension, whose name may be NULL. */
int64_t guess_size(const char *name, int axis, int rank);

void guess_values(const char *input_name, enum dtype dtype, int64_t count, uint64_t *random_state,
                  void *out_data);
