/* Scores are held transposed, a lane for each query, so softmax needs no sums across lanes. Keys are
 * broadcast against the queries, and weights against the rows of values. So only the queries are transposed,
 * and the second product has no idle lanes, however short the text. */
#include "engine/kernels/attention/attention.h"

#include "engine/kernels/attention/simd_halves.h"
#include "engine/kernels/attention/simd_masks.h"
#include "engine/kernels/simd/math.h"

/* Keys are summed in runs, which stay in L1 and keep the rounding error from growing with the length. */
enum {
    KEY_RUN = 256,
    TOTAL_RUN = 64,
};

enum {
    LINE_FLOATS = 16,
    /* Up to here, gathering keys and values costs more than it saves: see the scenario "text" in bench/. */
    MOST_UNGATHERED_QUERIES = 64,
};

SIMD_INLINE void multiply_keys(const struct block *block, int64_t keys, int vectors, bool has_pairs)
{
    struct tile_operands operands = {
        .a = block->keys,
        .b = block->queries,
        .b_row_stride = TILE_COLUMNS,
        .depth = has_pairs ? divide_up(block->head->depth, 2) : block->head->depth,
        .c = block->scores,
        .c_row_stride = TILE_COLUMNS,
        .has_pairs = has_pairs,
    };

    multiply_tiles(&operands, keys, vectors);
}

/* Returns whether every query has a visible key. */
SIMD_INLINE bool find_scores(const struct block *block, int64_t keys, int vectors, vf *out_peaks)
{
    const struct attention_head *head = block->head;
    bool visible = true;

    if (HAS_HALVES && head->in_bf16)
        multiply_keys(block, keys, vectors, true);
    else
        multiply_keys(block, keys, vectors, false);
    for (int index = 0; index < head->edit_count; index++)
        apply_edit(block, head->edits[index], keys, vectors);
    for (int vector = 0; vector < vectors; vector++)
        out_peaks[vector] = vf_splat(-INFINITY);
    for (int64_t key = 0; key < keys; key++) {
        for (int64_t vector = 0; vector < vectors; vector++)
            out_peaks[vector] =
                vf_max(vf_load(block->scores + key * TILE_COLUMNS + vector * LANES), out_peaks[vector]);
    }
    for (int64_t query = 0; keys < head->key_count && query < block->count; query++)
        visible &= out_peaks[query / LANES][query % LANES] > VISIBLE;
    return visible;
}

/* A head is a few lines from each of many rows, which no hardware prefetcher follows. The next head's lie
 * beside them. The calls are spread over a block's work, since a core can await only so many lines. */
