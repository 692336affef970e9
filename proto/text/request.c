#include "proto/text/request.h"

#include "base/arithmetic.h"
#include "base/array.h"
#include "base/json_reader.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

struct parser {
    struct json_reader reader;
    struct text_request *request;
    struct text scratch;
    struct text key;
    struct text_span lead; /* The query, or the sentence that the others are compared with. */
    bool has_inputs;
    bool has_pairs;
    bool is_in_parameters;
};

static void parser_fini(struct parser *parser)
{
    text_fini(&parser->scratch);
    text_fini(&parser->key);
}

/* The key lasts until the next one is read, so that a body of many keys takes no memory for them. */
static status *next_member(struct parser *parser, struct json_object *object)
{
    TRY(json_next_member_text(&parser->reader, object, &parser->key));
    object->key = text_string(&parser->key);
    return NULL;
}

status *text_count_check(size_t count)
{
    return count > TEXT_MAX_INPUTS ? TOO_LARGE("a request holds at most %d texts", TEXT_MAX_INPUTS) : NULL;
}

/* ---- Texts ---- */

static status *read_span(struct parser *parser, struct text_span *out_span)
{
    char next = json_peek(&parser->reader);

    REQUIRE(!isdigit((unsigned char)next),
            "expected text, got token ids. Ids of another tokeniser would give wrong vectors, so send "
            "strings; with LangChain's OpenAIEmbeddings, set check_embedding_ctx_length=False");
    TRY(json_read_text(&parser->reader, &parser->scratch));
    out_span->bytes = parser->scratch.length;
    TRY_ALLOC(out_span->data =
                  arena_string(&parser->request->arena, text_string(&parser->scratch), out_span->bytes));
    return NULL;
}

static status *add_input(struct parser *parser, struct text_input **out_input)
{
    struct text_job *job = &parser->request->job;

    TRY(text_count_check(job->count + 1));
    TRY(ARRAY_RESERVE(job->inputs, parser->request->input_capacity, job->count + 1));
    *out_input = &job->inputs[job->count++];
    **out_input = (struct text_input){ 0 };
    return NULL;
}

static status *read_pair(struct parser *parser, struct text_input *input)
{
    struct json_array array = { 0 };

    for (size_t count = 0;; count++) {
        TRY(json_next_item(&parser->reader, &array));
        REQUIRE(array.ended ? count > 0 : count < 2, "an inner list holds one text, or a pair");
        if (array.ended)
            return NULL;
        TRY(read_span(parser, count ? &input->second : &input->first));
    }
}

/* {"text": ...}, as Cohere and Jina spell a document, and with "text_pair" as Hugging Face spells a pair. */
static status *read_document(struct parser *parser, struct text_input *input)
{
    for (struct json_object object = { 0 };;) {
        TRY(next_member(parser, &object));
        if (object.ended)
            break;
        if (strcmp(object.key, "text") == 0)
            TRY(read_span(parser, &input->first));
        else if (strcmp(object.key, "text_pair") == 0)
            TRY(read_span(parser, &input->second));
        else
            TRY(json_skip_value(&parser->reader));
    }
    REQUIRE(input->first.data, "the object has no \"text\"");
    return NULL;
}

static status *read_input(struct parser *parser)
{
    char next = json_peek(&parser->reader);
    struct text_input *input;

    TRY(add_input(parser, &input));
    parser->has_pairs |= next == '[';
    if (next == '[')
        return read_pair(parser, input);
    return next == '{' ? read_document(parser, input) : read_span(parser, &input->first);
}

static status *read_texts(struct parser *parser)
{
    REQUIRE(!parser->has_inputs, "the request has its texts already");
    parser->has_inputs = true;
    if (json_peek(&parser->reader) != '[')
        return read_input(parser);
    parser->request->is_batch = true;
    for (struct json_array array = { 0 };;) {
        size_t index = parser->request->job.count;

        TRY(json_next_item(&parser->reader, &array));
        if (array.ended)
            return NULL;
        TRY_CONTEXT(read_input(parser), "text %zu", index);
    }
}

