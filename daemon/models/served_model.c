#include "daemon/models/served_model.h"

#include "daemon/models/registry.h"
#include "daemon/models/text_model.h"
#include "mem/shared.h"

static atomic_size_t disposals;

status *served_model_new_take(struct registry *registry, struct model *model,
                              const struct model_options *options, struct served_model **out_served)
{
    SCOPED(model_unref) struct model *owned = model;
    SCOPED(signature_free) struct signature *signature = NULL;
    const struct claim *claim = claim_current();
    struct served_model *served;

    TRY(signature_new(&signature));
    TRY(signature_complete(signature, model_info(model)));
    TRY_ALLOC(served = malloc(sizeof *served));
    *served = (struct served_model){
        .model = TAKE(owned),
        .options = *options,
        .signature = TAKE(signature),
        .registry = registry,
        .footprint_bytes = MAX(model_weight_bytes(model), claim ? (size_t)claim->held_bytes : 0),
        .references = 1,
    };
    served->options.cancel = NULL;
    *out_served = served;
    return NULL;
}

struct served_model *served_model_ref(struct served_model *served)
{
    served->references++;
    return served;
}

void served_model_account(struct served_model *served)
{
    if (!served->entry->owner)
        return;
    served->accounted_bytes = served->footprint_bytes;
    account_add(&served->entry->owner->account, served->accounted_bytes);
}

void served_model_set_evictable(struct served_model *served, bool is_evictable)
{
    if (is_evictable == (served->evictable_bytes > 0))
        return;
    (is_evictable ? budget_add_evictable : budget_subtract_evictable)(served->footprint_bytes);
    served->evictable_bytes = is_evictable ? served->footprint_bytes : 0;
}

static void free_weights(struct work_item *work)
{
    struct served_model *served = CONTAINER_OF(work, struct served_model, disposal);

    signature_free(served->signature);
    text_model_free(served->text);
    model_unref(served->model);
    served_model_set_evictable(served, false);
    file_mark_fini(&served->mark);
    /* A trim walks the whole heap, so of many models that go together only the last has one. */
    if (--disposals > 0 && !served->when_freed)
        return;
    shared_trim();
    engine_trim(served->registry->engine);
}

static void finish_disposal(struct work_item *work)
{
    struct served_model *served = CONTAINER_OF(work, struct served_model, disposal);

    if (served->when_freed)
        loop_defer(served->registry->loop, served->when_freed);
    if (served->accounted_bytes)
        account_subtract(&served->entry->owner->account, served->accounted_bytes);
    if (served->entry)
        model_entry_unref(served->entry);
    free(served);
}

void served_model_unref(struct served_model *served)
{
    if (!served || --served->references > 0)
        return;
    served_model_set_evictable(served, true);
    disposals++;
    served->disposal = (struct work_item){ .run = free_weights, .done = finish_disposal };
    offload_submit(served->registry->offload, OFFLOAD_QUICK, &served->disposal);
}

void served_model_unref_then(struct registry *registry, struct served_model *served, struct task *done)
{
    if (served && served->references == 1)
        served->when_freed = done;
    else if (done)
        loop_defer(registry->loop, done);
    served_model_unref(served);
}
