/* Characters as Hugging Face's `tokenizers` classes them, whichever Unicode the system's libraries know. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum unicode_class {
    UNICODE_SPACE = 1 << 0,
    UNICODE_CONTROL = 1 << 1,    /* What BERT's clean_text drops. */
    UNICODE_NONSPACING = 1 << 2, /* What BERT's strip_accents drops. */
    UNICODE_MARK = 1 << 3,
    UNICODE_PUNCTUATION = 1 << 4,
    UNICODE_NUMERIC = 1 << 5,
    UNICODE_WORD = 1 << 6,
    UNICODE_REGEX_LETTER = 1 << 7,
    UNICODE_REGEX_NUMBER = 1 << 8,
    UNICODE_NORMALIZES = 1 << 9, /* Has a decomposition or a combining class, on which all versions agree. */
    UNICODE_EXTENDS = 1 << 10,   /* Joins the grapheme before it. */
    UNICODE_PREPENDS = 1 << 11,  /* Joins the grapheme after it. */
};

unsigned unicode_classes(uint32_t code);

static inline bool unicode_is(uint32_t code, unsigned any_of_classes)
{
    return unicode_classes(code) & any_of_classes;
}

/* The first character of the lower case. Only U+0130 has a second. */
uint32_t unicode_lowercase(uint32_t code);

/* Call it for each pair of neighbours in turn, with a state that starts at 0. */
bool unicode_grapheme_ends(uint32_t before, uint32_t after, int32_t *state);
