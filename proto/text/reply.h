/* The JSON that answers a text request, in the shape of its route. Pure. */
#pragma once

#include "base/text.h"
#include "proto/text/request.h"

struct text_results {
    const char *model;
    const float *values; /* A row for each of the request's inputs. They are finite. */
    size_t width;
    size_t token_count;
    const char *const *labels; /* Of a classifier: one for each column. */
};

/* About as many as text_reply_write() appends, for the memory budget. */
size_t text_reply_bytes(const struct text_request *request, const struct text_results *results);

/* For every route but TEXT_ROUTE_TOKENIZE. */
status *text_reply_write(const struct text_request *request, const struct text_results *results,
                         struct text *out_json);

/* A quoted JSON string. The span is UTF-8, as one that a tokeniser has taken is. */
void text_span_append_json(struct text *json, struct text_span span);
