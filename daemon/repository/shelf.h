/* The versions of one model, and the choice of those to serve. Private to daemon/repository. */
#pragma once

#include "daemon/repository/slot.h"

struct shelf {
    const struct repository_env *env;
    char *name;
    const struct listed_model *listed; /* Borrowed from the current listing; NULL once its files are gone. */
    struct list slots;
    bool is_withdrawn; /* By an unload. */
    bool is_requested; /* Load it now, even if it is lazy. Cleared when its loads have ended. */
    struct list waits; /* The repository's, for those loads. */
    /* Asks for shelf_arrange(), because a load has ended or is due. */
    void (*changed)(struct shelf *shelf);
    void *context;
    struct list link;
};

status *shelf_new(const struct repository_env *env, const char *name, void (*changed)(struct shelf *shelf),
                  struct shelf **out_shelf);

/* Its entries stay in the registry. */
void shelf_free(struct shelf *shelf);

/* Declares and loads the versions that should serve, and removes the others once they do. A version whose
 * file is gone gets `grace_ns` to come back, as it does between rm and cp. True while one is in its grace. */
bool shelf_arrange(struct shelf *shelf, int64_t grace_ns);

bool shelf_is_loading(const struct shelf *shelf);

/* Why the newest version that has a failure has it, or NULL. Borrowed. */
const status *shelf_failure(const struct shelf *shelf);

/* Makes failed versions due for another load. */
void shelf_retry(struct shelf *shelf);

/* Takes the name back from an unload or a client, and requests a load. */
void shelf_request(struct shelf *shelf);
void shelf_end_request(struct shelf *shelf);

/* `done` is deferred until the memory of the last version is back. */
void shelf_unload(struct shelf *shelf, struct task *done);
