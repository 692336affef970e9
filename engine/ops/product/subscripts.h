/* Einsum's notation: a character for each axis of a tensor. */
#pragma once

#include "base/shape.h"

enum {
    LABEL_COUNT = 52,
    EQUATION_MAX_INPUTS = 64,
    /* Besides letters: any number of axes, and one axis of size 1. */
    SUBSCRIPT_ELLIPSIS = '.',
    SUBSCRIPT_UNIT = '1',
};

typedef uint64_t label_set;
#define ALL_LABELS UINT64_MAX

/* There is room for each label, or a unit axis in its place, and for an ellipsis and a matrix's axes. */
struct subscripts {
    char text[LABEL_COUNT + 4];
};

struct equation {
    struct subscripts inputs[EQUATION_MAX_INPUTS];
    size_t input_count;
    struct subscripts output;
};

/* Empty for anything but a letter. The bits are in ASCII order. */
static inline label_set label_bit(char label)
{
    if (label >= 'A' && label <= 'Z')
        return UINT64_C(1) << (label - 'A');
    return label >= 'a' && label <= 'z' ? UINT64_C(1) << (label - 'a' + LABEL_COUNT / 2) : 0;
}

label_set subscripts_labels(const struct subscripts *subscripts);
void subscripts_append(struct subscripts *subscripts, char subscript);

/* Works out the output of an equation that has no arrow. */
status *equation_parse(const char *text, struct equation *out_equation);
