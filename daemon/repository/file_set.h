/* The files that a load read or looked for, as they were then. */
#pragma once

#include "base/status.h"

#include <stdint.h>

struct stamped_file {
    char *path;
    uint64_t stamp; /* 0 for a file that was missing. */
};

/* One thread fills it. From then on any thread may compare it, and the loop counts its references. */
struct file_set {
    struct stamped_file *files;
    size_t count;
    size_t capacity;
    size_t references;
    bool is_outdated; /* The loop's note of what a scan found. */
};

status *file_set_new(struct file_set **out_set);
struct file_set *file_set_ref(struct file_set *set);
void file_set_unref(struct file_set *set);

/* Adds "<folder>/<name>"; call it before reading the file. The path belongs to the set. */
status *file_set_add(struct file_set *set, const char *folder, const char *name, const char **out_path);

/* The path of a file that is no longer as it was, or NULL. */
const char *file_set_find_changed(const struct file_set *set);
