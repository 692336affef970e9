/* Attention over one head of a decoder's cache. Each query sees a span of the keys, so there is no mask to
 * read. The softmax is carried along from one run of keys to the next, so no memory grows with their count.
 */
#pragma once

#include "base/arithmetic.h"
#include "engine/kernels/attention/attention.h"

enum {
    CACHED_KEY_RUN = 128
};

struct cached_head {
    const float *keys; /* [key][size] */
    const float *values;
    int64_t size;
    float scale;
};

struct cached_query {
    const float *query;
    float *out;
    int64_t first_key;
    int64_t end_key; /* A query that sees no key gets zeroes. */
};

static inline size_t cached_scratch_bytes(int64_t size)
{
    return (size_t)((2 * round_up(size, 16) + CACHED_KEY_RUN) * ATTENTION_MAX_BLOCK) * sizeof(float);
}

/* At most attention_block_queries() queries, a lane for each. `scratch` is aligned to 64 bytes. */
SIMD_DECLARE(void, cached_attend_block,
             (const struct cached_head *head, const struct cached_query *queries, int64_t count,
              float *scratch));

/* What one query has gathered from some of its keys. */
struct partial_attention {
    float peak;  /* The highest score, */
    float total; /* and the sum of the weights, of which that score's is 1. */
    float sums[];
};

static inline int64_t partial_attention_bytes(int64_t size)
{
    return round_up((int64_t)sizeof(struct partial_attention) + size * (int64_t)sizeof(float), 64);
}

static inline struct partial_attention *partial_attention_at(void *partials, int64_t size, int64_t index)
{
    return (struct partial_attention *)((char *)partials + index * partial_attention_bytes(size));
}

/* The queries of one token that share this head, too few to fill lanes. The keys are read from memory once.
 */
struct token_queries {
    const float *first;
    int64_t count;
    int64_t stride;
    int64_t first_key;
    int64_t end_key;
};

/* Fills a partial attention for each query. */
SIMD_DECLARE(void, cached_attend_token,
             (const struct cached_head *head, const struct token_queries *queries, void *partials));

/* Adds up `count` partial attentions of one query, which lie `step` apart. */
SIMD_DECLARE(void, cached_combine, (void *partials, int64_t count, int64_t step, int64_t size, float *out));
