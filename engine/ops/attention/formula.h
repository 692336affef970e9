/* Scaled dot-product attention, spelled as the fusion pass expects it: MatMul, Mul, Add, Softmax, MatMul.
 * All the attention operators expand to this, by way of the internal ones in heads.c and bias.c. */
#pragma once

#include "engine/ops/formula.h"

/* Numbered as by qk_matmul_output_mode. */
enum attention_stage {
    ATTENTION_SCALED,
    ATTENTION_CAPPED,
    ATTENTION_BIASED,
    ATTENTION_WEIGHTS,
    ATTENTION_STAGE_COUNT,
};

struct attention_formula {
    /* [batch, heads, length, head size]. Keys and values may have fewer heads than queries. */
    struct value *queries;
    struct value *keys;
    struct value *values;
    struct value *bias;  /* Optional; broadcasts to [batch, query heads, queries, keys]. */
    struct value *sinks; /* Optional; [query heads, 1, 1] or a scalar: the score of a key without a value. */
    float scale;         /* 0 for one over the root of the head size. */
    float softcap;       /* 0 for none. */
    bool zeroes_masked_rows; /* A query whose bias is all minus infinity gets zeroes, not NaN. */

    /* Set by build_attention(). Pass one to build_merge_heads() to read it. */
    struct value *scores[ATTENTION_STAGE_COUNT];
};

/* Returns the heads' results, for build_merge_heads(). */
struct value *build_attention(struct builder *builder, struct attention_formula *formula);

/* A view of [batch, length, heads * size] as [batch, heads, length, size]. Rank 4 passes as it is. */
struct value *build_split_heads(struct builder *builder, struct value *x, int64_t heads);

/* The inverse: it has rank 3 if `like` has, else rank 4. */
struct value *build_merge_heads(struct builder *builder, struct value *x, struct value *like);

/* `past` may be NULL. */
struct value *build_with_past(struct builder *builder, struct value *past, struct value *recent);

/* A bias of `hidden` at each key that the integers of `padding` exclude. They are lengths
 * [batch], ends and then starts [2 * batch], or flags [batch, keys] or [batch, queries, keys]. Of
 * [3 * batch + 2], only the lengths at the front count. */
struct value *build_padding_bias(struct builder *builder, const struct attention_formula *formula,
                                 struct value *padding, float hidden);
