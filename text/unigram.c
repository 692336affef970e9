/* Unigram takes the cut whose pieces have the highest sum of scores, by Viterbi's algorithm. */
#include "text/subwords.h"

#include "base/array.h"
#include "base/decimal.h"

#include <math.h>
#include <string.h>
#include <utf8proc.h>

enum {
    UNKNOWN_PENALTY = 10,
};

/* The best cut of the characters before some position, by its last piece. */
struct path {
    double score;
    uint32_t id;
    uint32_t length; /* 0 until there is one. */
};

static void offer(struct path *paths, size_t start, size_t stop, uint32_t id, double score)
{
    score += paths[start].score;
    if (!paths[stop].length || score > paths[stop].score)
        paths[stop] = (struct path){ score, id, stop - start };
}

static void find_paths(const struct subword_model *model, struct span word, struct path *paths)
{
    for (size_t start = 0; start < word.count; start++) {
        uint32_t node = TRIE_ROOT;

        for (size_t i = start; i < word.count && node != TRIE_NONE; i++) {
            node = trie_child(&model->vocabulary, node, word.items[i].code);

            uint32_t id = trie_value(&model->vocabulary, node);

            if (id != TRIE_NONE)
                offer(paths, start, i + 1, id, model->unigram.scores[id]);
            else if (i == start)
                offer(paths, start, i + 1, model->unknown_id, model->unigram.unknown_score);
        }
    }
}

/* Adds a run of unknown characters, last token first. */
static status *add_unknown(const struct subword_model *model, struct span word, size_t start, size_t stop,
                           struct subwords *out)
{
    const struct trie *vocabulary = &model->vocabulary;
    uint32_t id =
        trie_value(vocabulary, trie_walk_span(vocabulary, TRIE_ROOT, span_slice(word, start, stop)));
    size_t count_before = out->count;

    if (id != TRIE_NONE)
        return subwords_add(out, id, start, stop);
    for (size_t i = stop; i-- > start;) {
        uint8_t bytes[4];
        size_t length = utf8proc_encode_char(word.items[i].code, bytes);

        if (!subword_model_has_bytes(model, bytes, length)) {
            TRY(subword_model_require_unknown(model));
            out->count = count_before;
            return subwords_add(out, model->unknown_id, start, stop);
        }
        while (length-- > 0)
            TRY(subwords_add(out, model->byte_ids[bytes[length]], start, stop));
    }
    return NULL;
}

static status *cut(const struct subword_model *model, struct span word, struct subwords *out)
{
    size_t bytes = (word.count + 1) * sizeof(struct path);
    struct path *paths;

    TRY_ALLOC(paths = (struct path *)text_reserve(&out->scratch[0], bytes));
    memset(paths, 0, bytes);
    find_paths(model, word, paths);
    for (size_t stop = word.count, start = stop; stop > 0; stop = start) {
        while (start > 0 && paths[start].id == model->unknown_id)
            start -= paths[start].length;
        if (start < stop) {
            TRY(add_unknown(model, word, start, stop, out));
        } else {
            start -= paths[stop].length;
            TRY(subwords_add(out, paths[stop].id, start, stop));
        }
    }
    for (size_t i = 0; i < out->count / 2; i++) {
        struct subword early = out->items[i];

        out->items[i] = out->items[out->count - 1 - i];
        out->items[out->count - 1 - i] = early;
    }
    return NULL;
}

/* Rounds twice, as the reference's JSON parser does: the last bit decides between cuts that would tie. */
static status *read_score(struct json_reader *reader, double *out_score)
{
    struct decimal number;

    json_peek(reader);

    const char *after = decimal_scan(reader->cursor, reader->end, &number);

    if (!after || number.special)
        return json_unexpected(reader, "a score");
    reader->cursor = after;

    double scale = pow(10, abs(number.exponent));
    double magnitude = number.exponent < 0 ? (double)number.digits / scale : (double)number.digits * scale;

    *out_score = number.negative ? -magnitude : magnitude;
    return NULL;
}

static status *read_entry(struct json_reader *reader, struct text *out_piece, double *out_score)
{
    static const char expected[] = "a piece and its score";

    if (!json_accept(reader, "["))
        return json_unexpected(reader, expected);
    TRY(json_read_text(reader, out_piece));
    if (!json_accept(reader, ","))
        return json_unexpected(reader, expected);
    TRY(read_score(reader, out_score));
    return json_accept(reader, "]") ? NULL : json_unexpected(reader, "']'");
}

status *unigram_load(struct subword_model *model, const struct fields *fields, struct arena *arena)
{
    SCOPED_FINI(trie_builder_fini) struct trie_builder builder = { 0 };
    SCOPED_FINI(text_fini) struct text piece = { 0 };
    SCOPED(free) double *scores = NULL;
    size_t capacity = 0;
    double lowest = INFINITY;
    int64_t unknown_id = TRIE_NONE;
    struct json_reader reader;

    TRY(field_value(fields, "vocab", &reader));
    JSON_FOR_EACH_ITEM(&reader) {
        TRY(ARRAY_RESERVE(scores, capacity, builder.count + 1));
        TRY(read_entry(&reader, &piece, &scores[builder.count]));
        lowest = fmin(lowest, scores[builder.count]);
        TRY(trie_builder_add(&builder, &piece, builder.count));
    }
    REQUIRE(builder.count, "the vocabulary is empty");
    TRY(field_integer(fields, "unk_id", (int64_t)builder.count - 1, &unknown_id));
    TRY_ALLOC(model->unigram.scores = arena_copy(arena, scores, builder.count * sizeof *scores));
    model->unigram.unknown_score = lowest - UNKNOWN_PENALTY;
    model->unknown_id = unknown_id;
    model->cut = cut;
    return subword_model_build_vocabulary(model, &builder, TRIE_MAX_SEARCHED_KEY_BYTES, arena);
}