SIMD_INLINE void prefetch_next_head(const struct block *block, struct matrix rows, int64_t columns)
{
    if (rows.column_stride != 1 || rows.row_stride == columns)
        return;
    for (int64_t row = block->first; row < block->first + block->count; row++) {
        for (int64_t column = 0; column < columns; column += LINE_FLOATS)
            __builtin_prefetch(matrix_at(rows, row, columns + column).data, 0, 2);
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

/* Some of the results' columns. */
SIMD_INLINE void weigh_columns(const struct block *block, int64_t keys, int64_t column, int vectors,
                               float *out, int64_t out_stride, bool has_pairs)
{
    for (int64_t first = 0; first < keys; first += KEY_RUN) {
        struct tile_operands operands = {
            .a = { block->scores + first * TILE_COLUMNS, 1, TILE_COLUMNS },
            .b = matrix_at(block->values, first, column).data,
            .b_row_stride = block->values.row_stride,
            .depth = MIN(KEY_RUN, keys - first),
            .c = out,
            .c_row_stride = out_stride,
            .accumulates = first > 0,
            .has_pairs = has_pairs,
        };

        multiply_tiles(&operands, block->count, vectors);
    }
}

SIMD_INLINE void weigh_words(const struct block *block, int64_t keys, bool has_pairs)
{
    const struct attention_head *head = block->head;
    float *out = head->out + block->first * head->out_stride;
    int64_t column = 0;

    for (; column + TILE_COLUMNS <= head->value_depth; column += TILE_COLUMNS)
        weigh_columns(block, keys, column, TILE_VECTORS, out + column, head->out_stride, has_pairs);
    for (; column < head->value_depth; column += LANES) {
        weigh_columns(block, keys, column, 1, block->results, TILE_COLUMNS, has_pairs);
        for (int64_t query = 0; query < block->count; query++)
            vf_store_part(out + query * head->out_stride + column,
                          vf_load(block->results + query * TILE_COLUMNS), head->value_depth - column);
    }
}

static void weigh_values(const struct block *block, int64_t keys)
{
    if (HAS_HALVES && block->head->in_bf16) {
        pair_rows(block->scores, TILE_COLUMNS, (struct matrix){ block->scores, TILE_COLUMNS, 1 }, keys,
                  round_up(block->count, LANES));
        weigh_words(block, divide_up(keys, 2), true);
    } else {
        weigh_words(block, keys, false);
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
    if (HAS_HALVES && head->in_bf16)
        pair_rows(block->queries, TILE_COLUMNS, (struct matrix){ block->queries, TILE_COLUMNS, 1 },
                  head->depth, (int64_t)vectors * LANES);
    prefetch_next_head(block, head->keys, head->depth);
    while (!find_scores(block, keys, vectors, peaks))
        keys = head->key_count;
    prefetch_next_head(block, head->values, head->value_depth);
    for (int64_t key = 0; key < keys; key += TOTAL_RUN)
        exponentiate(block->scores + key * TILE_COLUMNS, MIN(TOTAL_RUN, keys - key), vectors, peaks, totals);
    for (int64_t vector = 0; vector < vectors && (head->zeroes_nan || head->zeroes_masked_rows); vector++) {
        if (isnan(vf_sum(totals[vector])))
            totals[vector] = zero_nan_weights(block, keys, vector * LANES, totals[vector]);
    }

    /* Dividing the results instead of the weights would save a little, but round unlike the operators that
     * this stands for, and some models magnify that difference a thousandfold. */
    const vf factors[TILE_VECTORS] = { 1 / totals[0], 1 / totals[vectors - 1] };
    scale_lines(block->scores, keys, vectors, factors);
    prefetch_next_head(block, head->queries, head->depth);
    weigh_values(block, keys);
    prefetch_next_head(block, (struct matrix){ head->out, head->out_stride, 1 }, head->value_depth);
    return vf_highest(vf_max(vf_abs(peaks[0]), vf_abs(peaks[vectors - 1])));
}

/* To rows of whole vectors, with no gaps between them. */
static struct matrix gather_rows(float *to, struct matrix from, int64_t rows, int64_t columns)
{
    int64_t stride = round_up(columns, LANES);

    for (int64_t row = 0; from.column_stride == 1 && row < rows; row++) {
        for (int64_t column = 0; column < columns; column += LANES)
            vf_store(to + row * stride + column,
                     vf_load_part(from.data + row * from.row_stride + column, columns - column));
    }
    for (int64_t row = 0; from.column_stride != 1 && row < rows; row += LANES) {
        for (int64_t column = 0; column < columns; column += LANES) {
            vf square[LANES];

            load_transposed(matrix_transposed(matrix_at(from, row, column)), columns - column, rows - row,
                            square);
            for (int64_t lane = 0; lane < MIN(LANES, rows - row); lane++)
                vf_store(to + (row + lane) * stride + column, square[lane]);
        }
    }
    return (struct matrix){ to, stride, 1 };
}

/* Rows that lie far apart fall into few of the cache's sets, and would be fetched again for each block. */
static bool is_scattered(struct matrix rows, int64_t columns, int64_t queries)
{
    return rows.column_stride == 1 && rows.row_stride != columns && queries > MOST_UNGATHERED_QUERIES;
}

static void stage_operands(struct block *block, int64_t queries, float *keys)
{
    const struct attention_head *head = block->head;
    float *values = keys + head->key_count * round_up(head->depth, LANES);

    if (HAS_HALVES && head->in_bf16) {
        block->keys = pair_columns(keys, head->keys, head->key_count, head->depth);
        block->values = (struct matrix){ values, round_up(head->value_depth, LANES), 1 };
        pair_rows(values, block->values.row_stride, head->values, head->key_count, head->value_depth);
        return;
    }
    if (is_scattered(head->keys, head->depth, queries))
        block->keys = gather_rows(keys, head->keys, head->key_count, head->depth);
    if (is_scattered(head->values, head->value_depth, queries) || head->values.column_stride != 1 ||
        head->value_depth % LANES != 0)
        block->values = gather_rows(values, head->values, head->key_count, head->value_depth);
}

float SIMD_NAME(attention_rows)(const struct attention_head *given, int64_t first, int64_t count,
                                void *scratch)
{
    struct attention_head head = *given;
    struct block block = { &head, head.keys, head.values, .ordinary_from = head.key_count,
                           .queries = scratch };
    float farthest = 0;

    drop_idle_edits(&head);
    block.scores = block.queries + round_up(head.depth, LANES) * TILE_COLUMNS;
    block.results = block.scores + head.key_count * TILE_COLUMNS;

    stage_operands(&block, count, block.results + (int64_t)TILE_COLUMNS * TILE_COLUMNS);
    for (block.first = first; block.first < first + count; block.first += TILE_COLUMNS) {
        block.count = MIN(TILE_COLUMNS, first + count - block.first);

        int64_t keys = count_seen_keys(&block);
        if (keys < head.key_count && !can_skip_keys(&block, keys))
            keys = head.key_count;

        float peak = block.count > LANES ? attend(&block, keys, 2) : attend(&block, keys, 1);
        farthest = MAX(farthest, peak);
    }
    return farthest;
}
