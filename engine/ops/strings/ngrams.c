/* TfIdfVectorizer. Strings are numbered first. The pool is sorted, so an n-gram is found by narrowing a range
 * of it one token at a time, and most searches end at the first token. */
#include "engine/ops/real.h"
#include "engine/ops/strings/lookup.h"

#include <inttypes.h>
#include <string.h>

enum mode {
    MODE_TF,
    MODE_IDF,
    MODE_TFIDF,
};

enum {
    PHASE_CLEAR,
    PHASE_NUMBER,
    PHASE_COUNT,
};

struct ngram {
    const int64_t *tokens;
    int64_t length;
    int64_t column;
    float weight;
};

struct params {
    int mode;
    int64_t min_length;
    int64_t max_length;
    int64_t max_skip;
    int64_t columns;
    struct ngram *pool;
    int64_t pool_count;
    struct lookup words;  /* Empty for a pool of integers. */
    int64_t *word_starts; /* Where in the pool the n-grams begin that start with each word. */
};

static int compare_ngrams(const void *first, const void *second)
{
    const struct ngram *a = first;
    const struct ngram *b = second;

    for (int64_t at = 0; at < MIN(a->length, b->length); at++) {
        if (a->tokens[at] != b->tokens[at])
            return a->tokens[at] < b->tokens[at] ? -1 : 1;
    }
    return (a->length > b->length) - (a->length < b->length);
}

static status *parse_tokens(const struct node *node, struct lookup *words, struct ints *out_tokens)
{
    struct items pool;
    int64_t *numbers;

    *out_tokens = node_ints(node, "pool_int64s");
    TRY(node_items(node, "pool_strings", &pool));
    if (pool.count == 0)
        return NULL;
    REQUIRE(pool.dtype == DTYPE_STRING, "pool_strings holds no strings");
    TRY(lookup_init(words, node, pool, LOOKUP_FIRST));
    TRY_ALLOC(numbers = ARENA_NEW(&node->graph->arena, int64_t, (size_t)pool.count));
    for (int64_t index = 0; index < pool.count; index++)
        numbers[index] = lookup_find(words, pool.dtype, pool.data, index);
    *out_tokens = (struct ints){ numbers, (size_t)pool.count };
    return NULL;
}

static status *parse_pool(const struct node *node, struct ints tokens, struct params *params)
{
    struct ints starts = node_ints(node, "ngram_counts");
    struct ints columns = node_ints(node, "ngram_indexes");
    struct floats weights = params->mode == MODE_TF ? (struct floats){ 0 } : node_floats(node, "weights");

    REQUIRE(weights.count == 0 || weights.count == columns.count, "there are %zu weights for %zu n-grams",
            weights.count, columns.count);
    TRY_ALLOC(params->pool = ARENA_NEW(&node->graph->arena, struct ngram, columns.count + 1));
    for (int64_t length = 1; length <= (int64_t)starts.count; length++) {
        int64_t start = starts.items[length - 1];
        int64_t end = length < (int64_t)starts.count ? starts.items[length] : (int64_t)tokens.count;

        REQUIRE(start >= 0 && start <= end && end <= (int64_t)tokens.count && (end - start) % length == 0,
                "ngram_counts does not divide the pool into n-grams");
        for (; start < end; start += length) {
            REQUIRE(params->pool_count < (int64_t)columns.count, "ngram_indexes is shorter than the pool");
            params->pool[params->pool_count] =
                (struct ngram){ tokens.items + start, length, columns.items[params->pool_count],
                                weights.count ? weights.items[params->pool_count] : 1 };
            params->pool_count++;
        }
    }
    for (size_t index = 0; index < columns.count; index++) {
        REQUIRE(columns.items[index] >= 0 && columns.items[index] < SHAPE_MAX_ELEMENTS,
                "ngram_indexes holds %" PRId64, columns.items[index]);
        params->columns = MAX(params->columns, columns.items[index] + 1);
    }
    params->max_length = MIN(params->max_length, (int64_t)starts.count);
    qsort(params->pool, (size_t)params->pool_count, sizeof *params->pool, compare_ngrams);
    return NULL;
}

static status *index_words(const struct node *node, struct params *params)
{
    int64_t position = 0;

    TRY_ALLOC(params->word_starts =
                  ARENA_NEW(&node->graph->arena, int64_t, (size_t)params->words.keys.count + 1));
    for (int64_t word = 0; word <= params->words.keys.count; word++) {
        while (position < params->pool_count && params->pool[position].tokens[0] < word)
            position++;
        params->word_starts[word] = position;
    }
    return NULL;
}

