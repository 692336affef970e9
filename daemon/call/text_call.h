/* Texts in, vectors or scores out, whatever protocol brought them.
 *
 * Each text is a run of its own length, so nothing is padded, and the scheduler merges it with any caller's.
 * A work item tokenises a few texts just ahead of the runs, and the worker that ends a run pools its output.
 * So a long call holds tokens and token vectors for a few texts only. */
#pragma once

#include "daemon/call/call.h"
#include "daemon/models/text_model.h"
#include "proto/text/request.h"

struct text_item;

/* In the caller's storage. */
struct text_call {
    struct call call; /* Start and cancel it as any other. */

    /* Set before the start, and borrowed until `done`. */
    const struct text_job *job;
    /* Owns `failure`, and may free the call. */
    void (*done)(struct text_call *text_call, status *failure);

    /* After a success. */
    struct view results; /* float32 [texts, width]. With no texts, the width is 0. */
    size_t token_count;

    /* Private. */
    struct offload *offload;
    const struct text_model *model;
    struct tokenizer_text prompt;
    size_t prompt_tokens;
    struct text_item *items;
    size_t tokenized;
    size_t chunk_end;
    struct view *inputs;
    struct work_item work;
    status *work_failure;
};

void text_call_init(struct text_call *text_call, struct calls *calls, struct offload *offload,
                    const struct peer *peer);

/* In or after `done`, or without a start. Harmless on zeroed storage. */
void text_call_fini(struct text_call *text_call);

/* The kinds of model that can do a task. */
unsigned text_task_kinds(enum text_task task);
