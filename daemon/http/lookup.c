#include "daemon/http/lookup.h"

status *lookup_entry(const struct exchange *exchange, struct model_entry **out_entry)
{
    return registry_find(exchange->server->registry, exchange->peer, exchange->model, exchange->version,
                         out_entry);
}

bool entry_is_available(const struct model_entry *entry)
{
    return entry->served || (entry->demand && !entry->failure);
}

static void waited(struct model_wait *wait, struct served_model *served, status *failure)
{
    struct lookup *lookup = CONTAINER_OF(wait, struct lookup, wait);
    struct model_entry *entry;

    lookup->is_waiting = false;
    /* When the newest version proves broken, the name passes to the one before it. */
    if (failure && status_code(failure) != STATUS_DEADLINE_EXCEEDED &&
        status_consume(lookup_entry(lookup->exchange, &entry)) && entry->version != lookup->awaited_version) {
        status_free(failure);
        lookup_start(lookup);
    } else {
        lookup->done(lookup, served, failure);
    }
}

void lookup_start(struct lookup *lookup)
{
    struct served_model *served = NULL;
    struct model_entry *entry = NULL;
    status *failure = lookup_entry(lookup->exchange, &entry);

    lookup->wait.done = waited;
    if (!failure) {
        lookup->awaited_version = entry->version;
        failure = model_entry_acquire(entry, &lookup->wait, &served);
    }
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
