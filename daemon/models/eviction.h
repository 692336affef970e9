/* Models that load on demand give their memory up to work that needs it, the least recently used first. */
#pragma once

#include "daemon/models/registry.h"
#include "mem/claim.h"

/* Unloads one that is idle, and defers `done` until its memory is back. False if there is none. */
bool registry_evict(struct registry *registry, struct task *done);

/* The same from any other thread than the loop's, which returns once the memory is back. */
bool registry_evict_and_wait(struct registry *registry);

/* Tells the budget whether the entry's model is one of them. Due whenever that may have changed. */
void model_entry_review_evictable(struct model_entry *entry);

/* Private models are never evicted, so they must leave room for the largest that loads on demand. Fails if
 * `served`, which has been loaded for the entry and is not published yet, takes that room away. */
status *model_entry_check_room(const struct model_entry *entry, const struct served_model *served);

/* The claim of a load, which evicts them as it grows, and waits a while for memory that is in use. Only one
 * load at a time waits, since two could each hold half of what both need. Put it in force with claim_enter(),
 * on a loader's thread. */
struct load_claim {
    struct claim claim;

    /* Private. */
    struct registry *registry;
    int64_t patience_ns;
    int64_t turn_ends_ns; /* 0 until it has had the turn to wait. */
    bool lacked_turn;
};

/* A load on demand waits longer: its requests have no other way to be served. */
void load_claim_init(struct load_claim *claim, struct registry *registry, struct account *account,
                     bool is_on_demand);
void load_claim_fini(struct load_claim *claim);

/* After a load has failed and freed what it held. If that was for another's turn, this waits for its own and
 * returns true: the load should start again. */
bool load_claim_await_turn(struct load_claim *claim);
