/* A request on its way in: its head is routed and checked before any of its body is kept. Private to
 * daemon/api/http. */
#pragma once

#include "daemon/api/http/exchange.h"

status *receive_head(struct exchange *exchange);

/* `data` may be where receive_place() said. */
status *receive_body(struct exchange *exchange, const char *data, size_t bytes);

/* Where the socket can put the body's next bytes, so that they need no copy. Returns how many, or 0. */
size_t receive_place(const struct exchange *exchange, char **out_place);

/* So that a read of up to `bytes` needs no more memory. After a failure it may be called again. */
status *receive_make_room(struct exchange *exchange, size_t bytes);
