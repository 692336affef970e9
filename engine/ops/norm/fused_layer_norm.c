/* ONNX Runtime's fusions around layer normalisation, taken apart. */
#include "engine/ops/quantized/formulas.h"

#define DEFAULT_EPSILON 1e-12F

static struct value *normalize(struct builder *builder, const char *kind, struct value *x,
                               struct value *gamma, struct value *beta, size_t output_count)
{
    struct value *result =
        build_node(builder, kind, (struct value *[]){ x, gamma, beta }, beta ? 3 : 2, output_count);

    build_set_int(builder, "axis", -1);
    build_set_float(builder, "epsilon", node_float(builder->anchor, "epsilon", DEFAULT_EPSILON));
    return result;
}

/* The bias comes first, so that it joins the product that made the input. */
static struct value *add_skip(struct builder *builder, struct value *bias)
{
    const struct node *node = builder->anchor;

    return BUILD(builder, "Add", build_optional_add(builder, node->inputs[0], bias), node->inputs[1]);
}

static bool wants_statistics(const struct node *node)
{
    return value_use_count(node_output(node, 1)) > 0 || value_use_count(node_output(node, 2)) > 0;
}

static status *expand_skip(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *sum = add_skip(&builder, node_input(node, 4));
    struct value *result = normalize(&builder, "LayerNormalization", sum, node->inputs[2],
                                     node_input(node, 3), wants_statistics(node) ? 3 : 1);

    if (!wants_statistics(node))
        return BUILD_REPLACE(&builder, result, result, result, sum);
    return BUILD_REPLACE(&builder, result, build_output(&builder, 1), build_output(&builder, 2), sum);
}

/* The factor by which RMSNormalization scales each row of `x`, whose axes start at `axis`. */
static struct value *inverse_root_mean_square(struct builder *builder, struct value *x, int64_t axis,
                                              float epsilon)
{
    struct value *end = build_scalar(builder, DTYPE_I64, 0);

    if (axis >= 0)
        end = BUILD(builder, "Size", BUILD(builder, "Shape", x));

    struct value *axes =
        BUILD(builder, "Range",
              build_scalar(builder, DTYPE_I64, (double)CLAMP(axis, -SHAPE_MAX_RANK, SHAPE_MAX_RANK)), end,
              build_scalar(builder, DTYPE_I64, 1));
    struct value *mean = BUILD(builder, "ReduceMean", BUILD(builder, "Mul", x, x), axes);
    struct value *root =
        BUILD(builder, "Sqrt", BUILD(builder, "Add", mean, build_scalar_like(builder, epsilon, x)));

    return build_cast(builder, BUILD(builder, "Reciprocal", root), DTYPE_F32);
}

static status *expand_skip_simplified(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *sum = add_skip(&builder, node_input(node, 3));
    struct value *result = normalize(&builder, "RMSNormalization", sum, node->inputs[2], NULL, 1);

    if (!wants_statistics(node))
        return BUILD_REPLACE(&builder, result, result, result, sum);

    struct value *factor =
        inverse_root_mean_square(&builder, sum, -1, node_float(node, "epsilon", DEFAULT_EPSILON));
    /* No mean is taken away, so that output holds zeroes. */
    struct value *mean = BUILD(&builder, "ConstantOfShape", BUILD(&builder, "Shape", factor));
    return BUILD_REPLACE(&builder, result, mean, factor, sum);
}

/* 0, 1, 2 and so on, for each token of a row of `ids`. */
static struct value *count_positions(struct builder *builder, struct value *ids)
{
    struct value *one = build_scalar(builder, DTYPE_I64, 1);
    struct value *length = BUILD(builder, "Gather", BUILD(builder, "Shape", ids), one);

    return BUILD(builder, "Range", build_scalar(builder, DTYPE_I64, 0), length, one);
}

/* The number of tokens in each row that are not padding, or zeroes without a mask. */
static struct value *count_tokens(struct builder *builder, struct value *ids, struct value *mask)
{
    struct value *flags = mask ? mask : BUILD(builder, "Sub", ids, ids);
    struct value *counts = BUILD(builder, "ReduceSum", flags, build_ints(builder, INTS(1)));

