/* Scores are held transposed, a lane for each query. So softmax needs no sums across lanes, and keys and
 * values are only ever broadcast, which works on them as they lie. */
#include "engine/kernels/attention/attention.h"

#include "engine/kernels/gemm/simd_tile.h"
#include "engine/kernels/simd/math.h"

/* A score that a mask has put below this weighs exactly nothing beside one that is above VISIBLE. */
#define HIDDEN (-1e30F)
#define VISIBLE (-1e20F)

/* Hidden keys are skipped only if all that bears on them is below this. A NaN, an infinity or a huge number
 * there reaches the results of the operators that this stands for, and so must reach ours. */
#define ORDINARY 1e15F

/* Keys are summed in runs, which stay in L1 and keep the rounding error from growing with the length. */
enum {
    KEY_RUN = 256,
    TOTAL_RUN = 64,
};

struct block {
    const struct attention_head *head;
    struct matrix keys;
    struct matrix values;
    int64_t first;
    int64_t count;
    int64_t ordinary_from; /* The keys and values from this one on are known to be ordinary. */
    float *queries;        /* [depth][TILE_COLUMNS], and so on. */
    float *scores;
    float *results;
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
    if (!is_ordinary(matrix_at(block->keys, seen, 0), unchecked, head->depth, false) ||
        !is_ordinary(matrix_at(block->values, seen, 0), unchecked, head->value_depth, false))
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

/* Returns whether every query has a visible key. */
SIMD_INLINE bool find_scores(const struct block *block, int64_t keys, int vectors, vf *out_peaks)
{
    const struct attention_head *head = block->head;
    struct tile_operands operands = { block->keys, block->queries, TILE_COLUMNS,
                                      head->depth, block->scores,  TILE_COLUMNS };
    bool visible = true;

    multiply_tiles(&operands, keys, vectors);
    for (int index = 0; index < head->edit_count; index++)
        apply_edit(block, head->edits[index], keys, vectors);
    for (int vector = 0; vector < vectors; vector++)
        out_peaks[vector] = vf_splat(-INFINITY);
    for (int64_t key = 0; key < keys; key++) {
        for (int64_t vector = 0; vector < vectors; vector++)
            out_peaks[vector] =
                vf_max(vf_load(operands.c + key * TILE_COLUMNS + vector * LANES), out_peaks[vector]);
    }
    for (int64_t query = 0; keys < head->key_count && query < block->count; query++)
        visible &= out_peaks[query / LANES][query % LANES] > VISIBLE;
    return visible;
}

SIMD_INLINE void store_results(const struct block *block, int64_t query)
{
    const struct attention_head *head = block->head;
    const int64_t queries = MIN(LANES, block->count - query);
    const int64_t depth = head->value_depth;
    const int64_t stride = head->out_stride;
    float *out = head->out + (block->first + query) * stride;

    for (int64_t first = 0; first < depth; first += LANES) {
        vf square[LANES];

#pragma GCC unroll 16
        for (int lane = 0; lane < LANES; lane++)
            square[lane] = vf_load(block->results + MIN(first + lane, depth - 1) * TILE_COLUMNS + query);
        vf_transpose(square);
        for (int64_t lane = 0; lane < queries; lane++)
            vf_store_part(out + lane * stride + first, square[lane], depth - first);
    }
}

/* Turns a run of scores into weights that have yet to be divided by their total. */
SIMD_INLINE void exponentiate(float *scores, int64_t keys, int vectors, const vf *peaks, vf *totals)
{
    vf sums[TILE_VECTORS] = { 0 };

    for (int64_t key = 0; key < keys; key++, scores += TILE_COLUMNS) {
        for (int64_t vector = 0; vector < vectors; vector++) {
            vf weight = vf_exp2_nonpositive((vf_load(scores + vector * LANES) - peaks[vector]) * LOG2_E);

            sums[vector] += weight;
            vf_store(scores + vector * LANES, weight);
        }
    }
    for (int vector = 0; vector < vectors; vector++)
        totals[vector] += sums[vector];
}

/* Returns the totals to divide by. The weights are zeroed, not the results, so a NaN among the values shows.
 */
static vf zero_nan_weights(const struct block *block, int64_t keys, int64_t first, vf totals)
{
    vi zeroed = { 0 };

    for (int64_t lane = 0; lane < MIN(LANES, block->count - first); lane++)
        zeroed[lane] =
            -(isnan(totals[lane]) && attention_zeroes_weights(block->head, block->first + first + lane));
    for (int64_t key = 0; key < keys; key++) {
        float *weights = block->scores + key * TILE_COLUMNS + first;

        vf_store(weights, vf_select(zeroed, (vf){ 0 }, vf_load(weights)));
    }
    return vf_select(zeroed, vf_splat(1), totals);
}

SIMD_INLINE void scale_lines(float *lines, int64_t count, int vectors, const vf *factors)
{
    for (int64_t line = 0; line < count; line++, lines += TILE_COLUMNS) {
        for (int64_t vector = 0; vector < vectors; vector++)
            vf_store(lines + vector * LANES, vf_load(lines + vector * LANES) * factors[vector]);
    }
}

/* Dividing the results instead of the weights would save a little, but round unlike the operators that this
 * stands for, and some models magnify that difference a thousandfold. */
SIMD_INLINE void weigh_values(const struct block *block, int64_t keys, int vectors, const vf *totals)
{
    const vf factors[TILE_VECTORS] = { 1 / totals[0], 1 / totals[vectors - 1] };

    for (int64_t first = 0; first < keys; first += KEY_RUN) {
        float *weights = block->scores + first * TILE_COLUMNS;
        struct tile_operands operands = { matrix_transposed(matrix_at(block->values, first, 0)),
                                          weights,
                                          TILE_COLUMNS,
                                          MIN(KEY_RUN, keys - first),
                                          block->results,
                                          TILE_COLUMNS,
                                          first > 0 };

        scale_lines(weights, operands.depth, vectors, factors);
        multiply_tiles(&operands, block->head->value_depth, vectors);
    }
}

SIMD_INLINE float attend(const struct block *block, int64_t keys, int vectors)
{
    const struct attention_head *head = block->head;
    const vf scales[TILE_VECTORS] = { vf_splat(head->scale), vf_splat(head->scale) };
    vf peaks[TILE_VECTORS];
    vf totals[TILE_VECTORS] = { 0 };

    pack_strip(block->queries, matrix_transposed(matrix_at(head->queries, block->first, 0)), head->depth,
               block->count);
    if (head->scale != 1)
        scale_lines(block->queries, head->depth, vectors, scales);
    while (!find_scores(block, keys, vectors, peaks))
        keys = head->key_count;
    for (int64_t key = 0; key < keys; key += TOTAL_RUN)
        exponentiate(block->scores + key * TILE_COLUMNS, MIN(TOTAL_RUN, keys - key), vectors, peaks, totals);
    for (int64_t vector = 0; vector < vectors && (head->zeroes_nan || head->zeroes_masked_rows); vector++) {
        if (isnan(vf_sum(totals[vector])))
            totals[vector] = zero_nan_weights(block, keys, vector * LANES, totals[vector]);
    }
    weigh_values(block, keys, vectors, totals);
    for (int64_t vector = 0; vector < vectors; vector++)
        store_results(block, vector * LANES);
    return vf_highest(vf_max(vf_abs(peaks[0]), vf_abs(peaks[vectors - 1])));
}

/* Rows that lie far apart fall into few of the cache's sets, and would be fetched again for each block. */
static struct matrix gather_rows(float *to, struct matrix from, int64_t rows, int64_t columns)
{
    if (from.column_stride != 1 || from.row_stride == columns)
        return from;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column += LANES)
            vf_store_part(to + row * columns + column,
                          vf_load_part(from.data + row * from.row_stride + column, columns - column),
                          columns - column);
    }
    return (struct matrix){ to, columns, 1 };
}

float SIMD_NAME(attention_rows)(const struct attention_head *head, int64_t first, int64_t count,
                                void *scratch)
{
    struct block block = { head, head->keys, head->values, .ordinary_from = head->key_count,
                           .queries = scratch };
    float farthest = 0;

    block.scores = block.queries + round_up(head->depth, LANES) * TILE_COLUMNS;
    block.results = block.scores + head->key_count * TILE_COLUMNS;
    if (count > TILE_COLUMNS) {
        float *gathered = block.results + head->value_depth * TILE_COLUMNS;

        block.keys = gather_rows(gathered, head->keys, head->key_count, head->depth);
        block.values = gather_rows(gathered + head->key_count * head->depth, head->values, head->key_count,
                                   head->value_depth);
    }
    for (block.first = first; block.first < first + count; block.first += TILE_COLUMNS) {
        block.count = MIN(TILE_COLUMNS, first + count - block.first);

        int64_t keys = count_seen_keys(&block);
        if (keys < head->key_count && !can_skip_keys(&block, keys))
            keys = head->key_count;

        float peak = block.count > LANES ? attend(&block, keys, 2) : attend(&block, keys, 1);
        farthest = MAX(farthest, peak);
    }
    return farthest;
}
