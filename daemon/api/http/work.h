/* Decoding a body and encoding a reply leave the loop, unless they take less time than the hand-over would.
 * Work is counted in bytes of JSON, which take a few nanoseconds each. */
#pragma once

#include "daemon/api/http/exchange.h"

#define EXCHANGE_LOOP_WORK (4 * KIB)
#define EXCHANGE_WORK_PER_ELEMENT 8

/* Calls the item's `run` and `done`: at once, or through the lane that fits the amount. */
void exchange_run_work(const struct exchange *exchange, struct work_item *work, size_t amount);

size_t exchange_decoding_work(const struct exchange *exchange);

/* Replaces a compressed body with its content. A work item may call it. */
status *exchange_inflate(struct exchange *exchange, size_t max_body_bytes);

/* Counts a bad body against its model, if that is being served. `model` may be NULL. */
status *exchange_refuse_body(const struct exchange *exchange, const char *model, status *failure);
