/* The strings and regular expressions of Split and Replace, on Oniguruma, which the reference uses too. */
#pragma once

#include "text/characters.h"
#include "text/fields.h"
#include "text/work_limit.h"

struct pattern {
    struct re_pattern_buffer *regex;
    bool is_literal;
};

/* From the "pattern" member of `component`. */
status *pattern_init(struct pattern *pattern, const struct fields *component);
void pattern_fini(struct pattern *pattern);

/* The matches in one span, from left to right. Set the first three members, and zero the rest. */
struct pattern_search {
    const struct pattern *pattern;
    struct span span;
    struct work_limit *limit;

    bool ended;
    size_t start; /* Of the latest match, in characters. */
    size_t stop;

    struct text subject;
    size_t stop_bytes;
    struct OnigMatchParamStruct *limits;
};

status *pattern_search_next(struct pattern_search *search);
void pattern_search_fini(struct pattern_search *search);
