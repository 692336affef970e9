/* What makes a served model take text: its hub folder's tokeniser and description, and which of the graph's
 * ports mean what. It never changes once it is bound, so any threads may use it. */
#pragma once

#include "engine/engine.h"
#include "text/description.h"
#include "text/tokenizer.h"

/* An older model has only vocab.txt at the top, and the exporter's tokeniser beside the graph. */
#define HUB_TOKENIZER "tokenizer.json"
#define HUB_EXPORTED_TOKENIZER "onnx/tokenizer.json"

enum {
    TEXT_DEFAULT_MAX_TOKENS = 8192, /* For a folder whose files give no limit. */
};

/* Sets of kinds, for choosing a model when a request names none. */
enum {
    TEXT_KINDS_BROKEN = 1 << (TEXT_CLASSIFIER + 1), /* It has a tokeniser, and yet takes no text. */
    TEXT_KINDS_UNKNOWN = TEXT_KINDS_BROKEN << 1,    /* It has a tokeniser, and has never been loaded. */
};

#define TEXT_KINDS_OF(kind) (1U << (kind))

enum text_input_role {
    TEXT_INPUT_OMITTED,
    TEXT_INPUT_IDS,
    TEXT_INPUT_MASK,
    TEXT_INPUT_TYPE_IDS,
    TEXT_INPUT_POSITIONS,
    TEXT_INPUT_EMPTY_PAST,
};

struct text_model {
    status *failure; /* Why it takes no text. Then nothing below may be used. */
    struct tokenizer *tokenizer;
    struct text_description *description;
    size_t max_tokens;
    size_t fixed_tokens; /* Not 0 if the graph takes only this length, so that a text must be padded. */

    enum text_input_role *roles; /* For each input of the graph. */
    bool *wanted;                /* For each output; only `output` is. */
    size_t output;
    bool is_pooled; /* The graph gives a vector for the text, and not one for each token. */

    size_t charged_bytes;
};

/* Both fail only for want of memory. What is wrong with the folder or the graph becomes `failure`, so that
 * the model still serves tensors. They take time: keep them off the loop. */
status *text_model_read(const struct hub_files *files, struct text_model **out_text);
status *text_model_bind(struct text_model *text, const struct model_info *info);

void text_model_free(struct text_model *text);
DEFINE_SCOPED(struct text_model *, text_model_free)

/* "embedder", "reranker" or "classifier". */
const char *text_kind_name(enum text_model_kind kind);

/* These two accept NULL, which is a model without a tokeniser. The check fails unless it is of `kinds`. */
unsigned text_model_kinds(const struct text_model *text);
status *text_model_check(const struct text_model *text, unsigned kinds);

/* "an embedder", "a reranker or a classifier" and so on. */
struct text_kinds_text {
    char text[64];
} text_kinds_text(unsigned kinds);

/* For a `struct hub_files`: the content of a regular file. */
status *hub_file_read(int fd, size_t limit_bytes, struct text *out_content);
