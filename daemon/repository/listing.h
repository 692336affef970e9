/* What a scan of the model paths found. Scanning blocks, and uses nothing of the loop's. */
#pragma once

#include "base/table.h"
#include "daemon/config/config.h"
#include "daemon/repository/watcher.h"
#include "proto/triton/config.h"

struct listed_version {
    int64_t version;
    const char *folder; /* That holds the file. */
    const char *file;
    const char *hub_folder; /* That holds its tokeniser, or would. NULL if the model has no folder. */
    bool has_tokenizer;
    size_t file_bytes;
    struct listed_version *next; /* The next lower one. */
};

struct listed_model {
    const char *name;
    const char *folder;              /* Where its config and labels are. */
    bool owns_folder;                /* False for a file that lies among other models. */
    struct listed_version *versions; /* Those that its policy allows. */
    int64_t versions_to_serve;
    status *failure; /* Why nothing of it can be loaded; NULL if it has a version. */
    struct listed_model *next;
};

struct listed_warning {
    const char *text;
    struct listed_warning *next;
};

/* Zeroed storage is an empty listing. */
struct listing {
    struct listed_model *models;
    struct table by_name;
    struct listed_warning *warnings;
    struct arena arena;
};

/* Each folder is added to `watches` before it is read, so that no change goes unseen. A path that is missing
 * or closed to us is a warning, unless `is_strict`. Any other failure makes the listing incomplete.
 * `model_name` is the config's. */
status *listing_scan(struct listing *listing, const struct config_strings *paths, const char *model_name,
                     bool is_strict, struct watch_list *watches);
void listing_fini(struct listing *listing);

const struct listed_model *listing_find(const struct listing *listing, const char *name);

/* Logs the warnings that `previous` did not have. */
void listing_log_news(const struct listing *listing, const struct listing *previous);

#define TRITON_CONFIG_NAME "config.pbtxt"

/* Leaves `config` as it is if there is no such file. */
status *listing_read_config(const char *path, struct triton_config *config);
