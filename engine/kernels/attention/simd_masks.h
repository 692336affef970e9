/* Applies the edits to a block's scores, and finds the edits and the keys that can be left out; for
 * attention.simd.c only. */
#pragma once

#include "engine/kernels/attention/attention.h"
#include "engine/kernels/gemm/simd_tile.h"

/* A score that a mask has put below this weighs exactly nothing beside one that is above VISIBLE. */
#define HIDDEN (-1e30F)
#define VISIBLE (-1e20F)

/* Hidden keys are skipped only if all that bears on them is below this. A NaN, an infinity or a huge number
 * there reaches the results of the operators that this stands for, and so must reach ours. */
#define ORDINARY 1e15F

struct block {
    const struct attention_head *head;
    struct matrix keys;
    struct matrix values;
    int64_t first;
    int64_t count;
    int64_t ordinary_from; /* The keys and values from this one on are known to be ordinary. */
    float *queries;        /* [depth][TILE_COLUMNS] */
    float *scores;         /* [key][TILE_COLUMNS] */
    float *results;        /* [query][TILE_COLUMNS], for the last columns if they fill no whole vector. */
};

static inline bool hides(const struct score_edit *edit, float value)
{
    if (edit->kind == SCORES_ADD)
        return value < HIDDEN;
    return (value != 0) == (edit->kind == SCORES_FILL_WHERE_TRUE);
}

/* Padding and causal masks hide the last keys from a whole block. */
static int64_t count_seen_keys(const struct block *block)
{
    const struct attention_head *head = block->head;
    int64_t seen = head->key_count;

    for (int index = head->edit_count - 1; index >= 0; index--) {
        const struct score_edit *edit = &head->edits[index];
        bool fills = edit->kind >= SCORES_FILL_WHERE_TRUE;
        int64_t least = 1;

        if (fills ? !(edit->fill < HIDDEN) : edit->kind != SCORES_ADD)
            break;
        for (int64_t query = edit->query_stride ? block->count - 1 : 0; query >= 0 && least < seen; query--) {
            int64_t end = seen;

            while (end > least && hides(edit, score_edit_value(edit, block->first + query, end - 1)))
                end--;
            least = end;
        }
        seen = least;
    }
    return seen;
}

SIMD_INLINE vf add_square(vf sum, vf x, bool only_positive)
{
    x = only_positive ? vf_max((vf){ 0 }, x) : x;
    return sum + x * x;
}

/* Goes by the sum of squares, which takes one instruction a vector and keeps a NaN. */
SIMD_INLINE bool is_ordinary(struct matrix matrix, int64_t rows, int64_t columns, bool only_positive)
{
    bool by_rows = matrix.column_stride == 1;
    struct matrix lines = by_rows ? matrix : matrix_transposed(matrix);
    int64_t length = by_rows ? columns : rows;
    vf sums[4] = { 0 };

    for (int64_t line = 0; line < (by_rows ? rows : columns); line++) {
        const float *from = lines.data + line * lines.row_stride;
        int64_t at = 0;

        for (; lines.column_stride == 1 && at + 4 * (int64_t)LANES <= length; at += 4 * (int64_t)LANES) {
#pragma GCC unroll 4
            for (int64_t part = 0; part < 4; part++)
                sums[part] = add_square(sums[part], vf_load(from + at + part * LANES), only_positive);
        }
        for (; lines.column_stride == 1 && at < length; at += LANES)
            sums[0] = add_square(sums[0], vf_load_part(from + at, length - at), only_positive);
        for (; at < length; at++)
            sums[0] = add_square(sums[0], vf_splat(from[at * lines.column_stride]), only_positive);
    }
    return vf_sum(sums[0] + sums[1] + sums[2] + sums[3]) < ORDINARY * ORDINARY;
}

static bool keeps_keys_hidden(const struct block *block, const struct score_edit *edit, int64_t seen)
{
    if (edit->kind >= SCORES_FILL_WHERE_TRUE)
        return edit->fill < ORDINARY;
    if (edit->kind != SCORES_ADD)
        return edit->key_stride == 0;

    struct matrix terms = { edit->operand, edit->query_stride, edit->key_stride };
    return is_ordinary(matrix_at(terms, block->first, seen), edit->query_stride ? block->count : 1,
                       block->head->key_count - seen, true);
}

