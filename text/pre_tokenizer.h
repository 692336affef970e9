/* The "pre_tokenizer" of tokenizer.json, which cuts text into words. Each piece passes through all later
 * steps before the next is cut, so the work can stop at any word. */
#pragma once

#include "text/pattern.h"

enum {
    PRE_TOKENIZER_MAX_STEPS = 32,
};

struct pre_tokenizer {
    struct pre_tokenizer_step *steps;
    size_t count;
};

status *pre_tokenizer_load(struct pre_tokenizer *pre_tokenizer, const struct fields *file,
                           struct arena *arena);
void pre_tokenizer_fini(struct pre_tokenizer *pre_tokenizer);

/* Whether it begins by cutting at white space and dropping that. */
bool pre_tokenizer_drops_spaces(const struct pre_tokenizer *pre_tokenizer);

/* Takes the words, none of which is empty. It sets `satisfied` to get no more. */
struct word_sink {
    status *(*take)(struct word_sink *sink, struct span word);
    struct work_limit *limit;
    bool satisfied;
    struct characters buffers[PRE_TOKENIZER_MAX_STEPS]; /* Start zeroed. */
};

void word_sink_fini(struct word_sink *sink);

status *pre_tokenizer_apply(const struct pre_tokenizer *pre_tokenizer, struct span text,
                            struct word_sink *sink);
