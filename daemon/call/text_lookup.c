#include "daemon/call/text_lookup.h"

#include "daemon/call/text_call.h"

unsigned text_offered_kinds(const struct registry *registry, const struct peer *peer,
                            const struct model_entry *entry)
{
    struct model_entry *found;

    if (!entry->text_kinds ||
        !status_consume(registry_find(registry, peer, entry->name, MODEL_VERSION_LATEST, &found)) ||
        found != entry)
        return 0;
    if (model_entry_is_available(entry) || model_entry_state(entry) == MODEL_LOADING)
        return entry->text_kinds;
    return entry->failure ? TEXT_KINDS_BROKEN : 0;
}

/* A reranker can classify too, but it is the choice for that only where there is no classifier. */
static unsigned preferred_kinds(const struct text_lookup *lookup)
{
    if (lookup->kinds != text_task_kinds(TEXT_TASK_CLASSIFY))
        return lookup->kinds;
    for (struct model_entry *entry = NULL; (entry = registry_next(lookup->registry, lookup->peer, entry));)
        if (text_offered_kinds(lookup->registry, lookup->peer, entry) == TEXT_KINDS_OF(TEXT_CLASSIFIER))
            return TEXT_KINDS_OF(TEXT_CLASSIFIER);
    return lookup->kinds;
}

static status *choose(struct text_lookup *lookup, struct model_entry **out_entry)
{
    unsigned wanted = preferred_kinds(lookup);
    SCOPED_FINI(text_fini) struct text names = { 0 };
    struct model_entry *broken = NULL;
    size_t count = 0;

    for (struct model_entry *entry = NULL; (entry = registry_next(lookup->registry, lookup->peer, entry));) {
        unsigned kinds = text_offered_kinds(lookup->registry, lookup->peer, entry);

        if (kinds == TEXT_KINDS_BROKEN) {
            broken = entry;
        } else if (kinds == TEXT_KINDS_UNKNOWN) {
            lookup->is_scouting = true;
            *out_entry = entry;
            return NULL;
        } else if (kinds & wanted) {
            text_printf(&names, "%s\"%s\"", count++ ? ", " : "", entry->name);
            *out_entry = entry;
        }
    }
    REQUIRE(count <= 1, "several models could serve this request, so name one of them: %s",
            text_string(&names));
    if (count == 0 && !broken)
        return status_new(STATUS_NOT_FOUND,
                          "this request needs %s, and none is served; that is a folder with tokenizer.json "
                          "and model.onnx or onnx/model.onnx",
                          text_kinds_text(lookup->kinds).text);
    /* What is wrong with a broken model says more than that there is none. */
    if (count == 0)
        *out_entry = broken;
    return NULL;
}

static void found_take(struct call *call, status *failure)
{
    struct text_lookup *lookup = CONTAINER_OF(call, struct text_lookup, call);
    struct served_model *served = TAKE(call->served);

    if (lookup->is_scouting && call->stop == STATUS_OK) {
        status_free(failure);
        text_lookup_start(lookup);
    } else if (!failure && call->stop != STATUS_OK) {
        lookup->done(lookup, NULL, status_new(STATUS_CANCELLED, "the request was cancelled"));
    } else {
        lookup->done(lookup, served, failure);
    }
    served_model_unref(served);
}

void text_lookup_start(struct text_lookup *lookup)
{
    static const struct call_ops ops = { .done = found_take };
    struct model_entry *entry = NULL;

    lookup->is_scouting = false;
    call_init(&lookup->call, lookup->calls, lookup->peer, &ops);
    lookup->call.arrived_ns = lookup->arrived_ns;
    lookup->call.record = lookup->record;
    if (lookup->name) {
        call_start(&lookup->call, lookup->registry, lookup->name, lookup->version);
        return;
    }

    status *failure = choose(lookup, &entry);

    if (failure)
        lookup->done(lookup, NULL, failure);
    else
        call_start_at(&lookup->call, entry, true);
}
