/* Runs a model on zeroes before it is published, so that no caller waits for its plans and kernels, and so
 * that one that cannot run replaces none that can. It uses the config's shapes, then those of the last
 * request that its predecessor answered. Zeroes are not valid input to every model, as to one that divides by
 * an input. So a run that fails on them is made again on ones, and a failure at the latter shapes counts only
 * if the predecessor passes the same run. */
#pragma once

#include "daemon/repository/env.h"

enum warmup_stage {
    WARMUP_CONFIGURED,
    WARMUP_INHERITED,
    WARMUP_CONTROL,    /* The predecessor tries the run that its successor has failed. */
    WARMUP_SECOND_TRY, /* The successor was only slower, and gets more time. */
    WARMUP_ENDED,
};

/* In the caller's storage. Start from zeroes. */
struct warmup {
    /* Set before the start, and borrowed until `done`. */
    const struct repository_env *env;
    const char *name;
    struct served_model *served;
    struct served_model *predecessor; /* NULL if it replaces nothing. */
    bool is_last_resort;              /* Nothing else could serve, so a failure is only logged. */
    void (*done)(struct warmup *warmup);

    status *failure; /* Why it must not serve; `done` takes it. */

    /* Private. */
    enum warmup_stage stage;
    bool is_on_ones;
    size_t configured_runs; /* That have ended. */
    struct config_shape inherited[RECENT_SHAPES];
    size_t inherited_count;
    struct peer peer;
    struct view *inputs; /* Of the run in progress. */
    size_t input_count;
    struct call call;
    bool is_cancelled;
};

/* It may call `done` before it returns. */
void warmup_start(struct warmup *warmup);

/* Harmless before the start. */
void warmup_cancel(struct warmup *warmup);
