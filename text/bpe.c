/* Byte-pair encoding starts from characters, and merges the pair of neighbours that has the lowest rank, the
 * leftmost first. Symbols form a linked list and candidates a heap, since one word can be the whole text. */
#include "text/subwords.h"

#include "base/arithmetic.h"
#include "base/array.h"

#include <string.h>
#include <utf8proc.h>

enum {
    MAX_AFFIX_BYTES = 16,
};

struct merge {
    uint32_t left;
    uint32_t right;
    uint32_t rank;
    uint32_t id;
};

struct symbol {
    uint32_t id;
    uint32_t bytes; /* 0 once it is merged into its left neighbour. */
    int32_t previous;
    int32_t next; /* Or -1, like previous. */
};

struct word {
    const struct subword_model *model;
    struct text *storage; /* Of the symbols. */
    struct symbol *symbols;
    int32_t count;
    uint64_t *heap; /* A rank, then a position. */
    size_t heap_count;
};

static status *add_symbol(struct word *word, uint32_t id, size_t bytes)
{
    if (word->count == CHARACTERS_MAX)
        return TOO_LARGE("the tokeniser makes more than %d symbols of one word", CHARACTERS_MAX);
    text_append(word->storage, &(struct symbol){ id, bytes, word->count - 1, word->count + 1 },
                sizeof(struct symbol));
    word->count++;
    return text_status(word->storage);
}

static status *flush_unknown(struct word *word, size_t *unknown_bytes)
{
    size_t bytes = *unknown_bytes;

    *unknown_bytes = 0;
    return bytes ? add_symbol(word, word->model->unknown_id, bytes) : NULL;
}

/* A character with the affixes that its place in the word calls for. */
static size_t spell(const struct subword_model *model, struct span text, size_t index, char *out)
{
    char *end = index > 0 ? stpcpy(out, model->bpe.prefix) : out;

    end += utf8proc_encode_char(text.items[index].code, (uint8_t *)end);
    return (index + 1 == text.count ? stpcpy(end, model->bpe.suffix) : end) - out;
}

static status *add_characters(struct word *word, struct span text)
{
    const struct subword_model *model = word->model;
    size_t unknown_bytes = 0;

    for (size_t i = 0; i < text.count; i++) {
        char piece[2 * MAX_AFFIX_BYTES + 5];
        size_t length = spell(model, text, i, piece);
        uint32_t id = trie_find(&model->vocabulary, piece, length);

        if (id != TRIE_NONE) {
            TRY(flush_unknown(word, &unknown_bytes));
            TRY(add_symbol(word, id, code_bytes(text.items[i].code)));
        } else if (subword_model_has_bytes(model, piece, length)) {
            /* These overtake an unknown token that is being held back, as they do in the reference. */
            for (size_t byte = 0; byte < length; byte++)
                TRY(add_symbol(word, model->byte_ids[(uint8_t)piece[byte]], 1));
        } else if (model->bpe.names_unknown) {
            TRY(subword_model_require_unknown(model));
            if (!model->bpe.fuse_unknown)
                TRY(flush_unknown(word, &unknown_bytes));
            unknown_bytes += code_bytes(text.items[i].code);
        }
    }
    return flush_unknown(word, &unknown_bytes);
}

static const struct merge *find_merge(const struct word *word, int32_t position)
{
    if (position < 0 || !word->symbols[position].bytes || word->symbols[position].next < 0)
        return NULL;

    const struct symbol *symbol = &word->symbols[position];
    const uint32_t *first = &word->model->bpe.first_merges[symbol->id];
    const struct merge *merge = &word->model->bpe.merges[first[0]];
    uint32_t right = word->symbols[symbol->next].id;
    uint32_t count = first[1] - first[0];

    /* Finds the last of equal pairs, which is the one that counts. */
    for (; count > 1; count -= count / 2)
        merge += merge[count / 2].right <= right ? count / 2 : 0;
    return count && merge->right == right ? merge : NULL;
}