static bool can_skip_keys(struct block *block, int64_t seen)
{
    const struct attention_head *head = block->head;
    int64_t unchecked = block->ordinary_from - seen;

    /* A lone edit is the mask itself. */
    for (int index = 0; head->edit_count > 1 && index < head->edit_count; index++) {
        if (!keeps_keys_hidden(block, &head->edits[index], seen))
            return false;
    }
    if (unchecked <= 0)
        return true;
    if (!is_ordinary(matrix_at(head->keys, seen, 0), unchecked, head->depth, false) ||
        !is_ordinary(matrix_at(head->values, seen, 0), unchecked, head->value_depth, false))
        return false;
    block->ordinary_from = seen;
    return true;
}

SIMD_INLINE vf edited(enum score_edit_kind kind, float fill, vf scores, vf operand)
{
    if (kind == SCORES_ADD)
        return scores + operand;
    if (kind == SCORES_MULTIPLY || kind == SCORES_DIVIDE)
        return kind == SCORES_MULTIPLY ? scores * operand : scores / operand;
    return vf_select(kind == SCORES_FILL_WHERE_TRUE ? operand != 0 : operand == 0, vf_splat(fill), scores);
}

/* LANES keys by LANES queries, a vector for each key. */
SIMD_INLINE void load_edit_square(const struct score_edit *edit, int64_t query, int64_t queries, int64_t key,
                                  int64_t keys, vf out_square[LANES])
{
    struct matrix from = { edit->operand, edit->query_stride, edit->key_stride };
    float truths[LANES][LANES];

    if (edit->kind < SCORES_FILL_WHERE_TRUE) {
        from = matrix_at(from, query, key);
    } else {
        for (int64_t row = 0; row < MIN(queries, LANES); row++) {
            const uint8_t *bytes =
                (const uint8_t *)edit->operand + (query + row) * from.row_stride + key * from.column_stride;

            for (int64_t column = 0; column < MIN(keys, LANES); column++)
                truths[row][column] = bytes[column * from.column_stride];
        }
        from = (struct matrix){ truths[0], LANES, 1 };
    }
    load_transposed(from, queries, keys, out_square);
}

SIMD_INLINE void apply_edit(const struct block *block, struct score_edit edit, int64_t keys, int vectors)
{
    float *scores = block->scores;

    for (int64_t key = 0; edit.query_stride == 0 && key < keys; key++) {
        float value = score_edit_value(&edit, 0, key);

        for (int64_t vector = 0; vector < vectors && !(edit.kind == SCORES_ADD && value == 0); vector++) {
            float *at = scores + key * TILE_COLUMNS + vector * LANES;

            vf_store(at, edited(edit.kind, edit.fill, vf_load(at), vf_splat(value)));
        }
    }
    for (int64_t query = 0; edit.query_stride != 0 && query < block->count; query += LANES) {
        for (int64_t key = 0; key < keys; key += LANES) {
            vf square[LANES];

            load_edit_square(&edit, block->first + query, block->count - query, key, keys - key, square);
            for (int64_t lane = 0; lane < MIN(LANES, keys - key); lane++) {
                float *at = scores + (key + lane) * TILE_COLUMNS + query;

                vf_store(at, edited(edit.kind, edit.fill, vf_load(at), square[lane]));
            }
        }
    }
}

/* As a padding mask does for a text without padding. */
static bool changes_nothing(const struct score_edit *edit, int64_t keys)
{
    vi bits = { 0 };

    if (edit->query_stride != 0 || edit->key_stride != 1)
        return false;
    if (edit->kind == SCORES_FILL_WHERE_FALSE)
        return !memchr(edit->operand, 0, (size_t)keys);
    for (int64_t key = 0; edit->kind == SCORES_ADD && key < keys; key += LANES)
        bits |= vf_load_part((const float *)edit->operand + key, keys - key) != 0;
    for (int64_t key = 0; edit->kind == SCORES_FILL_WHERE_TRUE && key < keys; key++)
        bits[0] |= -(((const uint8_t *)edit->operand)[key] != 0);
    return edit->kind != SCORES_MULTIPLY && edit->kind != SCORES_DIVIDE && vf_sum((vf)bits) == 0;
}

static void drop_idle_edits(struct attention_head *head)
{
    while (head->edit_count > 0 && changes_nothing(&head->edits[head->edit_count - 1], head->key_count)) {
        head->edit_count--;
        head->zeroes_masked_rows = false;
    }
}
