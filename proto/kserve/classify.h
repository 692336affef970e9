/* Triton's classification extension: the highest elements of a row, as "value:index:label". */
#pragma once

#include "base/text.h"
#include "mem/view.h"
#include "proto/triton/labels.h"

struct classification {
    int64_t count;               /* Asked for; a shorter row gives fewer. */
    bool by_row;                 /* Else the whole tensor is one row. */
    const struct labels *labels; /* Optional. */
};

/* The shape of the strings: [rows, classes], or [classes]. */
struct shape classification_shape(const struct classification *classification, const struct shape *scores);

/* About what classify() appends. */
size_t classification_bytes(const struct classification *classification, const struct shape *scores);

/* Appends the strings: each after its 4-byte length if `is_binary`, else as a JSON array. Equal values keep
 * their order, and NaN comes last. */
status *classify(const struct classification *classification, const struct view *scores, bool is_binary,
                 struct text *out);
