/* A text passes through: the added tokens that match raw text, the normaliser, the other added tokens, the
 * pre-tokeniser, the subword model, truncation, and the template. */
#include "text/tokenizer.h"

#include "base/arithmetic.h"
#include "base/array.h"
#include "text/added_tokens.h"
#include "text/post_processor.h"
#include "text/pre_tokenizer.h"
#include "text/unicode.h"

#include <string.h>

enum {
    CHUNK_BYTES = 1024,
    MAX_TOKENS = 8 << 20,
    BYTE_LEVEL_SPACE = 0x120,
};

struct tokenizer {
    struct arena arena;
    struct normalizer normalizer;
    struct pre_tokenizer pre_tokenizer;
    struct subword_model model;
    struct added_tokens added;
    struct post_processor post_processor;
    bool cuts_at_spaces; /* Cutting a text before a space changes no token, so its rest can stay unread. */
};

static status *load(struct tokenizer *tokenizer, struct json_reader *reader, bool lowercase)
{
    struct arena *arena = &tokenizer->arena;
    struct fields file;

    json_accept(reader, "\ufeff");
    TRY(fields_read(reader, &file));
    TRY(json_expect_end(reader));
    tokenizer->normalizer.arena = arena;
    TRY(normalizer_load(&tokenizer->normalizer, &file, lowercase));
    TRY(pre_tokenizer_load(&tokenizer->pre_tokenizer, &file, arena));
    TRY(post_processor_load(&tokenizer->post_processor, &file, arena));
    TRY(subword_model_load(&tokenizer->model, &file, arena));
    TRY_CONTEXT(added_tokens_load(&tokenizer->added, &file, &tokenizer->model, &tokenizer->normalizer, arena),
                "added_tokens");
    tokenizer->cuts_at_spaces = normalizer_is_local(&tokenizer->normalizer) &&
                                !tokenizer->added.cross_spaces &&
                                pre_tokenizer_drops_spaces(&tokenizer->pre_tokenizer);
    return NULL;
}

status *tokenizer_new(const char *json, size_t bytes, bool lowercase, struct tokenizer **out_tokenizer)
{
    SCOPED(tokenizer_free) struct tokenizer *tokenizer = NULL;
    SCOPED_FINI(arena_fini) struct arena names = { .limit_bytes = TOKENIZER_MAX_FILE_BYTES };
    struct json_reader reader = json_reader_over(json, bytes, &names);

    if (bytes > TOKENIZER_MAX_FILE_BYTES)
        return TOO_LARGE("a tokeniser's file may have at most %d bytes", TOKENIZER_MAX_FILE_BYTES);
    TRY(require_utf8(json, bytes));
    TRY_ALLOC(tokenizer = calloc(1, sizeof *tokenizer));
    TRY(load(tokenizer, &reader, lowercase));
    *out_tokenizer = TAKE(tokenizer);
    return NULL;
}

void tokenizer_free(struct tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    normalizer_fini(&tokenizer->normalizer);
    pre_tokenizer_fini(&tokenizer->pre_tokenizer);
    arena_fini(&tokenizer->arena);
    free(tokenizer);
}

size_t tokenizer_bytes(const struct tokenizer *tokenizer)
{
    return sizeof *tokenizer + tokenizer->arena.bytes;
}

/* A token of one text, before truncation. */
struct found_token {
    uint32_t id;
    uint32_t start;
    uint32_t stop;
    uint32_t leading_spaces; /* Counted only if offsets are trimmed. */
    uint32_t trailing_spaces;
};

struct found_tokens {
    struct found_token *items;
    size_t count;
    size_t capacity;
};

struct encoder {
    const struct tokenizer *tokenizer;
    struct found_tokens texts[2];
    struct found_tokens *found; /* Of the text in hand. */
    size_t enough;              /* The search ends at the first word after so many tokens. */
    struct work_limit limit;
    struct characters raw;
    struct normalizer_buffers buffers;
    struct word_sink sink;
    struct subwords subwords;
};

static void encoder_fini(struct encoder *encoder)
{
    free(encoder->texts[0].items);
    free(encoder->texts[1].items);
    characters_fini(&encoder->raw);
    normalizer_buffers_fini(&encoder->buffers);
    word_sink_fini(&encoder->sink);
    subwords_fini(&encoder->subwords);
}

static bool is_trimmed(struct character character)
{
    return character.code == BYTE_LEVEL_SPACE || unicode_is(character.code, UNICODE_SPACE);
}

