/* Operators on quantised tensors. Each becomes DequantizeLinear, the f32 operator and QuantizeLinear, or
 * MatMulInteger and its scaling, which the passes then turn into integer kernels. */
#include "engine/ops/quantized/formulas.h"

#include <string.h>

/* Inputs `first` to `first + 2` are the data, its scale and its zero point. */
static struct value *dequantize_input(struct builder *builder, size_t first, int64_t axis)
{
    struct quantized_value x = node_quantized_input(builder->anchor, first, first + 1, first + 2);

    if (!builder->failure && (!x.data || !x.scale))
        builder->failure = INVALID("input %zu or its scale is missing", first);
    return build_dequantize(builder, x, axis);
}

/* Quantises with inputs `scale` and `scale + 1`. Without a zero point the type is that of input `like`. */
static struct value *quantize_result(struct builder *builder, struct value *result, size_t scale, size_t like)
{
    const struct node *node = builder->anchor;
    struct value *zero_point = node_input(node, scale + 1);

    if (!builder->failure && !node_input(node, scale))
        builder->failure = INVALID("the output's scale is missing");
    if (!zero_point)
        zero_point = build_scalar_like(builder, 0, node_input(node, like));
    return BUILD(builder, "QuantizeLinear", result, node_input(node, scale), zero_point);
}

static status *expand_matmul(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *a = dequantize_input(&builder, 0, -2);
    struct value *b = dequantize_input(&builder, 3, -1);

    return BUILD_REPLACE(&builder, quantize_result(&builder, BUILD(&builder, "MatMul", a, b), 6, 0));
}

static status *expand_gemm(struct node *node)
{
    struct builder builder = builder_at(node);
    bool transpose_b = node_int(node, "transB", 0) != 0;
    float alpha = node_float(node, "alpha", 1);
    struct value *a = dequantize_input(&builder, 0, 0);
    struct value *b = dequantize_input(&builder, 3, transpose_b ? 0 : 1);
    struct value *bias = node_input(node, 6);

    /* The bias counts in units of the integer product, so alpha applies to it too. */
    if (bias) {
        struct value *scale = BUILD(&builder, "Mul", node_input(node, 1), node_input(node, 4));

        bias = BUILD(&builder, "Mul", build_cast(&builder, bias, DTYPE_F32), scale);
    }

    struct value *result = BUILD(&builder, "Gemm", a, b, bias);
    build_set_int(&builder, "transA", node_int(node, "transA", 0));
    build_set_int(&builder, "transB", transpose_b);
    build_set_float(&builder, "alpha", alpha);
    build_set_float(&builder, "beta", alpha);
    return BUILD_REPLACE(&builder, node_input(node, 7) ? quantize_result(&builder, result, 7, 0) : result);
}

static const char *float_kind(const struct node *node)
{
    return node->kind + strlen("QLinear");
}

static status *expand_binary(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *a = dequantize_input(&builder, 0, 1);
    struct value *b = dequantize_input(&builder, 3, 1);

    return BUILD_REPLACE(&builder, quantize_result(&builder, BUILD(&builder, float_kind(node), a, b), 6, 0));
}

static status *expand_unary(struct node *node)
{
    struct builder builder = builder_at(node);
    bool channels_last = node_int(node, "channels_last", 0) != 0;
    struct value *x = dequantize_input(&builder, 0, 1);

    if (channels_last)
        x = build_transpose(&builder, x, INTS(0, 3, 1, 2));
    x = BUILD(&builder, float_kind(node), x);
    build_inherit_attributes(&builder);
    /* ONNX Runtime, which defines this operator, divides by the whole kernel here, unlike in AveragePool. */
    if (node_int(node, "count_include_pad", 0))
        build_set_int(&builder, "count_overhang", 1);
    x = quantize_result(&builder, x, 3, 0);
    return BUILD_REPLACE(&builder, channels_last ? build_transpose(&builder, x, INTS(0, 2, 3, 1)) : x);
}

static status *expand_reduce_mean(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *axes = build_ints(&builder, node_ints(node, "axes"));
    struct value *mean = BUILD(&builder, "ReduceMean", dequantize_input(&builder, 0, 1), axes);

    build_set_int(&builder, "keepdims", node_int(node, "keepdims", 1));
    return BUILD_REPLACE(&builder, quantize_result(&builder, mean, 3, 0));
}

