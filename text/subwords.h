/* The "model" of tokenizer.json, which cuts a word into the pieces of a vocabulary. */
#pragma once

#include "text/fields.h"
#include "text/trie.h"

/* A token, and the characters [start, stop) of the word that it covers. */
struct subword {
    uint32_t id;
    uint32_t start;
    uint32_t stop;
};

/* The cut of one word. Its memory serves the next. Zeroed storage is empty. */
struct subwords {
    struct subword *items;
    size_t count;
    size_t capacity;
    struct text scratch[2];
};

struct subword_model {
    status *(*cut)(const struct subword_model *model, struct span word, struct subwords *out);
    struct trie vocabulary; /* To ids. */
    uint32_t size;
    uint32_t id_end;
    uint32_t unknown_id; /* Or TRIE_NONE, like a byte id. */
    uint32_t byte_ids[256];
    union {
        struct {
            int64_t max_word_characters;
            uint32_t continuation_node; /* Of the pieces that do not start a word. */
        } wordpiece;
        struct {
            const double *scores;
            double unknown_score;
        } unigram;
        struct {
            const struct merge *merges;   /* Sorted by their pair. */
            const uint32_t *first_merges; /* By the left id. */
            const char *prefix;
            const char *suffix;
            bool names_unknown; /* If not, an unknown character is dropped. */
            bool fuse_unknown;
            bool ignore_merges;
        } bpe;
    };
};

status *subword_model_load(struct subword_model *model, const struct fields *file, struct arena *arena);
void subwords_fini(struct subwords *subwords);

/* The rest serves the three kinds of model. */

status *wordpiece_load(struct subword_model *model, const struct fields *fields, struct arena *arena);
status *unigram_load(struct subword_model *model, const struct fields *fields, struct arena *arena);
status *bpe_load(struct subword_model *model, const struct fields *fields, struct arena *arena);

/* Reads a "vocab" that maps pieces to ids, and the "unk_token". */
status *subword_model_read_vocabulary(struct subword_model *model, const struct fields *fields,
                                      size_t max_piece_bytes, struct arena *arena);
status *subword_model_build_vocabulary(struct subword_model *model, struct trie_builder *builder,
                                       size_t max_piece_bytes, struct arena *arena);

/* Whether the model falls back to <0xNN> pieces, and has one for each of these bytes. */
bool subword_model_has_bytes(const struct subword_model *model, const void *bytes, size_t count);
status *subword_model_require_unknown(const struct subword_model *model);

status *subwords_add(struct subwords *subwords, uint32_t id, size_t start, size_t stop);