static status *add_token(struct encoder *encoder, uint32_t id, struct span text)
{
    struct found_tokens *found = encoder->found;
    struct found_token token = { id, text.items[0].start, text.items[text.count - 1].stop };

    if (encoder->tokenizer->post_processor.trim_offsets) {
        size_t most = MIN(text.count, TRIE_MAX_SEARCHED_KEY_BYTES);

        while (token.leading_spaces < most && is_trimmed(text.items[token.leading_spaces]))
            token.leading_spaces++;
        while (token.trailing_spaces < most && is_trimmed(text.items[text.count - 1 - token.trailing_spaces]))
            token.trailing_spaces++;
    }
    if (found->count == MAX_TOKENS)
        return TOO_LARGE("a text may have at most %d tokens", MAX_TOKENS);
    TRY(ARRAY_RESERVE(found->items, found->capacity, MAX(found->count + 1, 64)));
    found->items[found->count++] = token;
    encoder->sink.satisfied = found->count > encoder->enough;
    return NULL;
}

static status *encode_word(struct word_sink *sink, struct span word)
{
    struct encoder *encoder = CONTAINER_OF(sink, struct encoder, sink);
    const struct subword_model *model = &encoder->tokenizer->model;

    encoder->subwords.count = 0;
    TRY(model->cut(model, word, &encoder->subwords));
    for (size_t i = 0; i < encoder->subwords.count && !sink->satisfied; i++) {
        struct subword piece = encoder->subwords.items[i];

        TRY(add_token(encoder, piece.id, span_slice(word, piece.start, piece.stop)));
    }
    return NULL;
}

/* Takes the added tokens that are in `trie`, and gives what lies between them to `encode_rest`. */
static status *encode_added(struct encoder *encoder, const struct trie *trie, struct span text,
                            status *(*encode_rest)(struct encoder *, struct span))
{
    for (struct added_match match = { 0 }; !encoder->sink.satisfied;) {
        size_t done = match.stop;
        bool matched = added_tokens_next(&encoder->tokenizer->added, trie, text, &match);
        size_t rest_stop = matched ? match.start : text.count;

        if (done < rest_stop)
            TRY(encode_rest(encoder, span_slice(text, done, rest_stop)));
        if (!matched)
            break;
        TRY(add_token(encoder, match.id, span_slice(text, match.start, match.stop)));
    }
    return NULL;
}

static status *encode_normalized(struct encoder *encoder, struct span text)
{
    return pre_tokenizer_apply(&encoder->tokenizer->pre_tokenizer, text, &encoder->sink);
}

static status *encode_raw(struct encoder *encoder, struct span text)
{
    TRY(normalizer_apply(&encoder->tokenizer->normalizer, &encoder->buffers, &encoder->limit, &text));
    return encode_added(encoder, &encoder->tokenizer->added.normalized, text, encode_normalized);
}

/* A chunk ends between a letter and a space, where no added token can have swallowed a run of spaces. */
static size_t chunk_stop(const struct tokenizer *tokenizer, struct tokenizer_text text, size_t start)
{
    for (size_t stop = start + CHUNK_BYTES; tokenizer->cuts_at_spaces && stop < text.bytes; stop++) {
        if (text.data[stop] == ' ' && text.data[stop - 1] >= 'a' && text.data[stop - 1] <= 'z')
            return stop;
    }
    return text.bytes;
}

static status *encode_text(struct encoder *encoder, struct tokenizer_text text)
{
    if (text.bytes > TOKENIZER_MAX_TEXT_BYTES)
        return TOO_LARGE("a text may have at most %d bytes, and this has %zu", TOKENIZER_MAX_TEXT_BYTES,
                         text.bytes);
    TRY(require_utf8(text.data, text.bytes));
    encoder->found->count = 0;
    encoder->limit = work_limit_for(text.bytes);
    encoder->sink.satisfied = false;
    for (size_t start = 0, stop; start < text.bytes && !encoder->sink.satisfied; start = stop) {
        stop = chunk_stop(encoder->tokenizer, text, start);
        TRY(characters_decode(&encoder->raw, text.data, start, stop));
        TRY(encode_added(encoder, &encoder->tokenizer->added.raw, characters_span(&encoder->raw),
                         encode_raw));
    }
    return NULL;
}

static status *encode_texts(struct encoder *encoder, const struct tokenizer_input *input, size_t enough)
{
    encoder->enough = enough;
    encoder->found = &encoder->texts[0];
    if (!input->is_pair)
        return encode_text(encoder, input->texts[0]);
    TRY_CONTEXT(encode_text(encoder, input->texts[0]), "the first text");
    encoder->found = &encoder->texts[1];
    return status_context(encode_text(encoder, input->texts[1]), "the second text");
}