static status *read_lead(struct parser *parser)
{
    return read_span(parser, &parser->lead);
}

static status *read_comparison(struct parser *parser)
{
    parser->request->route = TEXT_ROUTE_SIMILARITY;
    for (struct json_object object = { 0 };;) {
        TRY(next_member(parser, &object));
        if (object.ended)
            return NULL;
        if (strcmp(object.key, "source_sentence") == 0)
            TRY(read_lead(parser));
        else if (strcmp(object.key, "sentences") == 0)
            TRY(read_texts(parser));
        else
            TRY(json_skip_value(&parser->reader));
    }
}

static bool is_comparison(struct json_reader reader)
{
    struct json_object object = { 0 };

    return json_peek(&reader) == '{' && status_consume(json_next_member(&reader, &object)) && !object.ended &&
           (strcmp(object.key, "source_sentence") == 0 || strcmp(object.key, "sentences") == 0);
}

static status *read_inputs(struct parser *parser)
{
    enum text_route route = parser->request->route;

    if (route == TEXT_ROUTE_SIMILARITY || (route == TEXT_ROUTE_BY_MODEL && is_comparison(parser->reader)))
        return read_comparison(parser);
    return read_texts(parser);
}

/* ---- Options ---- */

static status *read_count(struct parser *parser, size_t *out_count)
{
    int64_t count;

    TRY(json_read_integer(&parser->reader, 1, INT32_MAX, &count));
    *out_count = (size_t)count;
    return NULL;
}

static status *read_negated(struct parser *parser, bool *out_value)
{
    TRY(json_read_boolean(&parser->reader, out_value));
    *out_value = !*out_value;
    return NULL;
}

static status *read_either(struct parser *parser, const char *first, const char *second, bool *out_is_second)
{
    const char *word;

    TRY(json_read_string(&parser->reader, &word));
    *out_is_second = strcasecmp(word, second) == 0;
    REQUIRE(*out_is_second || strcasecmp(word, first) == 0, "expected \"%s\" or \"%s\", got \"%.100s\"",
            first, second, word);
    return NULL;
}

static status *read_encoding_format(struct parser *parser)
{
    return read_either(parser, "float", "base64", &parser->request->wants_base64);
}

static status *read_side(struct parser *parser)
{
    bool is_left;

    TRY(read_either(parser, "right", "left", &is_left));
    parser->request->job.side = is_left ? TEXT_SIDE_LEFT : TEXT_SIDE_RIGHT;
    return NULL;
}

static status *read_normalize(struct parser *parser)
{
    bool normalizes;

    TRY(json_read_boolean(&parser->reader, &normalizes));
    parser->request->job.normalize = normalizes ? TEXT_NORMALIZE_YES : TEXT_NORMALIZE_NO;
    return NULL;
}

static status *read_score_function(struct parser *parser)
{
    const char *name;

    TRY(json_read_string(&parser->reader, &name));
    REQUIRE(strcmp(name, "none") == 0, "only \"none\" is supported; the model's files choose the function");
    parser->request->job.raw_scores = true;
    return NULL;
}

static status *read_rank_fields(struct parser *parser)
{
    for (struct json_array array = { 0 };;) {
        const char *field;

        TRY(json_next_item(&parser->reader, &array));
        if (array.ended)
            return NULL;
        TRY(json_read_string(&parser->reader, &field));
        REQUIRE(strcmp(field, "text") == 0, "only the field \"text\" can be ranked, not \"%.100s\"", field);
    }
}

static status *read_members(struct parser *parser);

static status *read_parameters(struct parser *parser)
{
    REQUIRE(!parser->is_in_parameters, "they do not nest");
    parser->is_in_parameters = true;
    TRY(read_members(parser));
    parser->is_in_parameters = false;
    return NULL;
}

/* ---- The body ---- */

