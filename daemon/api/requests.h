/* The rules that HTTP and gRPC apply alike to a request: the key, its size, its pace, and which thread
 * decodes it. */
#pragma once

#include "base/sha256.h"
#include "daemon/api/api.h"

/* Of one that runs no model. */
#define REQUEST_MAX_PLAIN_BYTES (64 * KIB)

/* http_body_timeout is the time for this much. */
#define PACE_BYTES MIB
/* Closing with unread input resets the connection, which can destroy the reply that says why. */
#define LINGER_NS (5 * NS_PER_S)
/* When draining starts, a request may already be on its way over an idle connection. */
#define DRAIN_GRACE_NS (100 * NS_PER_MS)

/* What is kept of an Authorization header, whatever its length. Zeroes stand for none. */
struct bearer {
    uint8_t digest[SHA256_DIGEST_SIZE];
};

struct bearer request_read_bearer(const char *authorization);

/* Whether the peer needs no key, or bears it. */
bool request_is_trusted(const struct api *api, const struct peer *peer, struct bearer bearer);

/* The largest that the config and the user's quota allow. `what` is the protocol's word: "body", say. */
size_t request_max_bytes(const struct api *api, const struct peer *peer);
status *request_check_bytes(const struct api *api, const struct peer *peer, const char *what, size_t bytes);

/* Decoding a request and encoding a reply leave the loop, unless they take less time than the hand-over
 * would. Work is counted in bytes of JSON, which take a few nanoseconds each. */
#define REQUEST_LOOP_WORK (4 * KIB)
#define REQUEST_WORK_PER_ELEMENT 8

/* `binary_bytes` of the request's bytes are tensors that need no parsing. */
size_t request_decoding_work(size_t bytes, bool is_compressed, size_t binary_bytes);

/* Calls the item's `run` and `done`: at once, or through the lane that fits the amount. */
void request_run_work(const struct api *api, const struct peer *peer, struct work_item *work, size_t amount);

/* Counts a bad request against its model, if that is being served. `model` may be NULL. */
status *request_refuse(const struct api *api, const struct peer *peer, const char *model, int64_t version,
                       status *failure);
