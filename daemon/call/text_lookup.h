/* Finds the model of a text request: by its name, or else as the only one of its kind. It waits for models
 * that are loading, since only a load tells a model's kind. */
#pragma once

#include "daemon/call/call.h"

/* In the caller's storage. */
struct text_lookup {
    /* Set before the start. */
    struct calls *calls;
    const struct registry *registry;
    const struct peer *peer;
    const char *name; /* Or NULL. Borrowed until `done`. */
    int64_t version;
    unsigned kinds;
    int64_t arrived_ns; /* These two are as in struct call. */
    struct request_record *record;
    /* Owns `failure`. The model is borrowed for the duration, and can be of any kind if it was named. */
    void (*done)(struct text_lookup *lookup, struct served_model *served, status *failure);

    struct call call; /* For call_cancel(). */
    bool is_scouting; /* Private. */
};

/* `done` follows, perhaps from within this call. */
void text_lookup_start(struct text_lookup *lookup);

/* The entry's kinds, or 0 if it is unloaded for good, or its bare name would give the peer another. */
unsigned text_offered_kinds(const struct registry *registry, const struct peer *peer,
                            const struct model_entry *entry);
