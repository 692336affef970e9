/* softmax(edits(queries * keys')) * values for one head, a block of queries at a time. Only that block's
 * scores ever exist. */
#pragma once

#include "base/arithmetic.h"
#include "engine/kernels/gemm/sgemm.h"

#include <math.h>
#include <stddef.h>

enum {
    ATTENTION_MAX_EDITS = 4,
    ATTENTION_MAX_BLOCK = 32,
};

/* The queries that a call takes at once: two vectors. */
static inline int64_t attention_block_queries(void)
{
    return isa_in_use == ISA_AVX512 ? ATTENTION_MAX_BLOCK : isa_in_use == ISA_AVX2 ? 16 : 8;
}

enum score_edit_kind {
    SCORES_ADD,
    SCORES_MULTIPLY,
    SCORES_DIVIDE,
    SCORES_FILL_WHERE_TRUE,
    SCORES_FILL_WHERE_FALSE,
};

struct score_edit {
    enum score_edit_kind kind;
    const void *operand; /* [query][key]: f32, or a bool for the fills. */
    int64_t query_stride;
    int64_t key_stride;
    float fill;
};

static inline float score_edit_value(const struct score_edit *edit, int64_t query, int64_t key)
{
    int64_t index = query * edit->query_stride + key * edit->key_stride;

    if (edit->kind < SCORES_FILL_WHERE_TRUE)
        return ((const float *)edit->operand)[index];
    return ((const uint8_t *)edit->operand)[index] ? 1 : 0;
}

struct attention_head {
    struct matrix queries; /* [query][depth] */
    struct matrix keys;    /* [key][depth] */
    struct matrix values;  /* [key][value_depth] */
    int64_t key_count;
    int64_t depth;
    int64_t value_depth;
    float scale;
    struct score_edit edits[ATTENTION_MAX_EDITS];
    int edit_count;
    bool zeroes_nan;         /* Weights that are NaN become zero. */
    bool zeroes_masked_rows; /* So do a query's, if the last edit adds minus infinity to all its scores. */
    bool in_bf16; /* Both products. Only where isa_has_bf16(), for keys and values with contiguous rows. */
    float *out;
    int64_t out_stride;
};

/* For a query whose weights have come out as NaN, as those of a masked row do. */
static inline bool attention_zeroes_weights(const struct attention_head *head, int64_t query)
{
    bool masked = head->zeroes_masked_rows;

    for (int64_t key = 0; masked && key < head->key_count; key++)
        masked = score_edit_value(&head->edits[head->edit_count - 1], query, key) == -INFINITY;
    return masked || head->zeroes_nan;
}

static inline size_t attention_scratch_bytes(int64_t key_count, int64_t depth, int64_t value_depth)
{
    int64_t lines = key_count + depth + value_depth + 3 * (int64_t)ATTENTION_MAX_BLOCK;
    int64_t gathered =
        round_up(depth, ATTENTION_MAX_BLOCK / 2) + round_up(value_depth, ATTENTION_MAX_BLOCK / 2);

    return GEMM_SCRATCH_BYTES + (size_t)(lines * ATTENTION_MAX_BLOCK + key_count * gathered) * sizeof(float);
}

/* Does `count` queries from `first` on. `scratch` is aligned to 64 bytes. A query's peak is its highest
 * score; this returns the size of the one that is farthest from zero. */
SIMD_DECLARE(float, attention_rows,
             (const struct attention_head *head, int64_t first, int64_t count, void *scratch));

/* Does one query by dot products, for a decoder's step, which would leave the other lanes empty. */
float attention_query(const struct attention_head *head, int64_t query, void *scratch);

/* Applies the edits to one query's scores. */
void attention_edit_scores(const struct attention_head *head, int64_t query, float *scores);
