/* What a hub folder's own files say about turning text into vectors or scores. It never changes once read.
 * docs/developing/tokenizers.md says which file gives what. */
#pragma once

#include "base/arena.h"
#include "text/hub_files.h"
#include "text/pooling.h"

enum text_model_kind {
    TEXT_EMBEDDER,
    TEXT_RERANKER,
    TEXT_CLASSIFIER,
};

struct prompt {
    const char *name;
    const char *text; /* Goes before a text as it is. */
};

struct text_description {
    enum text_model_kind kind;
    size_t max_tokens; /* Special tokens included. 0 if no file gives a limit. */
    bool truncate_left;
    bool lowercase; /* For tokenizer_new(). */
    struct prompt *prompts;
    size_t prompt_count;
    const struct prompt *default_prompt; /* Or NULL. */

    struct pooling pooling;  /* Of an embedder. */
    bool has_pooling_module; /* Else `pooling` is what suits the architecture. */

    const char **labels; /* Of the others: one for each logit. */
    size_t label_count;
    enum activation score_activation; /* From logits to scores. */

    struct arena arena; /* Holds all of the above; arena.bytes is how much. */
};

/* What we lack is STATUS_UNSUPPORTED, and the message names it. */
status *text_description_new(const struct hub_files *files, struct text_description **out_description);
void text_description_free(struct text_description *description);
DEFINE_SCOPED(struct text_description *, text_description_free)

/* The error lists the names that there are. */
status *text_description_find_prompt(const struct text_description *description, const char *name,
                                     const struct prompt **out_prompt);