static void push_candidate(struct word *word, int32_t position)
{
    const struct merge *merge = find_merge(word, position);

    if (!merge)
        return;

    uint64_t key = (uint64_t)merge->rank << 32 | (uint32_t)position;
    size_t hole = word->heap_count++;

    for (; hole > 0 && word->heap[(hole - 1) / 2] > key; hole = (hole - 1) / 2)
        word->heap[hole] = word->heap[(hole - 1) / 2];
    word->heap[hole] = key;
}

static uint64_t pop_candidate(struct word *word)
{
    uint64_t top = word->heap[0];
    uint64_t last = word->heap[--word->heap_count];
    size_t hole = 0;

    for (size_t child = 1; child < word->heap_count; hole = child, child = 2 * child + 1) {
        child += child + 1 < word->heap_count && word->heap[child + 1] < word->heap[child];
        if (word->heap[child] >= last)
            break;
        word->heap[hole] = word->heap[child];
    }
    word->heap[hole] = last;
    return top;
}

static void merge_symbols(struct word *word)
{
    for (int32_t i = 0; i < word->count; i++)
        push_candidate(word, i);
    while (word->heap_count) {
        uint64_t candidate = pop_candidate(word);
        int32_t position = (int32_t)(uint32_t)candidate;
        const struct merge *merge = find_merge(word, position);

        if (!merge || merge->rank != candidate >> 32)
            continue;

        struct symbol *left = &word->symbols[position];
        struct symbol *right = &word->symbols[left->next];

        *left = (struct symbol){ merge->id, left->bytes + right->bytes, left->previous, right->next };
        right->bytes = 0;
        if (left->next >= 0)
            word->symbols[left->next].previous = position;
        push_candidate(word, left->previous);
        push_candidate(word, position);
    }
}

/* Symbols are measured in bytes, as one may be a part of a character. */
static status *add_symbols(const struct word *word, struct span text, struct subwords *out)
{
    size_t index = 0;
    size_t offset = 0; /* Within that character. */

    for (int32_t i = 0; i >= 0; i = word->symbols[i].next) {
        size_t start = MIN(index, text.count - 1);

        offset += word->symbols[i].bytes;
        while (index < text.count && offset >= code_bytes(text.items[index].code))
            offset -= code_bytes(text.items[index++].code);
        TRY(subwords_add(out, word->symbols[i].id, start, MIN(index + (offset > 0), text.count)));
    }
    return NULL;
}

static status *cut(const struct subword_model *model, struct span text, struct subwords *out)
{
    struct word word = { model, &out->scratch[0] };

    if (model->bpe.ignore_merges) {
        uint32_t id = trie_value(&model->vocabulary, trie_walk_span(&model->vocabulary, TRIE_ROOT, text));

        if (id != TRIE_NONE)
            return subwords_add(out, id, 0, text.count);
    }
    text_truncate(word.storage, 0);
    TRY(add_characters(&word, text));
    if (!word.count)
        return NULL;
    word.symbols = (struct symbol *)word.storage->data;
    word.symbols[word.count - 1].next = -1;
    /* Each merge takes one candidate and adds at most two. */
    TRY_ALLOC(word.heap = (uint64_t *)text_reserve(&out->scratch[1], 2 * word.count * sizeof *word.heap));
    merge_symbols(&word);
    return add_symbols(&word, text, out);
}

/* ["a", "b"], or "a b". */
static status *read_pair(struct json_reader *reader, struct text *left, struct text *right)
{
    if (json_accept(reader, "[")) {
        TRY(json_read_text(reader, left));
        if (!json_accept(reader, ","))
            return json_unexpected(reader, "','");
        TRY(json_read_text(reader, right));
        return json_accept(reader, "]") ? NULL : json_unexpected(reader, "']'");
    }
    TRY(json_read_text(reader, left));

    const char *space = memchr(text_string(left), ' ', left->length);

    REQUIRE(space, "\"%s\" is not two pieces", text_string(left));
    text_truncate(right, 0);
    text_append(right, space + 1, left->data + left->length - (space + 1));
    text_truncate(left, space - left->data);
    return text_status(right);
}

