/* Growth for plain C arrays held as a pointer and a capacity. */
#pragma once

#include "base/status.h"

status *array_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_bytes);

/* Makes room for `needed` items, doubling. New items are not initialised; a failure changes nothing.
 * TRY(ARRAY_RESERVE(plan->steps, plan->step_capacity, plan->step_count + 1)); */
#define ARRAY_RESERVE(items, capacity, needed) \
    ((size_t)(needed) <= (capacity)            \
         ? NULL                                \
         : array_grow(&(items), &(capacity), needed, sizeof(__typeof__(*(items)))))
