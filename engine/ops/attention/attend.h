/* Attend: two products and the softmax between them as one step. It has the nodes that it stands for as its
 * parts, the attribute `edits` with an enum score_edit_kind for each edit of the scores, and the flags
 * `zeroes_nan` and `zeroes_masked_rows` of struct attention_head. */
#pragma once

#include "engine/kernels/attention/attention.h"

enum attend_input {
    ATTEND_QUERIES,
    ATTEND_KEYS, /* Transposed, as MatMul takes them. */
    ATTEND_VALUES,
    ATTEND_QUERY_SCALE, /* Optional. */
    ATTEND_KEY_SCALE,   /* Optional. */
    ATTEND_EDITS,       /* For each, its operand and, for a fill, the number to fill with. */
    /* Optional: the shapes that the scores are given for each edit, and then for the softmax. A graph that
     * folds its heads into the batch unfolds them to add a mask. */
    ATTEND_EDIT_SHAPES = ATTEND_EDITS + 2 * ATTENTION_MAX_EDITS,
    ATTEND_SOFTMAX_SHAPE = ATTEND_EDIT_SHAPES + ATTENTION_MAX_EDITS,
    ATTEND_INPUT_COUNT,
};