    build_set_int(builder, "keepdims", 0);
    return build_cast(builder, counts, DTYPE_I32);
}

enum {
    INPUT_IDS,
    INPUT_SEGMENT_IDS,
    INPUT_WORDS,
    INPUT_POSITIONS,
    INPUT_SEGMENTS,
    INPUT_GAMMA,
    INPUT_BETA,
    INPUT_MASK,
    INPUT_POSITION_IDS,
    /* How far after its table, in the quantised operator, a scale and a zero point come. */
    TO_SCALE = 6,
    TO_ZERO_POINT = 11,
};

/* An input as f32: its rows at `ids`, or all of it. */
static struct value *look_up(struct builder *builder, size_t input, struct value *ids)
{
    const struct node *node = builder->anchor;
    struct quantized_value rows = node_quantized_input(node, input, input + TO_SCALE, input + TO_ZERO_POINT);
    bool quantized = node->op->variant != NULL;

    if (ids)
        rows.data = BUILD(builder, "Gather", rows.data, ids);
    return quantized ? build_dequantize(builder, rows, 0) : rows.data;
}

static status *expand_embed(struct node *node)
{
    REQUIRE(node_input(node, INPUT_WORDS) && node_input(node, INPUT_POSITIONS) &&
                node_input(node, INPUT_GAMMA) && node_input(node, INPUT_BETA),
            "an embedding table, gamma or beta is missing");

    struct builder builder = builder_at(node);
    struct value *ids = node->inputs[INPUT_IDS];
    struct value *position_ids = node->op->variant ? NULL : node_input(node, INPUT_POSITION_IDS);
    struct value *sum = look_up(&builder, INPUT_WORDS, ids);

    if (!position_ids)
        position_ids = count_positions(&builder, ids);
    sum = BUILD(&builder, "Add", sum, look_up(&builder, INPUT_POSITIONS, position_ids));
    if (node_input(node, INPUT_SEGMENT_IDS) && node_input(node, INPUT_SEGMENTS))
        sum = BUILD(&builder, "Add", sum, look_up(&builder, INPUT_SEGMENTS, node->inputs[INPUT_SEGMENT_IDS]));

    struct value *gamma = look_up(&builder, INPUT_GAMMA, NULL);
    struct value *result =
        normalize(&builder, "LayerNormalization", sum, gamma, look_up(&builder, INPUT_BETA, NULL), 1);
    struct value *counts =
        node_output(node, 1) ? count_tokens(&builder, ids, node_input(node, INPUT_MASK)) : NULL;
    return BUILD_REPLACE(&builder, result, counts, sum);
}

static status *expand_simplified(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *result = BUILD(&builder, "RMSNormalization", node->inputs[0], node->inputs[1]);

    build_inherit_attributes(&builder);
    if (!wants_statistics(node))
        return BUILD_REPLACE(&builder, result, result);
    return BUILD_REPLACE(&builder, result,
                         inverse_root_mean_square(&builder, node->inputs[0], node_int(node, "axis", -1),
                                                  node_float(node, "epsilon", 1e-5F)));
}

OP_ROWS({ DOMAIN_MICROSOFT, "SkipLayerNormalization", 1, 1, FORMULA(3, 5, expand_skip, .max_outputs = 4),
          "epsilon" },
        { DOMAIN_MICROSOFT, "SkipSimplifiedLayerNormalization", 1, 1,
          FORMULA(3, 4, expand_skip_simplified, .max_outputs = 4), "epsilon" },
        { DOMAIN_MICROSOFT, "EmbedLayerNormalization", 1, 1, FORMULA(1, 9, expand_embed, .max_outputs = 3),
          "epsilon mask_index_type" },
        { DOMAIN_MICROSOFT, "QEmbedLayerNormalization", 1, 1,
          FORMULA(1, 18, expand_embed, .max_outputs = 2, .variant = "quantized"), "epsilon" },
        { "", "SimplifiedLayerNormalization", 1, 29, FORMULA(2, 2, expand_simplified, .max_outputs = 2),
          "axis epsilon stash_type" });
