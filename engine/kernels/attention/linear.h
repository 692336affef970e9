/* One token of linear attention, for some columns of one head's state. The state is a matrix with a row for
 * each feature of a key and a column for each feature of a value, and its columns do not affect each other.
 */
#pragma once

#include "engine/core/cpu.h"

#include <stdint.h>

enum {
    LINEAR_MAX_COLUMNS = 128
};

struct linear_token {
    float *state;
    int64_t rows;
    int64_t columns;
    int64_t width; /* From one row of the state to the next, and from one query's results to the next. */
    const float *key;
    const float *value;
    const float *decay;   /* Logarithms, or NULL. */
    int64_t decay_stride; /* 0 if all rows decay alike. */
    const float *rate;    /* The delta rule's, or NULL to add the value as it is. */
    const float *queries; /* One after the other. */
    int64_t query_count;
    float scale;
    float *results;
};

SIMD_DECLARE(void, linear_attend, (const struct linear_token *token));