static status *resolve_pair(const struct subword_model *model, const struct text *left,
                            const struct text *right, struct merge *out_merge)
{
    const struct trie *vocabulary = &model->vocabulary;
    const char *tail = text_string(right);
    size_t prefix_bytes = strlen(model->bpe.prefix);
    uint32_t node = trie_walk(vocabulary, TRIE_ROOT, left->data, left->length);

    REQUIRE(strncmp(tail, model->bpe.prefix, prefix_bytes) == 0, "\"%s\" lacks the prefix", tail);
    out_merge->left = trie_value(vocabulary, node);
    out_merge->right = trie_find(vocabulary, tail, right->length);
    out_merge->id = trie_value(
        vocabulary, trie_walk(vocabulary, node, tail + prefix_bytes, right->length - prefix_bytes));
    REQUIRE(out_merge->left != TRIE_NONE && out_merge->right != TRIE_NONE && out_merge->id != TRIE_NONE,
            "\"%s\", \"%s\" or their merger is not in the vocabulary", text_string(left), tail);
    return NULL;
}

static int compare_merges(const void *left, const void *right)
{
    const struct merge *a = left;
    const struct merge *b = right;

    return (int)(a->left - b->left) ?: (int)(a->right - b->right) ?: (int)(a->rank - b->rank);
}

static status *read_merges(struct subword_model *model, struct json_reader *reader, struct arena *arena)
{
    SCOPED_FINI(text_fini) struct text left = { 0 };
    SCOPED_FINI(text_fini) struct text right = { 0 };
    SCOPED(free) struct merge *merges = NULL;
    size_t count = 0;
    size_t capacity = 0;
    uint32_t *first_merges;

    TRY_ALLOC(model->bpe.first_merges = first_merges = ARENA_NEW(arena, uint32_t, model->id_end + 1));
    JSON_FOR_EACH_ITEM(reader) {
        TRY(ARRAY_RESERVE(merges, capacity, count + 1));
        TRY(read_pair(reader, &left, &right));
        TRY(resolve_pair(model, &left, &right, &merges[count]));
        first_merges[merges[count].left + 1]++;
        merges[count].rank = count;
        count++;
    }
    for (uint32_t id = 0; id < model->id_end; id++)
        first_merges[id + 1] += first_merges[id];
    if (count)
        qsort(merges, count, sizeof *merges, compare_merges);
    TRY_ALLOC(model->bpe.merges = arena_copy(arena, merges, count * sizeof *merges));
    return NULL;
}

static status *read_affix(const struct fields *fields, const char *name, struct arena *arena,
                          const char **out_affix)
{
    const char *affix = "";

    if (field_exists(fields, name))
        TRY(field_name(fields, name, &affix));
    if (strlen(affix) > MAX_AFFIX_BYTES)
        return TOO_LARGE("%s may have at most %d bytes", name, MAX_AFFIX_BYTES);
    TRY_ALLOC(*out_affix = arena_string(arena, affix, strlen(affix)));
    return NULL;
}

status *bpe_load(struct subword_model *model, const struct fields *fields, struct arena *arena)
{
    struct json_reader merges;

    if (!status_consume(field_integer(fields, "dropout", 0, &(int64_t){ 0 })))
        return UNSUPPORTED("dropout is not supported, as it makes the tokens random");
    model->cut = cut;
    model->bpe.names_unknown = field_exists(fields, "unk_token");
    TRY(field_boolean(fields, "fuse_unk", &model->bpe.fuse_unknown));
    TRY(field_boolean(fields, "ignore_merges", &model->bpe.ignore_merges));
    TRY(read_affix(fields, "continuing_subword_prefix", arena, &model->bpe.prefix));
    TRY(read_affix(fields, "end_of_word_suffix", arena, &model->bpe.suffix));
    TRY(subword_model_read_vocabulary(model, fields, SIZE_MAX, arena));
    TRY(field_value(fields, "merges", &merges));
    return status_context(read_merges(model, &merges, arena), "merges");
}
