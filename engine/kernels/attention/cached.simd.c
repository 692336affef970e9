#include "engine/kernels/attention/cached.h"

#include "engine/kernels/gemm/simd_tile.h"
#include "engine/kernels/simd/math.h"

#include <float.h>

enum {
    TOKEN_KEY_RUN = 32, /* Their keys and values, and those being fetched, stay in L1. */
    SUM_VECTORS = 8,
    LINE_FLOATS = 16,
};

SIMD_INLINE vf weight_of(vf score, vf peak)
{
    return vf_exp2_nonpositive((score - peak) * LOG2_E);
}

/* ---- A block of queries. Its arrays are [line][TILE_COLUMNS]. ---- */

struct block {
    float *queries;
    float *scores;
    float *results;
    int64_t first_keys[TILE_COLUMNS];
    int64_t end_keys[TILE_COLUMNS];
    vf peaks[TILE_VECTORS];
    vf totals[TILE_VECTORS];
};

SIMD_INLINE void hide_keys(const struct block *block, int64_t first, int64_t count, int vectors)
{
    for (int64_t vector = 0; vector < vectors; vector++) {
        vi from;
        vi end;

        for (int64_t lane = 0; lane < LANES; lane++) {
            from[lane] = (int32_t)CLAMP(block->first_keys[vector * LANES + lane] - first, 0, count);
            end[lane] = (int32_t)CLAMP(block->end_keys[vector * LANES + lane] - first, 0, count);
        }
        for (int32_t key = 0; key < count; key++) {
            float *at = block->scores + (int64_t)key * TILE_COLUMNS + vector * LANES;

            vf_store(at, vf_select((from <= key) & (end > key), vf_load(at), vf_splat(-INFINITY)));
        }
    }
}

/* Turns a run's scores into weights, and brings what was gathered before to the same peak. */
SIMD_INLINE void weigh_run(struct block *block, int64_t count, int64_t size, int vectors)
{
    vf peaks[TILE_VECTORS] = { block->peaks[0], block->peaks[1] };
    vf totals[TILE_VECTORS] = { 0 };

    for (int64_t key = 0; key < count; key++) {
        for (int64_t vector = 0; vector < vectors; vector++)
            peaks[vector] =
                vf_max(vf_load(block->scores + key * TILE_COLUMNS + vector * LANES), peaks[vector]);
    }
    for (int64_t key = 0; key < count; key++) {
        for (int64_t vector = 0; vector < vectors; vector++) {
            float *at = block->scores + key * TILE_COLUMNS + vector * LANES;
            vf weight = weight_of(vf_load(at), peaks[vector]);

            totals[vector] += weight;
            vf_store(at, weight);
        }
    }
    for (int64_t vector = 0; vector < vectors; vector++) {
        vf shrink = weight_of(block->peaks[vector], peaks[vector]);

        block->peaks[vector] = peaks[vector];
        block->totals[vector] = block->totals[vector] * shrink + totals[vector];
        for (int64_t line = 0; line < size; line++) {
            float *at = block->results + line * TILE_COLUMNS + vector * LANES;

            vf_store(at, vf_load(at) * shrink);
        }
    }
}

SIMD_INLINE void load_queries(const struct block *block, const struct cached_head *head,
                              const struct cached_query *queries, int64_t count, int64_t first)
{
    for (int64_t line = 0; line < head->size; line += LANES) {
        vf square[LANES];

        for (int64_t lane = 0; lane < LANES; lane++)
            square[lane] =
                vf_load_part(queries[MIN(first + lane, count - 1)].query + line, head->size - line);
        vf_transpose(square);
        for (int64_t lane = 0; lane < LANES; lane++) {
            vf_store(block->queries + (line + lane) * TILE_COLUMNS + first, square[lane] * head->scale);
            vf_store(block->results + (line + lane) * TILE_COLUMNS + first, (vf){ 0 });
        }
    }
}

SIMD_INLINE void store_results(const struct block *block, int64_t size, const struct cached_query *queries,
                               int64_t count, int64_t first)
{
    vf total = block->totals[first / LANES];

    for (int64_t line = 0; line < size; line += LANES) {
        vf square[LANES];

        for (int64_t lane = 0; lane < LANES; lane++) {
            vf sum = vf_load(block->results + (line + lane) * TILE_COLUMNS + first);

            square[lane] = vf_select(total == 0, (vf){ 0 }, sum / total);
        }
        vf_transpose(square);
        for (int64_t lane = 0; lane < MIN(LANES, count - first); lane++)
            vf_store_part(queries[first + lane].out + line, square[lane], size - line);
    }
}

