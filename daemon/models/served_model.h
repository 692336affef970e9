/* One loaded generation of a model. A request holds a reference, so a swap or an unload never disturbs it. */
#pragma once

#include "daemon/loop/offload.h"
#include "daemon/models/reader.h"
#include "daemon/models/signature.h"
#include "daemon/sched/cost.h"

struct registry;
struct text_model;

enum {
    RECENT_SHAPES = 8
};

struct served_model {
    struct model *model;
    struct model_options options;           /* As asked for, without `cancel`. */
    uint8_t identity[MODEL_IDENTITY_BYTES]; /* See model_source_identity(); zeros if its loader set none. */
    /* A reference, from when it is published. Requests count towards this entry's statistics. */
    struct model_entry *entry;

    /* Its Triton config and labels. Never NULL; a loader may replace it until the model is published. */
    struct signature *signature;
    /* NULL unless it came from a hub folder. A loader may set it until the model is published. */
    struct text_model *text;

    /* The first inputs of the latest request that it answered, for warming up its replacement. */
    struct shape recent_shapes[RECENT_SHAPES];
    size_t recent_shape_count;

    size_t footprint_bytes; /* What it takes, shared weights included. */
    size_t evictable_bytes; /* The same while the budget counts it as evictable, and otherwise 0. */
    struct file_mark mark;

    /* Private. */
    struct registry *registry;
    struct cost_table costs;
    size_t accounted_bytes;
    size_t references;
    struct work_item disposal;
    struct task *when_freed;
};

/* Any thread, so it can end the work item that loaded `model`, whose claim says what the model takes. A
 * failure releases the model. */
status *served_model_new_take(struct registry *registry, struct model *model,
                              const struct model_options *options, struct served_model **out_served);

struct served_model *served_model_ref(struct served_model *served);

/* Once it has its entry: counts it as the owner's, if there is one, until it is freed. */
void served_model_account(struct served_model *served);

/* On the loop, or on its loader's thread before that. */
void served_model_set_evictable(struct served_model *served, bool is_evictable);

/* The last reference frees the weights off the loop, and returns the memory to the system. Accepts NULL. */
void served_model_unref(struct served_model *served);

/* Drops a reference, then defers `done`: until the memory is back if that was the last one. Both may be
 * NULL. */
void served_model_unref_then(struct registry *registry, struct served_model *served, struct task *done);
