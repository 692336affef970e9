/* A reply on its way out, straight from where its parts lie. Private to daemon/api/http. */
#pragma once

#include "daemon/api/http/exchange.h"

/* Start from zeroes. */
struct outflow {
    char head[448];
    size_t head_bytes;
    size_t total_bytes;
    size_t sent_bytes;
};

enum outflow_state {
    OUTFLOW_DONE,
    OUTFLOW_BLOCKED,
    OUTFLOW_BROKEN,
};

/* These two come before the reply is known, and return false if the peer is gone. The first sends
 * "100 Continue". The second sends the byte that every reply begins with: a peer that has closed answers it
 * with a reset, and so differs from one that has only finished sending. */
bool outflow_invite_body(int fd);
bool outflow_probe(struct outflow *outflow, int fd);

void outflow_begin(struct outflow *outflow, const struct exchange *exchange, bool keeps_alive);
enum outflow_state outflow_send(struct outflow *outflow, const struct reply *reply, int fd);