static status *expand_softmax(struct node *node)
{
    struct builder builder = builder_at(node);
    int64_t axis = node_int(node, "axis", -1);
    struct value *x = dequantize_input(&builder, 0, 1);
    struct value *result;

    if (node_int(node, "opset", 13) >= 13) {
        result = BUILD_ON_AXIS(&builder, "Softmax", axis, x);
    } else {
        result = BUILD(&builder, "Softmax", BUILD_ON_AXIS(&builder, "Flatten", axis, x));
        result = BUILD(&builder, "Reshape", result, BUILD(&builder, "Shape", x));
    }
    return BUILD_REPLACE(&builder, quantize_result(&builder, result, 3, 0));
}

static status *expand_where(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *a = dequantize_input(&builder, 1, 1);
    struct value *b = dequantize_input(&builder, 4, 1);
    struct value *chosen = BUILD(&builder, "Where", node_input(node, 0), a, b);

    return BUILD_REPLACE(&builder, quantize_result(&builder, chosen, 7, 1));
}

/* Each piece is requantised first, so that the bytes that move are the narrow ones. */
static status *expand_concat(struct node *node)
{
    struct builder builder = builder_at(node);
    size_t count = (node->input_count - 2) / 3;
    SCOPED(free) struct value **pieces = NULL;

    REQUIRE(node->input_count == 2 + 3 * count, "each input needs a scale and a zero point");
    TRY_ALLOC(pieces = calloc(count, sizeof *pieces));
    for (size_t piece = 0; piece < count; piece++)
        pieces[piece] = quantize_result(&builder, dequantize_input(&builder, 2 + 3 * piece, 1), 0, 2);
    return BUILD_REPLACE(
        &builder, build_with_int(&builder, "Concat", "axis", node_int(node, "axis", 0), pieces, count));
}

static status *expand_integer_to_float(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *product = build_integer_product(&builder, node_quantized_input(node, 0, 2, 4),
                                                  node_quantized_input(node, 1, 3, 5));

    return BUILD_REPLACE(&builder, build_optional_add(&builder, product, node_input(node, 6)));
}

static status *expand_dynamic_matmul(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *data = build_node(&builder, "DynamicQuantizeLinear", node->inputs, 1, 3);
    struct quantized_value a = { data, build_output(&builder, 1), build_output(&builder, 2) };
    struct value *product = build_integer_product(&builder, a, node_quantized_input(node, 1, 2, 3));

    return BUILD_REPLACE(&builder, build_optional_add(&builder, product, node_input(node, 4)));
}

OP_ROWS({ "", "QLinearMatMul", 10, 29, FORMULA(8, 8, expand_matmul) },
        { DOMAIN_MICROSOFT, "QGemm", 1, 1, FORMULA(2, 9, expand_gemm), "alpha transA transB" },
        { DOMAIN_MICROSOFT, "QLinearAdd", 1, 1, FORMULA(2, 8, expand_binary) },
        { DOMAIN_MICROSOFT, "QLinearMul", 1, 1, FORMULA(2, 8, expand_binary) },
        { DOMAIN_MICROSOFT, "QLinearAveragePool", 1, 1, FORMULA(2, 5, expand_unary),
          "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides" },
        { DOMAIN_MICROSOFT, "QLinearGlobalAveragePool", 1, 1, FORMULA(2, 5, expand_unary), "channels_last" },
        { DOMAIN_MICROSOFT, "QLinearLeakyRelu", 1, 1, FORMULA(2, 5, expand_unary), "alpha" },
        { DOMAIN_MICROSOFT, "QLinearSigmoid", 1, 1, FORMULA(2, 5, expand_unary) },
        { DOMAIN_MICROSOFT, "QLinearReduceMean", 1, 1, FORMULA(2, 5, expand_reduce_mean), "axes keepdims" },
        { DOMAIN_MICROSOFT, "QLinearSoftmax", 1, 1, FORMULA(2, 5, expand_softmax), "axis opset" },
        { DOMAIN_MICROSOFT, "QLinearWhere", 1, 1, FORMULA(9, 9, expand_where) },
        { DOMAIN_MICROSOFT, "QLinearConcat", 1, 1, FORMULA(5, OP_ANY_COUNT, expand_concat), "axis" },
        { DOMAIN_MICROSOFT, "MatMulIntegerToFloat", 1, 1, FORMULA(4, 7, expand_integer_to_float) },
        { DOMAIN_MICROSOFT, "DynamicQuantizeMatMul", 1, 1, FORMULA(3, 5, expand_dynamic_matmul) });
