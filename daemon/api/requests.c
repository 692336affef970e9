#include "daemon/api/requests.h"

#include <nettle/memops.h>
#include <string.h>
#include <strings.h>

#define QUICK_WORK (4 * MIB)
#define COPIED_BYTES_PER_WORK 256 /* Of binary tensors, which are copied only if they are misaligned. */
#define MOST_INFLATION 1032

static struct bearer bearer_of(const char *secret)
{
    struct sha256_ctx hash;
    struct bearer bearer;

    sha256_init(&hash);
    sha256_update(&hash, strlen(secret), (const uint8_t *)secret);
    sha256_finish(&hash, bearer.digest);
    return bearer;
}

struct bearer request_read_bearer(const char *authorization)
{
    static const char scheme[] = "Bearer ";

    if (strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return (struct bearer){ 0 };
    authorization += strlen(scheme);
    return bearer_of(authorization + strspn(authorization, " "));
}

/* Digests are compared, so that the time shows neither the key's length nor how much of it was right. */
bool request_is_trusted(const struct api *api, const struct peer *peer, struct bearer bearer)
{
    return !peer->is_remote || !api->config->http_key ||
           memeql_sec(bearer.digest, bearer_of(api->config->http_key).digest, sizeof bearer.digest);
}

size_t request_max_bytes(const struct api *api, const struct peer *peer)
{
    return MIN(api->config->http_max_body_bytes, process_limit(peer->process, QUOTA_MESSAGE_BYTES));
}

status *request_check_bytes(const struct api *api, const struct peer *peer, const char *what, size_t bytes)
{
    size_t limit_bytes = api->config->http_max_body_bytes;
    size_t quota_bytes = process_limit(peer->process, QUOTA_MESSAGE_BYTES);

    if (bytes > limit_bytes)
        return TOO_LARGE("the %s is over the limit of %s (http_max_body)", what,
                         bytes_text(limit_bytes).text);
    if (bytes > quota_bytes)
        return TOO_LARGE("the %s is over the limit of %s for one user's requests in transit, which follows "
                         "from memory_limit",
                         what, bytes_text(quota_bytes).text);
    return NULL;
}

size_t request_decoding_work(size_t bytes, bool is_compressed, size_t binary_bytes)
{
    return is_compressed ? bytes * MOST_INFLATION : bytes - binary_bytes + bytes / COPIED_BYTES_PER_WORK;
}

void request_run_work(const struct api *api, const struct peer *peer, struct work_item *work, size_t amount)
{
    work->owner = peer->user;
    if (amount <= REQUEST_LOOP_WORK) {
        work->run(work);
        work->done(work);
    } else {
        offload_submit(api->offload, amount <= QUICK_WORK ? OFFLOAD_QUICK : OFFLOAD_BULK, work);
    }
}

status *request_refuse(const struct api *api, const struct peer *peer, const char *model, int64_t version,
                       status *failure)
{
    struct model_entry *entry;

    if (!model || !status_consume(registry_find(api->registry, peer, model, version, &entry)) ||
        !entry->served)
        return failure;
    return calls_refuse(api->calls, entry, failure);
}
