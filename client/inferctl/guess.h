/* Sizes and values that models usually accept, judged by the names that exporters give. */
#pragma once

#include "base/dtype.h"

#include <stdint.h>

/* A dynamic dimension of an input. */
struct dimension {
    const char *input_name;
    const char *name; /* May be NULL. */
    int axis;
    int rank;
};

int64_t guess_size(struct dimension dim);

void guess_values(const char *input_name, enum dtype dtype, int64_t count, uint64_t *random_state,
                  void *out_data);
