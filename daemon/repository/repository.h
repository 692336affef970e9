/* Serves what lies under --models, and keeps the registry in step with the files.
 * docs/operating/repository.md describes the layouts and the rules. */
#pragma once

#include "daemon/repository/env.h"

struct repository;

/* Scans at once, so that every name is declared before the loop runs. Fails if a path is missing. */
status *repository_new(const struct repository_env *env, struct repository **out_repository);

/* Applies the config, scans again, and retries the models that have failed. */
void repository_rescan(struct repository *repository);

/* Whether the loads that start-up began have ended, well or badly. */
bool repository_is_settled(const struct repository *repository);

/* Fails until then, and with strict_readiness while a model has failed and no version of it serves. The
 * failure names no model, since a health check needs no key. */
status *repository_check_ready(const struct repository *repository);

/* Cancels its loads and closes its handles. The models that are ready go on serving. */
void repository_stop(struct repository *repository);

/* After repository_stop(), once the offload and the scheduler are idle. Accepts NULL. */
void repository_free(struct repository *repository);

/* A call in progress, in the caller's storage, which must last until `done`. Start from zeroes. */
struct repository_wait {
    /* Called once, never from within a repository function. It owns `failure`. */
    void (*done)(struct repository_wait *wait, status *failure);

    /* Private. */
    char name[256];
    status *failure;
    struct task task;
    struct list link;
};

/* Looks for the model's files afresh and loads what is new, changed, failed or unloaded. The caller has
 * checked the peer's right to do so. */
void repository_load(struct repository *repository, const char *name, struct repository_wait *wait);

/* Unloads every version. Unless the model loads on demand, it stays unloaded until repository_load(). */
void repository_unload(struct repository *repository, const char *name, struct repository_wait *wait);
