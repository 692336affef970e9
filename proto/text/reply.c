#include "proto/text/reply.h"

#include "base/arithmetic.h"
#include "base/decimal.h"

#include <nettle/base64.h>
#include <string.h>

enum {
    FLOAT_BYTES = 18,  /* With its comma. */
    ENTRY_BYTES = 96,  /* The keys and the index around a vector or a score. */
    ESCAPE_GROWTH = 6, /* \u0000 */
};

struct ranked {
    float score;
    size_t index;
};

void text_span_append_json(struct text *json, struct text_span span)
{
    text_append_string(json, "\"");
    for (const char *byte = span.data; byte < span.data + span.bytes; byte++) {
        if ((unsigned char)*byte < ' ' || *byte == '"' || *byte == '\\')
            text_printf(json, "\\u%04x", (unsigned)*byte);
        else
            text_append(json, byte, 1);
    }
    text_append_string(json, "\"");
}

static void append_floats(struct text *json, const float *values, size_t count)
{
    char *start = text_reserve(json, count * (DECIMAL_PRINT_BYTES + 1));
    char *end = start;

    if (!start)
        return;
    for (size_t i = 0; i < count; i++) {
        if (i)
            *end++ = ',';
        end = decimal_print_f32(end, values[i]);
    }
    text_commit(json, (size_t)(end - start));
}

static void append_vector(struct text *json, const float *values, size_t count, bool as_base64)
{
    size_t bytes = BASE64_ENCODE_RAW_LENGTH(count * sizeof *values);
    char *room;

    text_append_string(json, as_base64 ? "\"" : "[");
    if (!as_base64) {
        append_floats(json, values, count);
    } else if ((room = text_reserve(json, bytes))) {
        base64_encode_raw(room, count * sizeof *values, (const uint8_t *)values);
        text_commit(json, bytes);
    }
    text_append_string(json, as_base64 ? "\"" : "]");
}

static void write_vectors(const struct text_request *request, const struct text_results *results,
                          struct text *json)
{
    bool is_openai = request->route == TEXT_ROUTE_OPENAI_EMBEDDINGS;

    for (size_t i = 0; i < request->job.count; i++) {
        text_append_string(json, i ? "," : "");
        if (is_openai)
            text_printf(json, "{\"object\":\"embedding\",\"index\":%zu,\"embedding\":", i);
        append_vector(json, results->values + i * results->width, results->width, request->wants_base64);
        text_append_string(json, is_openai ? "}" : "");
    }
}

static void write_cosines(const struct text_request *request, const struct text_results *results,
                          struct text *json)
{
    for (size_t i = 1; i < request->job.count; i++) {
        double cosine = 0;

        for (size_t column = 0; column < results->width; column++)
            cosine += (double)results->values[column] * results->values[i * results->width + column];
        text_append_string(json, i > 1 ? "," : "");
        append_floats(json, &(float){ (float)cosine }, 1);
    }
}

static int best_first(const void *left, const void *right)
{
    const struct ranked *a = left;
    const struct ranked *b = right;

    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static status *rank(const float *scores, size_t count, struct ranked **out_ranking)
{
    TRY_ALLOC(*out_ranking = calloc(count, sizeof **out_ranking));
    for (size_t i = 0; i < count; i++)
        (*out_ranking)[i] = (struct ranked){ scores[i], i };
    qsort(*out_ranking, count, sizeof **out_ranking, best_first);
    return NULL;
}

static size_t kept_count(const struct text_request *request, size_t count)
{
    return MIN(count, request->top_count ?: count);
}

static status *write_documents(const struct text_request *request, const struct text_results *results,
                               struct text *json)
{
    bool is_cohere = request->route == TEXT_ROUTE_COHERE_RERANK;
    SCOPED(free) struct ranked *ranking = NULL;

    TRY(rank(results->values, request->job.count, &ranking));
    for (size_t i = 0; i < kept_count(request, request->job.count); i++) {
        text_printf(json, "%s{\"index\":%zu,\"%s\":", i ? "," : "", ranking[i].index,
                    is_cohere ? "relevance_score" : "score");
        append_floats(json, &ranking[i].score, 1);
        if (request->returns_documents) {
            text_append_string(json, is_cohere ? ",\"document\":{\"text\":" : ",\"text\":");
            text_span_append_json(json, request->job.inputs[ranking[i].index].second);
            text_append_string(json, is_cohere ? "}" : "");
        }
        text_append_string(json, "}");
    }
    return NULL;
}

static status *write_labels(const struct text_request *request, const struct text_results *results,
                            struct text *json)
{
    bool nests = request->is_batch || request->route == TEXT_ROUTE_BY_MODEL;

    for (size_t row = 0; row < request->job.count; row++) {
        SCOPED(free) struct ranked *ranking = NULL;

        TRY(rank(results->values + row * results->width, results->width, &ranking));
        text_printf(json, "%s%s", row ? "," : "", nests ? "[" : "");
        for (size_t i = 0; i < kept_count(request, results->width); i++) {
            text_append_string(json, i ? ",{\"score\":" : "{\"score\":");
            append_floats(json, &ranking[i].score, 1);
            text_append_string(json, ",\"label\":");
            text_append_json(json, results->labels[ranking[i].index]);
            text_append_string(json, "}");
        }
        text_append_string(json, nests ? "]" : "");
    }
    return NULL;
}

size_t text_reply_bytes(const struct text_request *request, const struct text_results *results)
{
    size_t row_bytes = ENTRY_BYTES + results->width * (request->wants_base64 ? 6 : FLOAT_BYTES);
    size_t bytes = 2 * ENTRY_BYTES + strlen(results->model) * ESCAPE_GROWTH;

    for (size_t i = 0; request->job.task == TEXT_TASK_CLASSIFY && i < results->width; i++)
        row_bytes += ENTRY_BYTES + strlen(results->labels[i]) * ESCAPE_GROWTH;
    for (size_t i = 0; request->returns_documents && i < request->job.count; i++)
        bytes += request->job.inputs[i].second.bytes * ESCAPE_GROWTH;
    return bytes + request->job.count * row_bytes;
}

status *text_reply_write(const struct text_request *request, const struct text_results *results,
                         struct text *out_json)
{
    bool is_openai = request->route == TEXT_ROUTE_OPENAI_EMBEDDINGS;
    bool is_wrapped = is_openai || request->route == TEXT_ROUTE_COHERE_RERANK;

    if (is_wrapped)
        text_printf(out_json, "{\"object\":\"list\",\"%s\":", is_openai ? "data" : "results");
    text_append_string(out_json, "[");
    if (request->job.task == TEXT_TASK_RERANK)
        TRY(write_documents(request, results, out_json));
    else if (request->job.task == TEXT_TASK_CLASSIFY)
        TRY(write_labels(request, results, out_json));
    else if (request->route == TEXT_ROUTE_SIMILARITY)
        write_cosines(request, results, out_json);
    else
        write_vectors(request, results, out_json);
    text_append_string(out_json, "]");
    if (is_wrapped) {
        text_append_string(out_json, ",\"model\":");
        text_append_json(out_json, results->model);
        text_printf(out_json, ",\"usage\":{\"prompt_tokens\":%zu,\"total_tokens\":%zu}}",
                    results->token_count, results->token_count);
    }
    return text_status(out_json);
}