SIMD_INLINE void attend_block(const struct cached_head *head, const struct cached_query *queries,
                              int64_t count, struct block *block, int vectors)
{
    int64_t size = head->size;
    int64_t seen_first = INT64_MAX;
    int64_t seen_end = 0;
    int64_t common_first = 0;
    int64_t common_end = INT64_MAX;

    for (int64_t lane = 0; lane < TILE_COLUMNS; lane++) {
        const struct cached_query *query = &queries[MIN(lane, count - 1)];

        block->first_keys[lane] = query->first_key;
        block->end_keys[lane] = query->end_key;
        seen_first = MIN(seen_first, query->first_key);
        seen_end = MAX(seen_end, query->end_key);
        common_first = MAX(common_first, query->first_key);
        common_end = MIN(common_end, query->end_key);
    }
    for (int64_t vector = 0; vector < vectors; vector++)
        load_queries(block, head, queries, count, vector * LANES);
    for (int64_t first = seen_first; first < seen_end; first += CACHED_KEY_RUN) {
        int64_t keys = MIN(CACHED_KEY_RUN, seen_end - first);
        struct tile_operands scoring = { { head->keys + first * size, size, 1 },
                                         block->queries,
                                         TILE_COLUMNS,
                                         size,
                                         block->scores,
                                         TILE_COLUMNS };
        struct tile_operands weighing = { { head->values + first * size, 1, size },
                                          block->scores,
                                          TILE_COLUMNS,
                                          keys,
                                          block->results,
                                          TILE_COLUMNS,
                                          true };

        multiply_tiles(&scoring, keys, vectors);
        if (first < common_first || first + keys > common_end)
            hide_keys(block, first, keys, vectors);
        weigh_run(block, keys, size, vectors);
        multiply_tiles(&weighing, size, vectors);
    }
    for (int64_t vector = 0; vector < vectors; vector++)
        store_results(block, size, queries, count, vector * LANES);
}

void SIMD_NAME(cached_attend_block)(const struct cached_head *head, const struct cached_query *queries,
                                    int64_t count, float *scratch)
{
    struct block block = { .peaks = { vf_splat(-FLT_MAX), vf_splat(-FLT_MAX) } };

    block.queries = scratch;
    block.results = block.queries + round_up(head->size, LANES) * TILE_COLUMNS;
    block.scores = block.results + round_up(head->size, LANES) * TILE_COLUMNS;
    if (count > LANES)
        attend_block(head, queries, count, &block, 2);
    else
        attend_block(head, queries, count, &block, 1);
}

/* ---- One token. It is bound by memory, so each query's pass also fetches its share of the next run. ---- */

struct fetcher {
    const float *next;
    int64_t lines_per_key;
};

SIMD_INLINE void fetch_ahead(struct fetcher *fetcher)
{
    for (int64_t line = 0; line < fetcher->lines_per_key; line++, fetcher->next += LINE_FLOATS)
        __builtin_prefetch(fetcher->next);
}

/* The scores of up to LANES keys, and then minus infinity. */
SIMD_INLINE vf score_keys(const float *query, const float *keys, int64_t count, int64_t size, float scale,
                          struct fetcher *fetcher)
{
    vf dots[LANES] = { 0 };
    vf scores = { 0 };
    int64_t at = 0;

    for (int64_t key = 0; key < count; key++)
        fetch_ahead(fetcher);
    for (; at + LANES <= size; at += LANES) {
#pragma GCC unroll 16
        for (int64_t key = 0; key < LANES; key++)
            dots[key] += vf_load(query + at) * vf_load(keys + MIN(key, count - 1) * size + at);
    }
    if (at < size) {
#pragma GCC unroll 16
        for (int64_t key = 0; key < LANES; key++)
            dots[key] += vf_load_part(query + at, size - at) *
                         vf_load_part(keys + MIN(key, count - 1) * size + at, size - at);
    }
    vf_transpose(dots);
#pragma GCC unroll 16
    for (int64_t key = 0; key < LANES; key++)
        scores += dots[key];
    return vf_select(vi_first(count), scores * scale, vf_splat(-INFINITY));
}

SIMD_INLINE void add_values(float *sums, float shrink, const float *weights, const float *values,
                            int64_t count, int64_t size, int64_t left, int vectors, struct fetcher *fetcher)
{
    vf parts[SUM_VECTORS] = { 0 };

    for (int64_t key = 0; key < count; key++, values += size) {
        if (left == size)
            fetch_ahead(fetcher);
#pragma GCC unroll 8
        for (int64_t vector = 0; vector < vectors; vector++)
            parts[vector] += weights[key] * vf_load_part(values + vector * LANES, vectors > 1 ? LANES : left);
    }
#pragma GCC unroll 8
    for (int64_t vector = 0; vector < vectors; vector++) {
        int64_t lanes = vectors > 1 ? LANES : left;

        vf_store_part(sums + vector * LANES,
                      vf_load_part(sums + vector * LANES, lanes) * shrink + parts[vector], lanes);
    }
}