#define ON(route) (1U << TEXT_ROUTE_##route)
#define ON_ALL (~0U)
#define ON_RERANK (ON(COHERE_RERANK) | ON(RERANK) | ON(BY_MODEL))
#define ON_TEI (~(ON(OPENAI_EMBEDDINGS) | ON(COHERE_RERANK)))
#define MEMBER(name) .offset = offsetof(struct text_request, name)

static const struct key {
    const char *name;
    unsigned routes;
    enum {
        KEY_CUSTOM,
        KEY_STRING,
        KEY_COUNT,
        KEY_FLAG,
        KEY_NEGATED_FLAG
    } kind;
    size_t offset;
    status *(*read)(struct parser *parser);
} keys[] = {
    { "input", ON(OPENAI_EMBEDDINGS), .read = read_texts },
    { "inputs", ON_TEI & ~ON(RERANK), .read = read_inputs },
    { "query", ON_RERANK, .read = read_lead },
    { "documents", ON(COHERE_RERANK), .read = read_texts },
    { "texts", ON(RERANK) | ON(BY_MODEL), .read = read_texts },
    { "parameters", ON_TEI, .read = read_parameters },
    { "model", ~ON_TEI, KEY_STRING, MEMBER(model) },
    { "prompt_name", ~(ON(COHERE_RERANK) | ON(RERANK) | ON(PREDICT)), KEY_STRING, MEMBER(job.prompt_name) },
    { "truncate", ON_ALL, KEY_NEGATED_FLAG, MEMBER(job.forbids_truncation) },
    { "truncation_direction", ON_ALL, .read = read_side },
    { "normalize", ON(OPENAI_EMBEDDINGS) | ON(EMBED) | ON(BY_MODEL), .read = read_normalize },
    { "dimensions", ON_ALL, KEY_COUNT, MEMBER(job.dimensions) },
    { "encoding_format", ON(OPENAI_EMBEDDINGS), .read = read_encoding_format },
    { "raw_scores", ON_ALL, KEY_FLAG, MEMBER(job.raw_scores) },
    { "function_to_apply", ON(BY_MODEL), .read = read_score_function },
    { "return_text", ON_RERANK, KEY_FLAG, MEMBER(returns_documents) },
    { "return_documents", ON_RERANK, KEY_FLAG, MEMBER(returns_documents) },
    { "top_n", ON_RERANK, KEY_COUNT, MEMBER(top_count) },
    { "top_k", ON(PREDICT) | ON(BY_MODEL), KEY_COUNT, MEMBER(top_count) },
    { "max_tokens_per_doc", ON(COHERE_RERANK), KEY_COUNT, MEMBER(job.max_document_tokens) },
    { "rank_fields", ON(COHERE_RERANK), .read = read_rank_fields },
    { "add_special_tokens", ON(TOKENIZE), KEY_NEGATED_FLAG, MEMBER(omits_special_tokens) },
};

static const struct key *find_key(enum text_route route, const char *name)
{
    for (const struct key *key = keys; key < keys + ARRAY_COUNT(keys); key++)
        if (key->routes & (1U << route) && strcmp(key->name, name) == 0)
            return key;
    return NULL;
}

static status *read_member(struct parser *parser, const struct key *key)
{
    if (json_accept(&parser->reader, "null"))
        return NULL;

    void *member = (char *)parser->request + key->offset;

    switch (key->kind) {
    case KEY_STRING:
        return json_read_string(&parser->reader, member);
    case KEY_COUNT:
        return read_count(parser, member);
    case KEY_FLAG:
        return json_read_boolean(&parser->reader, member);
    case KEY_NEGATED_FLAG:
        return read_negated(parser, member);
    default:
        return key->read(parser);
    }
}

static status *read_members(struct parser *parser)
{
    for (struct json_object object = { 0 };;) {
        TRY(next_member(parser, &object));
        if (object.ended)
            return NULL;

        const struct key *key = find_key(parser->request->route, object.key);

        if (key)
            TRY_CONTEXT(read_member(parser, key), "\"%s\"", key->name);
        else
            TRY(json_skip_value(&parser->reader));
    }
}

