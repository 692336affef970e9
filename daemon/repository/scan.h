/* One look at the model paths and at the files of the loaded models. It holds copies of all that it needs,
 * so that it can run off the loop. Private to daemon/repository. */
#pragma once

#include "daemon/repository/file_set.h"
#include "daemon/repository/listing.h"

struct scanned_set {
    struct file_set *files;
    bool has_changed;
};

/* Start from zeroes. */
struct scan {
    struct config_strings paths;
    const char *model_name;
    struct scanned_set *sets;
    size_t set_count;
    size_t set_capacity;
    struct arena arena;

    struct listing listing;
    struct watch_list watches;
};

status *scan_set_paths(struct scan *scan, const struct config *config);
status *scan_add_files(struct scan *scan, struct file_set *files);

/* Any thread. `is_strict` is as in listing_scan(). */
status *scan_run(struct scan *scan, bool is_strict);

/* Marks the sets that had changed as outdated. */
void scan_fini(struct scan *scan);