SIMD_INLINE void attend_run(const struct cached_head *head, const float *query, int64_t first, int64_t count,
                            int64_t size, struct partial_attention *partial, struct fetcher *fetchers)
{
    const float *values = head->values + first * size;
    float weights[TOKEN_KEY_RUN];
    vf peaks = vf_splat(partial->peak);
    vf totals = { 0 };

    for (int64_t key = 0; key < count; key += LANES) {
        const float *keys = head->keys + (first + key) * size;
        vf scores = count - key >= LANES
                        ? score_keys(query, keys, LANES, size, head->scale, &fetchers[0])
                        : score_keys(query, keys, count - key, size, head->scale, &fetchers[0]);

        peaks = vf_max(scores, peaks);
        vf_store(weights + key, scores);
    }
    peaks = vf_splat(vf_highest(peaks));
    for (int64_t key = 0; key < count; key += LANES) {
        vf weight = weight_of(vf_load(weights + key), peaks);

        totals += weight;
        vf_store(weights + key, weight);
    }

    float shrink = weight_of(vf_splat(partial->peak), peaks)[0];
    int64_t at = 0;
    partial->peak = peaks[0];
    partial->total = partial->total * shrink + vf_sum(totals);
    for (; size - at >= SUM_VECTORS * (int64_t)LANES; at += SUM_VECTORS * (int64_t)LANES)
        add_values(partial->sums + at, shrink, weights, values + at, count, size, size - at, SUM_VECTORS,
                   &fetchers[1]);
    for (; size - at >= 4 * (int64_t)LANES; at += 4 * (int64_t)LANES)
        add_values(partial->sums + at, shrink, weights, values + at, count, size, size - at, 4, &fetchers[1]);
    for (; at < size; at += LANES)
        add_values(partial->sums + at, shrink, weights, values + at, count, size, size - at, 1, &fetchers[1]);
}

void SIMD_NAME(cached_attend_token)(const struct cached_head *head, const struct token_queries *queries,
                                    void *partials)
{
    int64_t size = head->size;
    int64_t lines_per_key = divide_up(size, LINE_FLOATS * queries->count);

    for (int64_t index = 0; index < queries->count; index++) {
        struct partial_attention *partial = partial_attention_at(partials, size, index);

        memset(partial, 0, (size_t)partial_attention_bytes(size));
        partial->peak = -FLT_MAX;
    }
    for (int64_t first = queries->first_key; first < queries->end_key; first += TOKEN_KEY_RUN) {
        int64_t count = MIN(TOKEN_KEY_RUN, queries->end_key - first);
        struct fetcher fetchers[] = { { head->keys + (first + count) * size, lines_per_key },
                                      { head->values + (first + count) * size, lines_per_key } };

        for (int64_t index = 0; index < queries->count; index++) {
            /* Past the last key too: the same thread usually takes the next part. */
            if (fetchers[0].next >= head->keys + (first + 2 * count) * size)
                fetchers[0].lines_per_key = fetchers[1].lines_per_key = 0;
            attend_run(head, queries->first + index * queries->stride, first, count, size,
                       partial_attention_at(partials, size, index), fetchers);
        }
    }
}

void SIMD_NAME(cached_combine)(void *partials, int64_t count, int64_t step, int64_t size, float *out)
{
    float peak = -FLT_MAX;
    float total = 0;

    for (int64_t index = 0; index < count; index++)
        peak = MAX(peak, partial_attention_at(partials, size, index * step)->peak);
    for (int64_t index = 0; index < count; index++) {
        struct partial_attention *partial = partial_attention_at(partials, size, index * step);

        /* From here on it holds the partial's share. */
        partial->peak = weight_of(vf_splat(partial->peak), vf_splat(peak))[0];
        total += partial->total * partial->peak;
    }
    for (int64_t at = 0; at < size; at += LANES) {
        vf sum = { 0 };

        for (int64_t index = 0; index < count; index++) {
            const struct partial_attention *partial = partial_attention_at(partials, size, index * step);

            sum += vf_load_part(partial->sums + at, size - at) * partial->peak;
        }
        vf_store_part(out + at, total == 0 ? (vf){ 0 } : sum / total, size - at);
    }
}
