#include "engine/ops/attention/formula.h"

struct value *build_split_heads(struct builder *builder, struct value *x, int64_t heads)
{
    return build_with_int(builder, "SplitHeads", "heads", heads, VALUES(x));
}

struct value *build_merge_heads(struct builder *builder, struct value *x, struct value *like)
{
    return BUILD(builder, "MergeHeads", x, like);
}

struct value *build_with_past(struct builder *builder, struct value *past, struct value *recent)
{
    return past ? BUILD_ON_AXIS(builder, "Concat", 2, past, recent) : recent;
}

struct value *build_padding_bias(struct builder *builder, const struct attention_formula *formula,
                                 struct value *padding, float hidden)
{
    struct value *bias = BUILD(builder, "PaddingBias", formula->queries, formula->keys, padding);

    build_set_float(builder, "hidden", hidden);
    return bias;
}

static struct value *group_heads(struct builder *builder, const struct attention_formula *formula,
                                 struct value *x, bool transpose)
{
    return build_with_int(builder, "GroupHeads", "transpose", transpose,
                          VALUES(x, formula->queries, formula->keys));
}

static struct value *cap_scores(struct builder *builder, struct value *scores, float softcap)
{
    struct value *cap = build_scalar_like(builder, softcap, scores);

    return BUILD(builder, "Mul", BUILD(builder, "Tanh", BUILD(builder, "Div", scores, cap)), cap);
}

/* The share of each query's weight that its keys keep beside the sink. */
static struct value *share_of_keys(struct builder *builder, const struct attention_formula *formula)
{
    struct value *keys =
        BUILD(builder, "ReduceLogSumExp", formula->scores[ATTENTION_BIASED], build_ints(builder, INTS(-1)));

    return BUILD(builder, "Sigmoid",
                 BUILD(builder, "Sub", keys, group_heads(builder, formula, formula->sinks, false)));
}

struct value *build_attention(struct builder *builder, struct attention_formula *formula)
{
    struct value *queries = group_heads(builder, formula, formula->queries, false);
    struct value *keys = group_heads(builder, formula, formula->keys, true);
    struct value *values = group_heads(builder, formula, formula->values, false);
    struct value *bias = formula->bias ? group_heads(builder, formula, formula->bias, false) : NULL;
    struct value *scale = BUILD(builder, "AttentionScale", formula->queries);

    build_set_float(builder, "scale", formula->scale);

    struct value *scores = BUILD(builder, "Mul", BUILD(builder, "MatMul", queries, keys), scale);
    formula->scores[ATTENTION_SCALED] = scores;
    if (formula->softcap > 0)
        scores = cap_scores(builder, scores, formula->softcap);
    formula->scores[ATTENTION_CAPPED] = scores;
    scores = build_optional_add(builder, scores, bias);
    formula->scores[ATTENTION_BIASED] = scores;
    scores = BUILD_ON_AXIS(builder, "Softmax", -1, scores);
    if (bias && formula->zeroes_masked_rows)
        scores = BUILD(builder, "ZeroMaskedRows", scores, bias);
    if (formula->sinks)
        scores = BUILD(builder, "Mul", scores, share_of_keys(builder, formula));
    formula->scores[ATTENTION_WEIGHTS] = scores;
    return BUILD(builder, "MatMul", scores, values);
}
