/* The work of daemon/api/requests.h, for an exchange. */
#pragma once

#include "daemon/api/http/exchange.h"

void exchange_run_work(const struct exchange *exchange, struct work_item *work, size_t amount);
size_t exchange_decoding_work(const struct exchange *exchange);

/* Replaces a compressed body with its content. A work item may call it. */
status *exchange_inflate(struct exchange *exchange, size_t max_body_bytes);

status *exchange_refuse_body(const struct exchange *exchange, const char *model, status *failure);
