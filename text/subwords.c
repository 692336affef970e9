#include "text/subwords.h"

#include "base/arithmetic.h"
#include "base/array.h"

#include <stdio.h>
#include <string.h>

status *subword_model_build_vocabulary(struct subword_model *model, struct trie_builder *builder,
                                       size_t max_piece_bytes, struct arena *arena)
{
    if (builder->longest_bytes > max_piece_bytes)
        return TOO_LARGE("a piece may have at most %zu bytes", max_piece_bytes);
    model->size = builder->count;
    return trie_build(builder, arena, &model->vocabulary);
}

status *subword_model_read_vocabulary(struct subword_model *model, const struct fields *fields,
                                      size_t max_piece_bytes, struct arena *arena)
{
    SCOPED_FINI(trie_builder_fini) struct trie_builder builder = { 0 };
    SCOPED_FINI(text_fini) struct text piece = { 0 };
    struct json_reader reader;
    int64_t id;

    TRY(field_value(fields, "vocab", &reader));
    for (struct json_object object = { 0 };;) {
        TRY(json_next_member_text(&reader, &object, &piece));
        if (object.ended)
            break;
        TRY(json_read_integer(&reader, 0, MAX_TOKEN_ID, &id));
        TRY(trie_builder_add(&builder, &piece, id));
        model->id_end = MAX(model->id_end, id + 1);
    }
    TRY(subword_model_build_vocabulary(model, &builder, max_piece_bytes, arena));
    if (field_exists(fields, "unk_token")) {
        TRY(field_text(fields, "unk_token", &piece));
        model->unknown_id = trie_find(&model->vocabulary, piece.data, piece.length);
    }
    return NULL;
}

/* Old files do not say. */
static const char *infer_type(const struct fields *fields)
{
    if (field_exists(fields, "merges"))
        return "BPE";
    if (field_exists(fields, "max_input_chars_per_word"))
        return "WordPiece";
    return field_exists(fields, "unk_token") ? "WordLevel" : "Unigram";
}

static status *load_type(struct subword_model *model, const char *type, const struct fields *fields,
                         struct arena *arena)
{
    if (strcmp(type, "WordPiece") == 0)
        return wordpiece_load(model, fields, arena);
    if (strcmp(type, "Unigram") == 0)
        return unigram_load(model, fields, arena);
    if (strcmp(type, "BPE") == 0)
        return bpe_load(model, fields, arena);
    return unsupported_type();
}

status *subword_model_load(struct subword_model *model, const struct fields *file, struct arena *arena)
{
    struct fields fields;
    bool byte_fallback = false;

    TRY(field_object(file, "model", &fields));

    const char *type = infer_type(&fields);

    if (field_exists(&fields, "type"))
        TRY_CONTEXT(field_name(&fields, "type", &type), "model");
    model->unknown_id = TRIE_NONE;
    TRY_CONTEXT(load_type(model, type, &fields, arena), "model: \"%s\"", type);
    TRY_CONTEXT(field_boolean(&fields, "byte_fallback", &byte_fallback), "model");
    for (unsigned byte = 0; byte < 256; byte++) {
        char piece[8];
        int length = snprintf(piece, sizeof piece, "<0x%02X>", byte);

        model->byte_ids[byte] = byte_fallback ? trie_find(&model->vocabulary, piece, length) : TRIE_NONE;
    }
    return NULL;
}

bool subword_model_has_bytes(const struct subword_model *model, const void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (model->byte_ids[((const uint8_t *)bytes)[i]] == TRIE_NONE)
            return false;
    }
    return true;
}

status *subword_model_require_unknown(const struct subword_model *model)
{
    REQUIRE(model->unknown_id != TRIE_NONE,
            "the vocabulary has no piece for part of this text, and no unknown token");
    return NULL;
}

status *subwords_add(struct subwords *subwords, uint32_t id, size_t start, size_t stop)
{
    TRY(ARRAY_RESERVE(subwords->items, subwords->capacity, subwords->count + 1));
    subwords->items[subwords->count++] = (struct subword){ id, start, stop };
    return NULL;
}

void subwords_fini(struct subwords *subwords)
{
    free(subwords->items);
    text_fini(&subwords->scratch[0]);
    text_fini(&subwords->scratch[1]);
}
