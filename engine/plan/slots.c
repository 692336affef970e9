#include "engine/plan/planner.h"

/* What a plan computes for itself must stay cheap beside the run that it serves, and small in the cache. */
#define KNOWN_LIMIT_BYTES (64 * KIB)
#define KNOWN_TOTAL_BYTES (512 * KIB)
#define KNOWN_LIMIT_NS 200e3

void planner_init(struct planner *planner, const struct op_env *env, struct plan *plan)
{
    *planner = (struct planner){
        .env = env,
        .plan = plan,
        .last_storage = &planner->storages,
        .known_limit_bytes = KNOWN_LIMIT_BYTES,
        .known_left_bytes = KNOWN_TOTAL_BYTES,
        .known_limit_ns = KNOWN_LIMIT_NS,
    };
}

void planner_fini(struct planner *planner)
{
    for (struct storage *storage = planner->storages; planner->folding && storage; storage = storage->next)
        buffer_unref(storage->buffer);
    arena_fini(&planner->scratch);
    free(planner->tensors);
}

static status *slot_in(struct planner *planner, const struct tensor *tensor, struct storage *storage,
                       struct slot **out_slot)
{
    struct slot *slot = ARENA_NEW(&planner->scratch, struct slot, 1);

    TRY_ALLOC(slot);
    slot->tensor = *tensor;
    slot->tensor.data = storage->known;
    slot->at.storage = storage;
    *out_slot = slot;
    return NULL;
}

static status *slot_outside(struct planner *planner, const struct tensor *tensor, struct storage description,
                            struct slot **out_slot)
{
    struct storage *storage = arena_copy(&planner->plan->arena, &description, sizeof description);

    TRY_ALLOC(storage);
    return slot_in(planner, tensor, storage, out_slot);
}

status *slot_for_constant(struct planner *planner, const struct constant *constant, struct slot **out_slot)
{
    struct tensor tensor = tensor_of_view(&constant->view);
    struct storage storage = { STORAGE_KNOWN, .known = tensor.data, .buffer = constant->view.buffer };

    return slot_outside(planner, &tensor, storage, out_slot);
}

status *slot_for_entry(struct planner *planner, const struct key_entry *entry, struct slot **out_slot)
{
    struct storage storage = { STORAGE_LIVE, .place = entry->live_index };

    if (tensor_count(&entry->tensor) == 0)
        return slot_new(planner, &entry->tensor, true, out_slot);
    if (entry->tensor.data)
        storage = (struct storage){ STORAGE_KNOWN, .known = entry->tensor.data };
    return slot_outside(planner, &entry->tensor, storage, out_slot);
}

status *storage_new(struct planner *planner, size_t bytes, struct storage **out_storage)
{
    struct storage *storage = ARENA_NEW(&planner->plan->arena, struct storage, 1);
    size_t step = planner->plan->step_count;

    TRY_ALLOC(storage);
    *storage = (struct storage){ STORAGE_WORKSPACE, bytes, .first_step = step, .last_step = step };
    *planner->last_storage = storage;
    planner->last_storage = &storage->next;
    *out_storage = storage;
    return NULL;
}

static status *make_known(struct planner *planner, struct storage *storage)
{
    storage->kind = STORAGE_KNOWN;
    planner->known_left_bytes -= MIN(storage->bytes, planner->known_left_bytes);
    if (planner->folding) {
        TRY(buffer_new(MEMORY_MODEL, storage->bytes, &storage->buffer));
        storage->known = storage->buffer->data;
    } else {
        TRY_ALLOC(storage->known = arena_alloc(&planner->plan->arena, storage->bytes, 1));
    }
    return NULL;
}

status *slot_new(struct planner *planner, const struct tensor *tensor, bool known, struct slot **out_slot)
{
    size_t bytes = (size_t)tensor_count(tensor) * tensor_element_bytes(tensor);
    struct storage *storage;

    TRY(storage_new(planner, bytes, &storage));
    if (known || bytes == 0)
        TRY(make_known(planner, storage));
    return slot_in(planner, tensor, storage, out_slot);
}
