/* Loads one version of a model in the background, with its config and labels, and warms it up. */
#pragma once

#include "daemon/repository/file_set.h"
#include "daemon/repository/listing.h"
#include "daemon/repository/pairing.h"
#include "daemon/repository/warmup.h"

/* What a load is held to. */
struct load_terms {
    struct served_model *predecessor; /* As in struct warmup; the load takes a reference. */
    bool is_last_resort;              /* Likewise. */
    struct pairing *pairing;          /* Updated, and the load's alone until it has ended. */
};

/* The receiver owns all three pointers. */
struct load_outcome {
    struct served_model *served; /* NULL after a failure. */
    status *failure;
    struct file_set *files;
    bool failed_warmup;
};

struct load;

/* `done` follows on the loop, and ends the load's life. */
status *load_start(const struct repository_env *env, const struct listed_model *model,
                   const struct listed_version *version, const struct load_terms *terms,
                   void (*done)(void *context, struct load_outcome outcome), void *context,
                   struct load **out_load);

/* `done` still follows, soon, with a failure. */
void load_cancel(struct load *load);
