#include "daemon/api/kserve/lookup.h"

status *lookup_entry(const struct exchange *exchange, struct model_entry **out_entry)
{
    return registry_find(exchange->server->registry, exchange->peer, exchange->model, exchange->version,
                         out_entry);
}

static void waited(struct model_wait *wait, struct served_model *served, status *failure)
{
    struct lookup *lookup = CONTAINER_OF(wait, struct lookup, wait);

    lookup->is_waiting = false;
    lookup->done(lookup, served, failure);
}

void lookup_start(struct lookup *lookup)
{
    struct served_model *served = NULL;
    struct model_entry *entry = NULL;
    status *failure = lookup_entry(lookup->exchange, &entry);

    lookup->wait.done = waited;
    lookup->wait.takes_any_version = lookup->exchange->version == MODEL_VERSION_LATEST;
    if (!failure)
        failure = model_entry_acquire(entry, &lookup->wait, &served);
    lookup->is_waiting = !served && !failure;
    if (!lookup->is_waiting)
        lookup->done(lookup, served, failure);
}

void lookup_cancel(struct lookup *lookup)
{
    if (!lookup->is_waiting)
        return;
    lookup->is_waiting = false;
    model_wait_cancel(&lookup->wait);
    lookup->done(lookup, NULL, status_new(STATUS_CANCELLED, "the client is gone"));
}
