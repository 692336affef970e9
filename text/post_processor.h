/* The "post_processor" of tokenizer.json: where the special tokens go, and the type ids. */
#pragma once

#include "text/fields.h"

enum {
    TEMPLATE_MAX_SLOTS = 64,
};

enum slot_kind {
    SLOT_FIRST_TEXT,
    SLOT_SECOND_TEXT,
    SLOT_SPECIAL,
};

struct template_slot {
    enum slot_kind kind;
    uint8_t type_id;
    uint32_t id; /* These two are a special token's. */
    const char *text;
};

struct token_template {
    struct template_slot slots[TEMPLATE_MAX_SLOTS];
    size_t count;
};

struct post_processor {
    struct token_template single;
    struct token_template pair;
    bool has_template;
    bool trim_offsets;     /* Offsets leave out a token's outer spaces, */
    bool add_prefix_space; /* but for one that the tokeniser put before the text. */
};

status *post_processor_load(struct post_processor *processor, const struct fields *file, struct arena *arena);

size_t token_template_count(const struct token_template *template, enum slot_kind kind);
