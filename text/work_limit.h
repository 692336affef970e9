/* Keeps the work on one text in proportion to its length, whatever the tokeniser's file asks for. */
#pragma once

#include "base/status.h"

#include <stdint.h>

struct work_limit {
    size_t characters_left;
    int64_t allowed_ns;
    int64_t deadline_ns; /* Of the thread's CPU clock. 0 until the first tick. */
    int64_t tick_ns;
};

struct work_limit work_limit_for(size_t text_bytes);

/* Counts the characters that a step wrote, since each step could multiply the text. */
status *work_limit_produce(struct work_limit *limit, size_t characters);

/* For regular expressions. Oniguruma's own limits see neither a scan that never backtracks nor the sum of
 * many matches, and both can be quadratic. */
bool work_limit_is_late(struct work_limit *limit);
