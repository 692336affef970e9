/* ONNX Runtime's fusions of activations and products. They are taken apart, and our passes fuse anew. */
#include "engine/ops/formula.h"

#include <string.h>

static status *expand_gelu(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *result =
        BUILD(&builder, "Gelu", build_optional_add(&builder, node->inputs[0], node_input(node, 1)));

    build_set_string(&builder, "approximate", node->op->variant);
    return BUILD_REPLACE(&builder, result);
}

static status *expand_quick_gelu(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *result = BUILD(&builder, "Swish", node->inputs[0]);

    build_set_float(&builder, "alpha", node_float(node, "alpha", 1.702F));
    return BUILD_REPLACE(&builder, result);
}

static struct value *build_activation(struct builder *builder, struct value *x)
{
    static const char *const kinds[] = { "Relu",        "Sigmoid",           "Tanh",     "LeakyRelu",
                                         "HardSigmoid", "HardSwish",         "Elu",      "Selu",
                                         "Celu",        "Softplus",          "Softsign", "ThresholdedRelu",
                                         "ScaledTanh",  "ParametricSoftplus" };
    const char *kind = node_string(builder->anchor, "activation", "");

    for (size_t index = 0; index < ARRAY_COUNT(kinds); index++) {
        if (strcmp(kind, kinds[index]) == 0)
            return BUILD(builder, kind, x);
    }
    if (!builder->failure)
        builder->failure = UNSUPPORTED("activation \"%s\" is not supported", kind);
    return NULL;
}

/* "activation_params" are the activation's alpha and beta, or Clip's bounds. */
static struct value *activate_conv(struct builder *builder, struct value *x)
{
    struct floats parameters = node_floats(builder->anchor, "activation_params");
    const char *kind = node_string(builder->anchor, "activation", "");

    if (!kind[0])
        return x;
    if (strcmp(kind, "Clip") == 0 && parameters.count == 2) {
        struct value *lowest = build_scalar(builder, DTYPE_F32, parameters.items[0]);

        return BUILD(builder, "Clip", x, lowest, build_scalar(builder, DTYPE_F32, parameters.items[1]));
    }
    x = build_activation(builder, x);
    for (size_t index = 0; index < MIN(parameters.count, 2); index++)
        build_set_float(builder, index == 0 ? "alpha" : "beta", parameters.items[index]);
    return x;
}

static struct value *activate_gemm(struct builder *builder, struct value *x)
{
    static const char *const names[] = { "activation_alpha", "activation_beta", "activation_gamma" };
    const struct node *node = builder->anchor;

    if (!node_string(node, "activation", "")[0])
        return x;
    x = build_activation(builder, x);
    for (size_t index = 0; index < ARRAY_COUNT(names); index++) {
        if (node_attribute(node, names[index]))
            build_set_float(builder, names[index] + strlen("activation_"), node_float(node, names[index], 0));
    }
    return x;
}

static status *expand_conv(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *result = build_node(&builder, "Conv", node->inputs, MIN(node->input_count, 3), 1);

    build_inherit_attributes(&builder);
    result = build_optional_add(&builder, result, node_input(node, 3));
    return BUILD_REPLACE(&builder, activate_conv(&builder, result));
}

static status *expand_gemm(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *result = build_node(&builder, "Gemm", node->inputs, node->input_count, 1);

    build_inherit_attributes(&builder);
    return BUILD_REPLACE(&builder, activate_gemm(&builder, result));
}

/* Einsum can name the last axes of a tensor of any rank. */
static struct value *arrange_operand(struct builder *builder, struct value *x, const char *transpose,
                                     const char *transpose_batch)
{
    const struct node *node = builder->anchor;

    if (node_int(node, transpose_batch, 0)) {
        x = BUILD(builder, "Einsum", x);
        build_set_string(builder, "equation", "i...j->...ij");
    }
    return node_int(node, transpose, 0) ? BUILD(builder, "SwapLastAxes", x) : x;
}

static status *expand_matmul(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *a = arrange_operand(&builder, node->inputs[0], "transA", "transBatchA");
    struct value *b = arrange_operand(&builder, node->inputs[1], "transB", "transBatchB");

    return BUILD_REPLACE(
        &builder, build_scaled(&builder, BUILD(&builder, "MatMul", a, b), node_float(node, "alpha", 1)));
}

OP_ROWS({ DOMAIN_MICROSOFT, "Gelu", 1, 1, FORMULA(1, 1, expand_gelu, .variant = "none") },
        { DOMAIN_MICROSOFT, "BiasGelu", 1, 1, FORMULA(2, 2, expand_gelu, .variant = "none") },
        { DOMAIN_MICROSOFT, "FastGelu", 1, 1, FORMULA(1, 2, expand_gelu, .variant = "tanh") },
        { DOMAIN_MICROSOFT, "QuickGelu", 1, 1, FORMULA(1, 1, expand_quick_gelu), "alpha" },
        { DOMAIN_MICROSOFT, "FusedConv", 1, 1, FORMULA(2, 4, expand_conv),
          "activation activation_params auto_pad dilations group kernel_shape pads strides" },
        { DOMAIN_MICROSOFT, "FusedGemm", 1, 1, FORMULA(2, 3, expand_gemm),
          "activation activation_alpha activation_beta activation_gamma alpha beta transA transB" },
        { DOMAIN_MICROSOFT, "FusedMatMul", 1, 1, FORMULA(2, 2, expand_matmul),
          "alpha transA transB transBatchA transBatchB" },
        { DOMAIN_MICROSOFT, "TransposeMatMul", 1, 1, FORMULA(2, 2, expand_matmul), "alpha transA transB" });
