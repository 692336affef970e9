/* Normalising, gating and mixing a token's branches or heads: [..., C, H], or flattened, [..., C * H]. */
#include "engine/ops/shape_formula.h"

static struct value *last_dim(struct builder *builder, struct value *x)
{
    return build_dims(builder, x, -1, AXES_END);
}

static struct value *group_branches(struct builder *builder, struct value *x)
{
    int64_t branches = node_int(builder->anchor, "num_branches", 0);

    if (branches == 0)
        return x;

    struct value *count = build_ints(builder, INTS(branches));
    struct value *width = BUILD(builder, "Div", last_dim(builder, x), count);
    return BUILD_RESHAPE_TO(builder, x, build_dims(builder, x, 0, -1), count, width);
}

/* Along the last axis. `scale` may be NULL. */
static struct value *normalize(struct builder *builder, struct value *x, struct value *scale)
{
    struct value *result = BUILD(builder, "RMSNormalization", x, scale ?: build_scalar_like(builder, 1, x));

    build_set_float(builder, "epsilon", node_float(builder->anchor, "epsilon", 1e-5F));
    return result;
}

static struct value *normalize_branches(struct builder *builder, struct value *x, struct value *scale)
{
    struct value *result = normalize(builder, x, NULL);

    if (!scale)
        return result;
    return BUILD(builder, "Mul", result,
                 BUILD_RESHAPE_TO(builder, scale, build_ints(builder, INTS(-1)), last_dim(builder, x)));
}

static status *expand_branchwise_norm(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *result =
        normalize_branches(&builder, group_branches(&builder, node->inputs[0]), node_input(node, 1));

    return BUILD_REPLACE(&builder, build_reshape_like(&builder, result, node->inputs[0]));
}

static status *expand_gated_norm(struct node *node)
{
    int activation = 0;

    TRY(node_choice(node, "activation", (const char *[]){ "silu", "swish", "sigmoid", NULL }, &activation));

    struct builder builder = builder_at(node);
    struct value *x = node->inputs[0];
    struct value *heads =
        BUILD_RESHAPE_TO(&builder, x, build_ints(&builder, INTS(-1)), last_dim(&builder, node->inputs[1]));
    struct value *normalized = build_reshape_like(&builder, normalize(&builder, heads, node->inputs[1]), x);
    struct value *gate = BUILD(&builder, activation == 2 ? "Sigmoid" : "Swish", node->inputs[2]);
    return BUILD_REPLACE(&builder, BUILD(&builder, "Mul", normalized, gate));
}

/* As [..., C, 1] or [..., C, H], whichever it has the elements for. */
static struct value *shape_gates(struct builder *builder, struct value *gates, struct value *streams)
{
    struct value *leading = build_dims(builder, streams, 0, -1);
    struct value *rows =
        BUILD(builder, "Max", BUILD(builder, "ReduceProd", leading), build_ints(builder, INTS(1)));
    struct value *width = BUILD(builder, "Div", BUILD(builder, "Size", gates), rows);

    return BUILD_RESHAPE_TO(builder, gates, leading,
                            BUILD(builder, "Max", width, build_ints(builder, INTS(1))));
}

static status *expand_pre_mix(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *streams = group_branches(&builder, node->inputs[0]);
    struct value *terms = BUILD(&builder, "Mul", streams, shape_gates(&builder, node->inputs[1], streams));
    struct value *sum = build_reduce(&builder, "ReduceSum", terms, -2);

    return BUILD_REPLACE(&builder, build_scaled(&builder, sum, node_float(node, "reduction_scale", 1)));
}

static status *expand_post_mix(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *streams = group_branches(&builder, node->inputs[0]);
    struct value *gates = shape_gates(&builder, node->inputs[2], streams);
    struct value *injected = BUILD(&builder, "Mul", gates, build_unsqueeze(&builder, node->inputs[1], -2));

    if (node_input(node, 3))
        streams = BUILD(&builder, "MatMul", BUILD(&builder, "SwapLastAxes", node->inputs[3]), streams);
    return BUILD_REPLACE(
        &builder, build_reshape_like(&builder, BUILD(&builder, "Add", streams, injected), node->inputs[0]));
}

static status *expand_engram_gate(struct node *node)
{
    REQUIRE(node_input(node, 5) || !node_output(node, 1), "gated_value_normed needs conv_norm_scale");

    struct builder builder = builder_at(node);
    struct value *key = normalize_branches(&builder, node->inputs[0], node->inputs[3]);
    struct value *query = normalize_branches(&builder, node->inputs[1], node->inputs[4]);
    struct value *dot =
        BUILD(&builder, "ReduceSum", BUILD(&builder, "Mul", key, query), build_ints(&builder, INTS(-1)));
    struct value *width = build_cast(&builder, last_dim(&builder, key), DTYPE_F32);
    struct value *score = BUILD(&builder, "Div", dot, BUILD(&builder, "Sqrt", width));
    struct value *size =
        BUILD(&builder, "Max", BUILD(&builder, "Abs", score), build_scalar(&builder, DTYPE_F32, 1e-6));
    struct value *root =
        BUILD(&builder, "Mul", BUILD(&builder, "Sign", score), BUILD(&builder, "Sqrt", size));
    struct value *gated = BUILD(&builder, "Mul", BUILD(&builder, "Sigmoid", root),
                                build_unsqueeze(&builder, node->inputs[2], -2));
    return BUILD_REPLACE(&builder, gated, normalize_branches(&builder, gated, node_input(node, 5)));
}

/* clang-format off */
OP_ROWS(
    { DOMAIN_MICROSOFT, "BranchwiseRMSNorm", 1, 1, FORMULA(1, 2, expand_branchwise_norm), "epsilon num_branches" },
    { DOMAIN_MICROSOFT, "EngramGate", 1, 1, FORMULA(5, 6, expand_engram_gate, .max_outputs = 2), "epsilon" },
    { DOMAIN_MICROSOFT, "GatedRMSNorm", 1, 1, FORMULA(3, 3, expand_gated_norm), "activation epsilon" },
    { DOMAIN_MICROSOFT, "HyperConnectionPostMix", 1, 1, FORMULA(3, 4, expand_post_mix), "num_branches" },
    { DOMAIN_MICROSOFT, "HyperConnectionPreMix", 1, 1, FORMULA(2, 2, expand_pre_mix), "num_branches reduction_scale" });
/* clang-format on */
