/* The names that models are served under. Loading is the publisher's business: it declares an entry, calls
 * model_entry_begin_load(), loads in a work item of the OFFLOAD_LOAD lane, and publishes or fails the entry.
 */
#pragma once

#include "base/table.h"
#include "daemon/access/peer.h"
#include "daemon/models/model_stats.h"
#include "daemon/models/served_model.h"

enum {
    MODEL_NAME_MAX_BYTES = 255,
    MODEL_VERSION_DEFAULT = 1, /* Of a model that is not in a numbered folder. */
    MODEL_VERSION_LATEST = -1, /* In a look-up: the highest that is ready, else the highest. */
};

enum model_state {
    MODEL_UNLOADED, /* Known, but not in memory. */
    MODEL_LOADING,  /* With nothing to serve yet. */
    MODEL_READY,    /* Also while a replacement loads, and after one has failed. */
    MODEL_FAILED,
};

enum model_origin {
    MODEL_FROM_REPOSITORY,
    MODEL_FROM_CLIENT,
    MODEL_FROM_SESSION, /* Named after its content, and removed when its last session ends. */
};

struct model_entry {
    /* Read-only. */
    char *name;
    int64_t version;
    struct user *owner; /* NULL when everyone sees it. An owner's name hides a public one from them. */
    struct served_model *served; /* NULL unless it is ready. */
    status *failure;             /* Why the last load failed, until one succeeds. */
    size_t loads;                /* In progress. */
    bool is_removed;
    int64_t last_used_ns; /* When it was last published, looked up for a request, or finished one. */
    struct model_stats stats;

    /* The publisher's. A client that loads over a repository's entry sets `origin` and clears `demand`. */
    enum model_origin origin;
    bool displaces_repository; /* It is a client's, and the repository has a file for it. */
    int priority;              /* For requests that name none; 0 for the daemon's default. */
    char *source;              /* The path of its file, or NULL. See model_entry_set_source(). */
    /* As in text_model.h. Publishing sets it; before the first time, it may be TEXT_KINDS_UNKNOWN. */
    unsigned text_kinds;
    /* Optional: asked to begin a load when a request finds the entry MODEL_UNLOADED. */
    void (*demand)(struct model_entry *entry);
    void *context;
    size_t file_bytes; /* Optional. Stands for the model's size until it has been loaded once. */

    /* Private. */
    struct registry *registry;
    struct process *creator; /* With an owner. Its count of models keeps it, and not a reference. */
    size_t footprint_bytes;  /* Of the last model that it served. */
    size_t references;
    size_t sessions;
    struct list waits;
    size_t waiters; /* Those, and the ones that are about to resume. */
    struct list link;
    struct model_entry *next_version;
};

/* "unloaded", "loading", "ready" or "failed". */
const char *model_state_name(enum model_state state);
enum model_state model_entry_state(const struct model_entry *entry);

/* Whether a request now would be served, if need be after a load on demand. */
bool model_entry_is_available(const struct model_entry *entry);
/* The same, with the reason if not. */
status *model_entry_check_ready(const struct model_entry *entry);

/* An entry stays readable, even once removed, while a reference is held. */
struct model_entry *model_entry_ref(struct model_entry *entry);
void model_entry_unref(struct model_entry *entry);

/* For listings. Without memory for a copy, the entry is left with none. */
void model_entry_set_source(struct model_entry *entry, const char *format, ...) PRINTF_LIKE(2);

/* Each begin is ended by one publish or one fail. Requests wait meanwhile, unless the entry is ready. */
void model_entry_begin_load(struct model_entry *entry);

/* Swaps the model in; requests in hand finish on the old one. A removed entry just drops it. */
void model_entry_publish_take(struct model_entry *entry, struct served_model *served);

/* What the entry was serving, it goes on serving. */
void model_entry_fail_take(struct model_entry *entry, status *failure);

/* Makes it MODEL_UNLOADED and keeps the name. `done` is optional, and as in served_model_unref_then(). */
void model_entry_unload(struct model_entry *entry, struct task *done);

/* Unloads it, fails the requests that wait for it, and forgets the name. */
void model_entry_remove(struct model_entry *entry, struct task *done);

struct registry {
    /* Set before registry_init(). */
    const struct config *config;
    struct loop *loop;
    struct offload *offload;
    struct engine *engine;

    struct task *on_change; /* Optional: deferred whenever an entry's state may have changed. */

    /* Private. */
    struct table names;
    struct list entries;
};

void registry_init(struct registry *registry);
void registry_fini(struct registry *registry);

/* Removes every entry. */
void registry_clear(struct registry *registry);

/* Finds or adds exactly this entry; it is borrowed until it is removed. A name is 1 to 255 bytes of UTF-8.
 * With a `creator` it is that process's user's, and a new one counts against the limits of both. */
status *registry_declare(struct registry *registry, struct process *creator, const char *name,
                         int64_t version, struct model_entry **out_entry);

/* The highest version of exactly this owner and name, or NULL. `next_version` leads to the lower ones. */
struct model_entry *registry_versions(const struct registry *registry, const struct user *owner,
                                      const char *name);

/* What the name means to this peer, in any state; borrowed. The failure suggests the nearest name. */
status *registry_find(const struct registry *registry, const struct peer *peer, const char *name,
                      int64_t version, struct model_entry **out_entry);

/* The entries that `peer` may see, oldest first, starting from NULL. A NULL peer sees only public ones. */
struct model_entry *registry_next(const struct registry *registry, const struct peer *peer,
                                  const struct model_entry *previous);

/* A ready session of any user on this content with these options, or NULL. */
struct served_model *registry_find_session(const struct registry *registry, const uint8_t *identity,
                                           const struct model_options *options);

/* A request's wait for its model, in the caller's storage. Start from zeroes. */
struct model_wait {
    /* Gets a reference or a failure, and owns it. Never called from within a registry function. */
    void (*done)(struct model_wait *wait, struct served_model *served, status *failure);
    int64_t deadline_ns;    /* By clock_now_ns(); 0 for none. */
    bool takes_any_version; /* If this one does not come, whichever then answers to the name will do. */

    /* Private. */
    struct model_entry *entry;
    struct task task;
    struct timer timer;
    struct list link;
};

/* Gives a reference to the entry's model, or fails with the reason why it has none. While it loads (which
 * this call may start), *out_served is NULL instead, and `wait->done` follows unless it is cancelled. */
status *model_entry_acquire(struct model_entry *entry, struct model_wait *wait,
                            struct served_model **out_served);

/* `done` will not be called. Harmless on a wait that is not in progress. */
void model_wait_cancel(struct model_wait *wait);