static status *pair_with_query(struct parser *parser)
{
    struct text_job *job = &parser->request->job;

    REQUIRE(parser->lead.data, "the request has no \"query\"");
    job->task = TEXT_TASK_RERANK;
    for (size_t i = 0; i < job->count; i++)
        job->inputs[i] = (struct text_input){ parser->lead, job->inputs[i].first };
    return NULL;
}

static status *put_source_first(struct parser *parser)
{
    struct text_job *job = &parser->request->job;
    struct text_input *added;

    REQUIRE(parser->lead.data, "\"inputs\" has no \"source_sentence\"");
    TRY(add_input(parser, &added));
    memmove(job->inputs + 1, job->inputs, (job->count - 1) * sizeof *job->inputs);
    job->inputs[0] = (struct text_input){ .first = parser->lead };
    job->normalize = TEXT_NORMALIZE_YES;
    return NULL;
}

/* To TEI, ["a", "b"] is one pair, and a batch is [["a"], ["b"]]. */
static status *fold_flat_list(struct parser *parser)
{
    struct text_job *job = &parser->request->job;

    job->task = TEXT_TASK_CLASSIFY;
    if (!parser->request->is_batch || parser->has_pairs)
        return NULL;
    REQUIRE(job->count <= 2, "a flat list is one text or one pair; a batch is [[\"a\"], [\"b\"], [\"c\"]]");
    if (job->count == 2)
        job->inputs[0].second = job->inputs[1].first;
    job->count = 1;
    parser->request->is_batch = false;
    return NULL;
}

static status *complete(struct parser *parser)
{
    static const char *const names[TEXT_ROUTE_COUNT] = {
        [TEXT_ROUTE_OPENAI_EMBEDDINGS] = "input",
        [TEXT_ROUTE_COHERE_RERANK] = "documents",
        [TEXT_ROUTE_RERANK] = "texts",
        [TEXT_ROUTE_SIMILARITY] = "sentences",
    };
    struct text_request *request = parser->request;
    struct text_job *job = &request->job;

    if (request->route == TEXT_ROUTE_BY_MODEL && parser->lead.data)
        request->route = TEXT_ROUTE_RERANK;

    const char *name = names[request->route] ?: "inputs";
    bool takes_pairs = request->route == TEXT_ROUTE_PREDICT || request->route == TEXT_ROUTE_BY_MODEL;

    REQUIRE(parser->has_inputs, "the request has no \"%s\"", name);
    REQUIRE(job->count, "\"%s\" is an empty list", name);
    for (size_t i = 0; i < job->count; i++)
        REQUIRE(takes_pairs || !job->inputs[i].second.data, "\"%s\": text %zu is a pair", name, i);
    switch (request->route) {
    case TEXT_ROUTE_COHERE_RERANK:
    case TEXT_ROUTE_RERANK:
        return pair_with_query(parser);
    case TEXT_ROUTE_SIMILARITY:
        return put_source_first(parser);
    case TEXT_ROUTE_PREDICT:
        return fold_flat_list(parser);
    case TEXT_ROUTE_EMBED:
    case TEXT_ROUTE_BY_MODEL:
        job->normalize = job->normalize ?: TEXT_NORMALIZE_YES;
        return NULL;
    default:
        return NULL;
    }
}

status *text_request_parse(enum text_route route, const char *json, size_t bytes,
                           struct text_request *out_request)
{
    SCOPED_FINI(parser_fini)
    struct parser parser = { json_reader_over(json, bytes, &out_request->arena), out_request };

    out_request->route = route;
    json_accept(&parser.reader, "\ufeff");
    TRY(read_members(&parser));
    TRY(json_expect_end(&parser.reader));
    return complete(&parser);
}

void text_request_fini(struct text_request *request)
{
    free(request->job.inputs);
    arena_fini(&request->arena);
    *request = (struct text_request){ 0 };
}
