/* WordPiece takes the longest piece that fits, again and again. If none does, the whole word is unknown. */
#include "text/subwords.h"

static status *cut(const struct subword_model *model, struct span word, struct subwords *out)
{
    size_t start = 0;

    while (start < word.count && word.count <= (size_t)model->wordpiece.max_word_characters) {
        uint32_t id;
        size_t length =
            trie_longest(&model->vocabulary, start ? model->wordpiece.continuation_node : TRIE_ROOT,
                         span_slice(word, start, word.count), &id);

        if (!length)
            break;
        TRY(subwords_add(out, id, start, start + length));
        start += length;
    }
    if (start == word.count)
        return NULL;
    TRY(subword_model_require_unknown(model));
    out->count = 0;
    return subwords_add(out, model->unknown_id, 0, word.count);
}

status *wordpiece_load(struct subword_model *model, const struct fields *fields, struct arena *arena)
{
    SCOPED_FINI(text_fini) struct text prefix = { 0 };

    model->cut = cut;
    model->wordpiece.max_word_characters = 100;
    TRY(field_integer(fields, "max_input_chars_per_word", INT64_MAX, &model->wordpiece.max_word_characters));
    TRY(field_text(fields, "continuing_subword_prefix", &prefix));
    TRY(subword_model_read_vocabulary(model, fields, TRIE_MAX_SEARCHED_KEY_BYTES, arena));
    model->wordpiece.continuation_node = trie_walk(&model->vocabulary, TRIE_ROOT, prefix.data, prefix.length);
    return NULL;
}
