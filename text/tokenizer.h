/* Text to token ids, as Hugging Face's `tokenizers` does it from the same tokenizer.json. A tokeniser never
 * changes after its load, so any threads may use it at once. Loading and encoding take time in proportion
 * to their input: keep them off the loop. docs/developing/tokenizers.md lists components and limits. */
#pragma once

#include "base/status.h"

#include <stdint.h>

enum {
    TOKENIZER_MAX_FILE_BYTES = 64 << 20,
    TOKENIZER_MAX_TEXT_BYTES = 2 << 20,
};

struct tokenizer;

/* Keeps no pointer into `json`, and ignores its padding and truncation. `lowercase` is the folder's
 * do_lower_case. A component that we lack is STATUS_UNSUPPORTED, and the message names it. */
status *tokenizer_new(const char *json, size_t bytes, bool lowercase, struct tokenizer **out_tokenizer);
void tokenizer_free(struct tokenizer *tokenizer);
DEFINE_SCOPED(struct tokenizer *, tokenizer_free)

/* The memory that it holds, but for compiled regular expressions. */
size_t tokenizer_bytes(const struct tokenizer *tokenizer);

/* Need not be terminated, and may hold NULs. */
struct tokenizer_text {
    const char *data;
    size_t bytes;
};

struct tokenizer_input {
    struct tokenizer_text texts[2];
    bool is_pair;
    bool omit_special_tokens;
    bool truncate_left;
    size_t max_tokens; /* Special tokens included; 0 for no limit. */
};

struct token {
    uint32_t id;
    uint32_t start; /* [start, stop) are its bytes in its own text. Both are 0 for a special token. */
    uint32_t stop;
    uint8_t type_id;
    bool special; /* Put in by the template. A "[SEP]" in the text has the same id, but is not special. */
};

/* Zeroed storage is an empty encoding. */
struct encoding {
    struct token *tokens;
    size_t count; /* Can be 0, for an empty text and a tokeniser without special tokens. */
    size_t capacity;
    bool truncated;
};

void encoding_fini(struct encoding *encoding);

/* Replaces what `out_encoding` held. Fails on invalid UTF-8, on a text or a regular expression beyond its
 * limits, and on a max_tokens too small for the special tokens. */
status *tokenizer_encode(const struct tokenizer *tokenizer, const struct tokenizer_input *input,
                         struct encoding *out_encoding);

/* "[CLS]" or the like, for a special token of a single text. */
const char *tokenizer_special_text(const struct tokenizer *tokenizer, uint32_t id);

/* How many tokens at the start of prompt + text count as the prompt's: see pooling_apply(). */
status *tokenizer_count_prompt(const struct tokenizer *tokenizer, struct tokenizer_text prompt,
                               size_t max_tokens, size_t *out_count);
