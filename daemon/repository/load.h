/* Loads one version of a model in the background, with its config and labels, and warms it up. */
#pragma once

#include "daemon/repository/file_set.h"
#include "daemon/repository/listing.h"
#include "daemon/repository/warmup.h"

/* The receiver owns all three. */
struct load_outcome {
    struct served_model *served; /* NULL after a failure. */
    status *failure;
    struct file_set *files;
};

struct load;

/* `done` follows on the loop, and ends the load's life. */
status *load_start(struct server *server, const struct listed_model *model,
                   const struct listed_version *version,
                   void (*done)(void *context, struct load_outcome outcome), void *context,
                   struct load **out_load);

/* `done` still follows, soon, with a failure. */
void load_cancel(struct load *load);
