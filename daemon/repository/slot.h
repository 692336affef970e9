/* One version of one model, as the repository tends it: its entry in the registry, its load, and the files
 * that it came from. Private to daemon/repository. */
#pragma once

#include "daemon/repository/load.h"

struct slot {
    const struct repository_env *env;
    struct model_entry *entry; /* A reference. */
    struct load *load;         /* In progress. */
    int64_t load_began_ns;
    struct file_set *files;       /* Of the last load, whatever its outcome; NULL if another is due. */
    struct model_options options; /* Likewise. */
    int64_t missing_since_ns;     /* When a scan first failed to find it; 0 while it is there. */
    bool failed_warmup;           /* The last load got no further. */
    struct pairing pairing;
    bool is_requested;       /* By name, and no load has begun since. */
    bool holds_client_model; /* What its entry serves did not come from its files. */
    bool is_retired;
    struct timer timer; /* To unload it when idle, or to retry a load that was short of memory. */
    /* Called when its load has ended or another is due. */
    void (*changed)(struct slot *slot);
    void *context;
    struct list link;
};

status *slot_declare(const struct repository_env *env, const char *name, int64_t version,
                     struct slot **out_slot);

/* Frees the slot, once its load has ended. Its entry stays in the registry unless `remove_entry`. */
void slot_retire(struct slot *slot, bool remove_entry);

/* False once a client has loaded something else under its name. */
bool slot_is_ours(const struct slot *slot);

/* Whether a load now could turn out differently from the last one. */
bool slot_is_stale(const struct slot *slot, const struct listed_version *version);
void slot_make_stale(struct slot *slot);

/* `predecessor` and `is_last_resort` are as in struct warmup. */
void slot_load(struct slot *slot, const struct listed_model *model, const struct listed_version *version,
               struct served_model *predecessor, bool is_last_resort);

/* Records a failure that needed no load to find, unless it is the one already recorded. */
void slot_report(struct slot *slot, const status *failure);

/* Takes up the config's priority and idle time. */
void slot_configure(struct slot *slot);