/* The shorter text stays whole if it fits in half of the room, and the longer takes the rest. */
static void share_room(const struct found_tokens texts[2], size_t room, size_t out_kept[2])
{
    int shorter = texts[0].count > texts[1].count;

    out_kept[shorter] = MIN(texts[shorter].count, room / 2);
    out_kept[!shorter] = MIN(texts[!shorter].count, room - out_kept[shorter]);
}

/* Moves by characters, so that an offset never falls inside one. */
static void trim_offsets(const char *text, struct found_token *token)
{
    for (uint32_t i = 0; i < token->leading_spaces && token->start < token->stop; i++) {
        const char *cursor = text + token->start;

        token->start += code_bytes(next_code(&cursor));
    }
    for (uint32_t left = token->trailing_spaces; left > 0 && token->start < token->stop;)
        left -= (text[--token->stop] & 0xc0) != 0x80;
}

static void fill_template(const struct encoder *encoder, const struct tokenizer_input *input,
                          const struct token_template *template, const size_t kept[2], struct encoding *out)
{
    bool add_prefix_space = encoder->tokenizer->post_processor.add_prefix_space;

    for (const struct template_slot *slot = template->slots; slot < template->slots + template->count;
         slot++) {
        if (slot->kind == SLOT_SPECIAL) {
            if (!input->omit_special_tokens)
                out->tokens[out->count++] =
                    (struct token){ slot->id, .type_id = slot->type_id, .special = true };
            continue;
        }

        const struct found_tokens *text = &encoder->texts[slot->kind];
        size_t first = input->truncate_left ? text->count - kept[slot->kind] : 0;

        for (size_t i = 0; i < kept[slot->kind]; i++) {
            struct found_token token = text->items[first + i];

            if (add_prefix_space && (i == 0 || token.start == 0) && token.leading_spaces == 1)
                token.leading_spaces = 0;
            trim_offsets(input->texts[slot->kind].data, &token);
            out->tokens[out->count++] = (struct token){ token.id, token.start, token.stop, slot->type_id };
        }
    }
}

status *tokenizer_encode(const struct tokenizer *tokenizer, const struct tokenizer_input *input,
                         struct encoding *out_encoding)
{
    SCOPED_FINI(encoder_fini) struct encoder encoder = { tokenizer, .sink = { encode_word, &encoder.limit } };
    const struct token_template *template =
        input->is_pair ? &tokenizer->post_processor.pair : &tokenizer->post_processor.single;
    size_t specials = input->omit_special_tokens ? 0 : token_template_count(template, SLOT_SPECIAL);
    size_t room = input->max_tokens ? input->max_tokens - specials : SIZE_MAX;
    size_t kept[2];

    out_encoding->count = 0;
    REQUIRE(!input->max_tokens || input->max_tokens >= specials,
            "a limit of %zu tokens has no room for the %zu special ones", input->max_tokens, specials);
    TRY(encode_texts(&encoder, input, input->truncate_left ? SIZE_MAX : room));
    /* The odd token goes to the longer text, and only their whole lengths say which that is. */
    if (room % 2 && encoder.texts[0].count > encoder.enough && encoder.texts[1].count > encoder.enough)
        TRY(encode_texts(&encoder, input, SIZE_MAX));
    share_room(encoder.texts, room, kept);
    out_encoding->truncated = encoder.texts[0].count + encoder.texts[1].count > room;
    TRY(ARRAY_RESERVE(out_encoding->tokens, out_encoding->capacity, specials + kept[0] + kept[1]));
    fill_template(&encoder, input, template, kept, out_encoding);
    return NULL;
}

const char *tokenizer_special_text(const struct tokenizer *tokenizer, uint32_t id)
{
    const struct token_template *template = &tokenizer->post_processor.single;

    for (size_t i = 0; i < template->count; i++)
        if (template->slots[i].kind == SLOT_SPECIAL && template->slots[i].id == id)
            return template->slots[i].text;
    return "";
}

void encoding_fini(struct encoding *encoding)
{
    free(encoding->tokens);
    *encoding = (struct encoding){ 0 };
}

status *tokenizer_count_prompt(const struct tokenizer *tokenizer, struct tokenizer_text prompt,
                               size_t max_tokens, size_t *out_count)
{
    SCOPED_FINI(encoding_fini) struct encoding encoding = { 0 };

    *out_count = 0;
    if (!prompt.bytes)
        return NULL;
    TRY(tokenizer_encode(tokenizer, &(struct tokenizer_input){ { prompt }, .max_tokens = max_tokens },
                         &encoding));
    if (encoding.count) {
        struct token last = encoding.tokens[encoding.count - 1];

        *out_count = encoding.count - (last.special || added_tokens_is_special(&tokenizer->added, last.id));
    }
    return NULL;
}
