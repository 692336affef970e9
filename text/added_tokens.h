/* The "added_tokens" of tokenizer.json, which are cut out of a text whole: some before it is normalised, and
 * the others after. */
#pragma once

#include "text/normalizer.h"
#include "text/subwords.h"

struct added_tokens {
    struct added_token *items;
    size_t count;
    struct trie raw; /* To indices of items, like the next. */
    struct trie normalized;
    bool cross_spaces; /* One holds a space, or swallows those after it. */
};

status *added_tokens_load(struct added_tokens *tokens, const struct fields *file,
                          const struct subword_model *model, const struct normalizer *normalizer,
                          struct arena *arena);

bool added_tokens_is_special(const struct added_tokens *tokens, uint32_t id);

/* Zeroed storage is the start of a text. */
struct added_match {
    uint32_t id;
    size_t start;
    size_t stop;
    size_t searched;
};

/* Moves `match` to the next of the tokens in `trie`, or returns false. */
bool added_tokens_next(const struct added_tokens *tokens, const struct trie *trie, struct span text,
                       struct added_match *match);
