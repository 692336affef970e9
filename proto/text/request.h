/* Requests that bring text, and the JSON in which the APIs of OpenAI, Cohere, Jina and
 * text-embeddings-inference (TEI) spell them. Pure: bytes in, structs out. */
#pragma once

#include "base/arena.h"
#include "base/status.h"

enum {
    TEXT_MAX_INPUTS = 16384
};

/* Need not be terminated, may hold NULs, and is not known to be UTF-8. */
struct text_span {
    const char *data;
    size_t bytes;
};

struct text_input {
    struct text_span first;
    struct text_span second; /* Its data is NULL unless the input is a pair. */
};

enum text_task {
    TEXT_TASK_EMBED,
    TEXT_TASK_RERANK, /* Each input is the query and a document. */
    TEXT_TASK_CLASSIFY,
};

/* In these two, the default is what the model's files say. */
enum text_normalize {
    TEXT_NORMALIZE_DEFAULT,
    TEXT_NORMALIZE_YES,
    TEXT_NORMALIZE_NO,
};

enum text_side {
    TEXT_SIDE_DEFAULT,
    TEXT_SIDE_RIGHT,
    TEXT_SIDE_LEFT,
};

/* What a model is asked to do, in any protocol. Zero is each option's default. */
struct text_job {
    enum text_task task;
    struct text_input *inputs;
    size_t count;
    const char *prompt_name;
    bool forbids_truncation;
    enum text_side side; /* That a long text loses. */
    size_t max_document_tokens;
    enum text_normalize normalize;
    size_t dimensions;
    bool raw_scores;
};

status *text_count_check(size_t count);

enum text_route {
    TEXT_ROUTE_OPENAI_EMBEDDINGS,
    TEXT_ROUTE_COHERE_RERANK, /* And Jina's. */
    TEXT_ROUTE_EMBED,
    TEXT_ROUTE_RERANK,
    TEXT_ROUTE_PREDICT,
    TEXT_ROUTE_SIMILARITY, /* The first input is the one that the others are compared with. */
    TEXT_ROUTE_TOKENIZE,
    /* Hugging Face's InferenceClient, which leaves the task to the model. A body that can mean only
     * TEXT_ROUTE_RERANK or TEXT_ROUTE_SIMILARITY is parsed as that. */
    TEXT_ROUTE_BY_MODEL,
    TEXT_ROUTE_COUNT,
};

/* Zeroed storage is an empty request. */
struct text_request {
    enum text_route route;
    struct text_job job;
    const char *model; /* Or NULL. */
    bool is_batch;     /* To TEXT_ROUTE_PREDICT, a text or a pair that comes alone is not one. */
    bool wants_base64;
    bool returns_documents;
    bool omits_special_tokens;
    size_t top_count; /* Of the documents or labels in the reply; 0 for all. */

    size_t input_capacity;
    struct arena arena;
};

/* Keeps no pointer into `json`. Unknown keys are ignored, and null stands for an absent value. */
status *text_request_parse(enum text_route route, const char *json, size_t bytes,
                           struct text_request *out_request);
void text_request_fini(struct text_request *request);
