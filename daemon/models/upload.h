/* A model whose files a client supplies as descriptors. It goes from stage to stage on a loader thread, and
 * between stages its owner decides on the loop what comes next. */
#pragma once

#include "daemon/access/process.h"
#include "daemon/models/eviction.h"

#include <limits.h>

enum {
    UPLOAD_MAX_DESCRIPTORS = 64
};

/* In the caller's storage. Start from zeroes. While a stage runs, only `is_cancelled` may be touched. */
struct upload {
    /* The owner's. */
    struct registry *registry;
    struct process *process; /* Borrowed. The descriptors in hand count against it. */
    struct model_options options;
    bool infers_outputs; /* See model_infer_outputs(). */
    atomic_bool is_cancelled;

    /* The outcome so far. The owner takes `failure` and `served`. */
    status *failure;
    struct model_source *source;
    char path[PATH_MAX]; /* Of the model's file, as the kernel knows it; "(bytes)" for a memfd. */
    struct model_reader reader;
    uint8_t identity[MODEL_IDENTITY_BYTES]; /* Once no file is missing. */
    struct served_model *served;
    size_t fd_count; /* Taken, and not yet read. */

    /* Private. */
    int fds[UPLOAD_MAX_DESCRIPTORS];
    char *hub_names[UPLOAD_MAX_DESCRIPTORS]; /* For the descriptors after the model's own. */
    struct text_model *text;
    struct load_claim claim; /* From the first read until the source is gone. */
    bool has_claim;
    struct work_item work;
    void (*done)(struct upload *upload);
};

/* Takes the descriptors for the next read, and sets them to -1. */
status *upload_take_files(struct upload *upload, int *fds, size_t count);

/* Reads the model's own file the first time, and the next of its external files after that. `done` follows on
 * the loop. */
void upload_read(struct upload *upload, void (*done)(struct upload *upload));

/* Whether the stage in progress has been found to wait for its file. */
bool upload_is_blocked(const struct upload *upload);

/* Before the first read: its descriptors after the first are these files of a hub folder, by relative path.
 */
status *upload_name_hub_files(struct upload *upload, const char *const *names, size_t count);

size_t upload_missing_files(const struct upload *upload);

/* Turns the source into `served`. */
void upload_build(struct upload *upload, void (*done)(struct upload *upload));

/* Frees the source and the files, which is too slow for the loop. */
void upload_discard(struct upload *upload, void (*done)(struct upload *upload));
