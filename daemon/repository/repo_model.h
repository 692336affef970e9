/* The versions of one model, and the choice of those to serve. Private to daemon/repository. */
#pragma once

#include "daemon/repository/slot.h"

struct repo_model {
    const struct repository_env *env;
    char *name;
    const struct listed_model *listed; /* Borrowed from the current listing; NULL once its files are gone. */
    struct list slots;
    bool is_withdrawn; /* By an unload. */
    bool is_requested; /* Load it now, even if it is lazy. Cleared when its loads have ended. */
    struct list waits; /* The repository's, for those loads. */
    /* Asks for repo_model_arrange(), because a load has ended or is due. */
    void (*changed)(struct repo_model *repo_model);
    void *context;
    struct list link;
};

status *repo_model_new(const struct repository_env *env, const char *name,
                       void (*changed)(struct repo_model *repo_model), struct repo_model **out_repo_model);

/* Its entries stay in the registry. */
void repo_model_free(struct repo_model *repo_model);

/* Declares and loads the versions that should serve, and removes the others once they do. A version whose
 * file is gone gets `grace_ns` to come back, as it does between rm and cp. True while one is in its grace. */
bool repo_model_arrange(struct repo_model *repo_model, int64_t grace_ns);

bool repo_model_is_loading(const struct repo_model *repo_model);

/* Why the newest version that has a failure has it, or NULL. Borrowed. */
const status *repo_model_failure(const struct repo_model *repo_model);

/* Makes failed versions due for another load. */
void repo_model_retry(struct repo_model *repo_model);

/* Takes the name back from an unload or a client, and requests a load. */
void repo_model_request(struct repo_model *repo_model);
void repo_model_end_request(struct repo_model *repo_model);

/* `done` is deferred until the memory of the last version is back. */
void repo_model_unload(struct repo_model *repo_model, struct task *done);