static status *parse(const struct node *node, void *storage)
{
    struct params *params = storage;
    struct ints tokens;

    TRY(node_choice(node, "mode", (const char *[]){ "TF", "IDF", "TFIDF", NULL }, &params->mode));
    params->min_length = node_int(node, "min_gram_length", 0);
    params->max_length = node_int(node, "max_gram_length", 0);
    params->max_skip = node_int(node, "max_skip_count", 0);
    REQUIRE(params->min_length > 0 && params->min_length <= params->max_length,
            "min_gram_length must be from 1 to max_gram_length");
    REQUIRE(params->max_skip >= 0, "max_skip_count is negative");
    TRY(parse_tokens(node, &params->words, &tokens));
    TRY(parse_pool(node, tokens, params));
    return params->words.keys.count > 0 ? index_words(node, params) : NULL;
}

static status *infer(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];
    const struct params *params = call->params;
    int64_t columns = params->columns;

    TRY(require_type(x->dtype, params->words.keys.count > 0 ? TYPES_STRING : TYPES_INDEX, "the input"));
    TRY(expect_rank(x, "the input", 0, 2));
    op_set_output(call, 0, DTYPE_F32,
                  x->shape.rank == 2 ? &SHAPE(x->shape.dims[0], columns) : &SHAPE(columns));
    return NULL;
}

static status *lower(struct op_call *call)
{
    const struct params *params = call->params;
    const struct tensor *x = &call->inputs[0];
    int64_t rows = tensor_dim_from_end(x, 2);
    double searches =
        (double)(MIN(params->max_skip, tensor_dim_from_end(x, 1)) + 1) * (double)params->max_length;

    call->temporary_bytes = (size_t)tensor_count(x) * sizeof(int64_t);
    op_add_phase(call, OP_PARALLEL, rows, (double)params->columns * sizeof(float) * COST_BYTE_NS);
    op_add_phase(call, OP_PARALLEL, tensor_count(x), lookup_cost_ns(&params->words));
    op_add_phase(call, OP_SERIAL, tensor_count(x), searches * 30 * COST_SCALAR_NS);
    return NULL;
}

/* The n-grams in the range agree before position `at`. Finds the first whose token there is above `token`, or
 * else the first whose token is not below it. */
static const struct ngram *find_bound(const struct ngram *low, const struct ngram *high, int64_t at,
                                      int64_t token, bool above)
{
    while (low < high) {
        const struct ngram *middle = low + (high - low) / 2;

        if (middle->length <= at || middle->tokens[at] < token || (above && middle->tokens[at] == token))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Counts the n-grams that start at the `first` token of the input, and take every `gap`th. */
static void count_from(const struct params *params, const int64_t *tokens, int64_t first, int64_t gap,
                       int64_t end, float *counts)
{
    const struct ngram *low = params->pool;
    const struct ngram *high = low + params->pool_count;

    for (int64_t at = 0; at < params->max_length && first + at * gap < end && low < high; at++) {
        int64_t token = tokens[first + at * gap];

        if (token < 0 && params->word_starts)
            return;
        if (at == 0 && params->word_starts) {
            low = params->pool + params->word_starts[token];
            high = params->pool + params->word_starts[token + 1];
        } else {
            low = find_bound(low, high, at, token, false);
            high = find_bound(low, high, at, token, true);
        }
        /* A lone token is the same at every gap. */
        if (low < high && low->length == at + 1 && low->length >= params->min_length && (at > 0 || gap == 1))
            counts[low->column] = low->weight + (params->mode == MODE_IDF ? 0 : counts[low->column]);
    }
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const struct params *params = call->params;
    const struct tensor *x = &call->inputs[0];
    int64_t length = tensor_dim_from_end(x, 1);
    int64_t *tokens = work->temporary;

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        if (work->phase == PHASE_NUMBER) {
            tokens[unit] = x->dtype == DTYPE_STRING ? lookup_find(&params->words, x->dtype, x->data, unit)
                                                    : tensor_int(x, unit);
            continue;
        }
        int64_t row = work->phase == PHASE_COUNT ? unit / length : unit;
        float *counts = tensor_at(&call->outputs[0], row * params->columns);

        if (work->phase == PHASE_CLEAR)
            memset(counts, 0, (size_t)params->columns * sizeof *counts);
        else
            for (int64_t skip = 0; skip <= MIN(params->max_skip, length); skip++)
                count_from(params, tokens, unit, skip + 1, (row + 1) * length, counts);
    }
    return NULL;
}

static const struct op op_ngrams = {
    .min_inputs = 1,
    .max_inputs = 1,
    .string_inputs = OP_INPUT(0),
    .params_bytes = sizeof(struct params),
    .parse = parse,
    .infer = infer,
    .lower = lower,
    .run = run,
};

OP_ROWS({ "", "TfIdfVectorizer", 9, 29, &op_ngrams,
          "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s "
          "pool_strings weights" });
