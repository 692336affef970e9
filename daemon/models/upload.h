/* A model whose files a client supplies as descriptors. It goes from stage to stage on a loader thread, and
 * between stages its owner decides on the loop what comes next. */
#pragma once

#include "daemon/access/user.h"
#include "daemon/models/registry.h"

#include <limits.h>

enum {
    UPLOAD_MAX_DESCRIPTORS = 64
};

/* In the caller's storage. Start from zeroes. While a stage runs, only `is_cancelled` may be touched. */
struct upload {
    /* The owner's. */
    struct registry *registry;
    struct user *user; /* Borrowed. The descriptors in hand count against them. */
    struct model_options options;
    bool infers_outputs; /* See model_infer_outputs(). */
    atomic_bool is_cancelled;

    /* The outcome so far. The owner takes `failure` and `served`. */
    status *failure;
    struct model_source *source;
    char path[PATH_MAX]; /* Of the model's file, as the kernel knows it; "(bytes)" for a memfd. */
    size_t externals_read;
    uint8_t identity[MODEL_IDENTITY_BYTES]; /* Once no file is missing. */
    struct served_model *served;

    /* Private. */
    int fds[UPLOAD_MAX_DESCRIPTORS];
    size_t fd_count;
    char *hub_names[UPLOAD_MAX_DESCRIPTORS]; /* For the descriptors after the model's own. */
    struct text_model *text;
    struct work_item work;
    void (*done)(struct upload *upload);
};

/* Reads the model's own file the first time, and the next of its external files after that. Descriptors that
 * it takes are set to -1. After a success, `done` follows on the loop. */
status *upload_read(struct upload *upload, int *fds, size_t count, void (*done)(struct upload *upload));

/* Before the first read: its descriptors after the first are these files of a hub folder, by relative path.
 */
status *upload_name_hub_files(struct upload *upload, const char *const *names, size_t count);

size_t upload_missing_files(const struct upload *upload);

/* Turns the source into `served`. */
void upload_build(struct upload *upload, void (*done)(struct upload *upload));

/* Frees the source, which is too slow for the loop. */
void upload_discard(struct upload *upload, void (*done)(struct upload *upload));
