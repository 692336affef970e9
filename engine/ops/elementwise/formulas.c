/* Element-wise operators that are a few others in a row, which then run as one chain. */
#include "engine/ops/formula.h"

static struct value *times(struct builder *builder, struct value *x, const char *attribute)
{
    return BUILD(builder, "Mul", x, build_scalar_like(builder, node_float(builder->anchor, attribute, 1), x));
}

static status *expand_scale(struct node *node)
{
    struct builder builder = builder_at(node);

    return BUILD_REPLACE(&builder, times(&builder, node->inputs[0], "scale"));
}

static status *expand_affine(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *beta = build_scalar_like(&builder, node_float(node, "beta", 0), node->inputs[0]);

    return BUILD_REPLACE(&builder, BUILD(&builder, "Add", times(&builder, node->inputs[0], "alpha"), beta));
}

/* alpha * f(beta * x), where the variant names f. */
static status *expand_stretched(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *curve = BUILD(&builder, node->op->variant, times(&builder, node->inputs[0], "beta"));

    return BUILD_REPLACE(&builder, times(&builder, curve, "alpha"));
}

static status *expand_image_scaler(struct node *node)
{
    struct floats biases = node_floats(node, "bias");
    SCOPED(constant_unref) struct constant *planes = NULL;
    struct builder builder = builder_at(node);

    if (biases.count == 0)
        return expand_scale(node);
    TRY(constant_new(DTYPE_F32, &SHAPE((int64_t)biases.count, 1, 1), &planes));
    for (size_t channel = 0; channel < biases.count; channel++)
        ((float *)constant_data(planes))[channel] = biases.items[channel];

    struct value *bias = BUILD(&builder, "CastLike", build_constant(&builder, planes), node->inputs[0]);
    return BUILD_REPLACE(&builder, BUILD(&builder, "Add", times(&builder, node->inputs[0], "scale"), bias));
}

/* The variant names the gate's activation, which has the same attributes. */
static status *expand_gated_unit(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *gate = BUILD(&builder, node->op->variant, node->inputs[0]);

    build_inherit_attributes(&builder);
    return BUILD_REPLACE(&builder, BUILD(&builder, "Mul", gate, node->inputs[1]));
}

static status *expand_scaled_silu(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *x = node->inputs[0];
    struct value *scale = node_input(node, 1);

    x = scale ? BUILD(&builder, "Mul", x, scale) : times(&builder, x, "alpha");
    return BUILD_REPLACE(&builder, BUILD(&builder, "Swish", x));
}

static status *expand_gated_add(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *gate = node->inputs[2];

    if (node_input(node, 3))
        gate = BUILD(&builder, "Sigmoid", BUILD(&builder, "MatMul", gate, node->inputs[3]));
    return BUILD_REPLACE(
        &builder, BUILD(&builder, "Add", node->inputs[0], BUILD(&builder, "Mul", node->inputs[1], gate)));
}

static status *expand_attention_gate(struct node *node)
{
    struct builder builder = builder_at(node);

    REQUIRE(node_input(node, 3) || !node_output(node, 1), "the output beta needs the input b");

    struct value *step =
        BUILD(&builder, "Softplus", BUILD(&builder, "Add", node->inputs[0], node->inputs[1]));
    struct value *decay = BUILD(&builder, "Mul", step, node->inputs[2]);
    return BUILD_REPLACE(&builder, decay,
                         node_input(node, 3) ? BUILD(&builder, "Sigmoid", node->inputs[3]) : NULL);
}

/* clang-format off */
OP_ROWS(
    { "", "Affine", 1, 29, FORMULA(1, 1, expand_affine), "alpha beta" },
    { "", "GeGLU", 29, 29, FORMULA(2, 2, expand_gated_unit, .variant = "Gelu"), "approximate" },
    { "", "ImageScaler", 1, 29, FORMULA(1, 1, expand_image_scaler), "bias scale" },
    { "", "ParametricSoftplus", 1, 29, FORMULA(1, 1, expand_stretched, .variant = "Softplus"), "alpha beta" },
    { "", "Scale", 1, 29, FORMULA(1, 1, expand_scale), "scale" },
    { "", "ScaledTanh", 1, 29, FORMULA(1, 1, expand_stretched, .variant = "Tanh"), "alpha beta" },
    { "", "SwiGLU", 28, 29, FORMULA(2, 2, expand_gated_unit, .variant = "Swish"), "alpha" },
    { DOMAIN_MICROSOFT, "GatedAdd", 1, 1, FORMULA(3, 4, expand_gated_add) },
    { DOMAIN_MICROSOFT, "LinearAttentionGate", 1, 1, FORMULA(3, 4, expand_attention_gate, .max_outputs = 2) },
    { DOMAIN_MICROSOFT, "ScaledSiLU", 1, 1, FORMULA(1, 2, expand_scaled_silu), "alpha" });
/* clang-format on */
