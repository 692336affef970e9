#include "text/added_tokens.h"

#include "base/arithmetic.h"
#include "base/array.h"
#include "text/unicode.h"

#include <string.h>
#include <utf8proc.h>

enum {
    MAX_ADDED_TOKENS = 1 << 18,
};

struct added_token {
    uint32_t id;
    bool single_word;
    bool lstrip;
    bool rstrip;
    bool special;
};

struct loader {
    struct added_tokens *tokens;
    const struct subword_model *model;
    const struct normalizer *normalizer;
    struct added_token *items;
    size_t capacity;
    uint32_t next_id;
    struct trie_builder raw;
    struct trie_builder normalized;
    struct text content;
    struct characters characters;
    struct normalizer_buffers buffers;
    struct work_limit limit;
};

static void loader_fini(struct loader *loader)
{
    free(loader->items);
    trie_builder_fini(&loader->raw);
    trie_builder_fini(&loader->normalized);
    text_fini(&loader->content);
    characters_fini(&loader->characters);
    normalizer_buffers_fini(&loader->buffers);
}

static status *check_length(const struct text *content)
{
    if (content->length > TRIE_MAX_SEARCHED_KEY_BYTES)
        return TOO_LARGE("a token may have at most %d bytes", TRIE_MAX_SEARCHED_KEY_BYTES);
    return text_status(content);
}

static status *normalize_content(struct loader *loader)
{
    TRY(characters_decode(&loader->characters, loader->content.data, 0, loader->content.length));

    struct span text = characters_span(&loader->characters);

    TRY(normalizer_apply(loader->normalizer, &loader->buffers, &loader->limit, &text));
    text_truncate(&loader->content, 0);
    for (size_t i = 0; i < text.count; i++) {
        uint8_t bytes[4];

        text_append(&loader->content, bytes, utf8proc_encode_char(text.items[i].code, bytes));
    }
    return check_length(&loader->content);
}

static status *read_token(struct loader *loader, const struct fields *fields)
{
    struct added_tokens *tokens = loader->tokens;
    struct text *content = &loader->content;
    struct added_token token = { 0 };

    TRY(field_boolean(fields, "single_word", &token.single_word));
    TRY(field_boolean(fields, "lstrip", &token.lstrip));
    TRY(field_boolean(fields, "rstrip", &token.rstrip));
    TRY(field_boolean(fields, "special", &token.special));

    bool normalized = !token.special;

    TRY(field_boolean(fields, "normalized", &normalized));
    TRY(field_text(fields, "content", content));
    TRY(check_length(content));
    if (!content->length)
        return NULL;
    if (tokens->count == MAX_ADDED_TOKENS)
        return TOO_LARGE("there are more than %d", MAX_ADDED_TOKENS);
    /* The reference numbers them itself, whatever their "id" says. */
    token.id = trie_find(&loader->model->vocabulary, content->data, content->length);
    if (token.id == TRIE_NONE)
        token.id = loader->next_id++;
    if (normalized)
        TRY(normalize_content(loader));
    tokens->cross_spaces |= token.rstrip || memchr(content->data, ' ', content->length);
    TRY(ARRAY_RESERVE(loader->items, loader->capacity, tokens->count + 1));
    loader->items[tokens->count] = token;
    return trie_builder_add(normalized ? &loader->normalized : &loader->raw, content, tokens->count++);
}

status *added_tokens_load(struct added_tokens *tokens, const struct fields *file,
                          const struct subword_model *model, const struct normalizer *normalizer,
                          struct arena *arena)
{
    SCOPED_FINI(loader_fini) struct loader loader = { tokens, model, normalizer, .next_id = model->size };
    struct json_reader reader;
    struct fields fields;

    if (field_exists(file, "added_tokens")) {
        TRY(field_value(file, "added_tokens", &reader));
        loader.limit = work_limit_for(MIN((size_t)(reader.end - reader.cursor), MIB));
        JSON_FOR_EACH_ITEM(&reader) {
            TRY(fields_read(&reader, &fields));
            TRY(read_token(&loader, &fields));
        }
    }
    TRY_ALLOC(tokens->items = arena_copy(arena, loader.items, tokens->count * sizeof *loader.items));
    TRY(trie_build(&loader.raw, arena, &tokens->raw));
    return trie_build(&loader.normalized, arena, &tokens->normalized);
}

bool added_tokens_is_special(const struct added_tokens *tokens, uint32_t id)
{
    for (size_t i = 0; i < tokens->count; i++) {
        if (tokens->items[i].id == id)
            return tokens->items[i].special;
    }
    return false;
}

/* False beyond either end. */
static bool has_class(struct span text, size_t index, unsigned classes)
{
    return index < text.count && unicode_is(text.items[index].code, classes);
}

bool added_tokens_next(const struct added_tokens *tokens, const struct trie *trie, struct span text,
                       struct added_match *match)
{
    while (match->searched < text.count) {
        size_t start = match->searched;
        uint32_t index;
        size_t stop = start + trie_longest(trie, TRIE_ROOT, span_slice(text, start, text.count), &index);

        match->searched = MAX(stop, start + 1);
        if (stop == start)
            continue;

        const struct added_token *token = &tokens->items[index];

        if (token->single_word &&
            (has_class(text, start - 1, UNICODE_WORD) || has_class(text, stop, UNICODE_WORD)))
            continue;
        if (token->lstrip) {
            start = MAX(start, match->stop);
            while (start > match->stop && has_class(text, start - 1, UNICODE_SPACE))
                start--;
        }
        if (token->rstrip) {
            stop = MAX(stop, match->stop);
            while (has_class(text, stop, UNICODE_SPACE))
                stop++;
        }
        if (start < stop) {
            *match = (struct added_match){ token->id, start, stop, match->searched };
            return true;
        }
    }
    return false;
}
