/* The "normalizer" of tokenizer.json, flattened into steps that each rewrite the text once. */
#pragma once

#include "text/pattern.h"

struct normalizer {
    struct arena *arena; /* Set by the caller. Holds the steps. */
    struct normalizer_step *steps;
    size_t count;
};

/* With `lowercase`, the text is first put in lower case, unless a step does that anyway. */
status *normalizer_load(struct normalizer *normalizer, const struct fields *file, bool lowercase);
void normalizer_fini(struct normalizer *normalizer);

/* Whether a space stays, and what is on one side of it never affects the other side. */
bool normalizer_is_local(const struct normalizer *normalizer);

/* Kept from one call to the next. Zeroed storage is empty. */
struct normalizer_buffers {
    struct characters sides[2];
};

void normalizer_buffers_fini(struct normalizer_buffers *buffers);

/* *text then lies where it did, or in `buffers`. */
status *normalizer_apply(const struct normalizer *normalizer, struct normalizer_buffers *buffers,
                         struct work_limit *limit, struct span *text);
