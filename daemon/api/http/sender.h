/* A reply on its way out, straight from where its parts lie. Private to daemon/api/http. */
#pragma once

#include "daemon/api/http/exchange.h"

/* Start from zeroes. */
struct sender {
    char head[768];
    size_t head_bytes;
    size_t total_bytes;
    size_t sent_bytes;
};

enum sender_state {
    SENDER_DONE,
    SENDER_BLOCKED,
    SENDER_BROKEN,
};

/* These two come before the reply is known, and return false if the peer is gone. The first sends
 * "100 Continue". The second sends the byte that every reply begins with: a peer that has closed answers it
 * with a reset, and so differs from one that has only finished sending. */
bool sender_invite_body(int fd);
bool sender_probe(struct sender *sender, int fd);

void sender_begin(struct sender *sender, const struct exchange *exchange, bool keeps_alive);
enum sender_state sender_send(struct sender *sender, const struct reply *reply, int fd);
