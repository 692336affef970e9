/* Functions of one tensor, and the activations. */
#include "engine/ops/elementwise/elementwise.h"

static status *parse_gelu(const struct node *node, void *params)
{
    static const char *const forms[] = { "none", "tanh", NULL };
    int form = 0;

    TRY(node_choice(node, "approximate", forms, &form));
    ((struct element_params *)params)->function = form ? MAP_GELU_TANH : MAP_GELU;
    return NULL;
}

static status *parse_is_inf(const struct node *node, void *params)
{
    *(struct element_params *)params = (struct element_params){
        .function = MAP_IS_INF,
        .alpha = node_int(node, "detect_negative", 1) != 0,
        .beta = node_int(node, "detect_positive", 1) != 0,
    };
    return NULL;
}

#define UNARY(function, types, ...) \
    ELEMENT_OP(1, 1, element_parse, function, types, element_emit_function, __VA_ARGS__)
#define PLAIN(function, types) UNARY(function, types, NULL)
#define REAL(function) PLAIN(function, TYPES_FLOAT)

/* clang-format off */
OP_ROWS(
    { "", "Abs", 1, OPSET_MAX, PLAIN(MAP_ABS, TYPES_NUMBER) },
    { "", "Neg", 1, OPSET_MAX, PLAIN(MAP_NEGATE, TYPES_NUMBER) },
    { "", "Sign", 9, OPSET_MAX, PLAIN(MAP_SIGN, TYPES_NUMBER) },
    { "", "Floor", 1, OPSET_MAX, REAL(MAP_FLOOR) },
    { "", "Ceil", 1, OPSET_MAX, REAL(MAP_CEIL) },
    { "", "Round", 11, OPSET_MAX, REAL(MAP_ROUND) },
    { "", "Not", 1, OPSET_MAX, PLAIN(MAP_NOT, TYPES_BOOL) },
    { "", "BitwiseNot", 18, OPSET_MAX, PLAIN(MAP_NOT, TYPES_INTEGER) },
    { "", "IsNaN", 9, OPSET_MAX, REAL(MAP_IS_NAN) },
    { "", "IsInf", 10, OPSET_MAX, ELEMENT_OP(1, 1, parse_is_inf, MAP_IS_INF, TYPES_FLOAT, element_emit_function) },

    { "", "Reciprocal", 1, OPSET_MAX, REAL(MAP_RECIPROCAL) },
    { "", "Sqrt", 1, OPSET_MAX, REAL(MAP_SQRT) },
    { "", "Exp", 1, OPSET_MAX, REAL(MAP_EXP) },
    { "", "Log", 1, OPSET_MAX, REAL(MAP_LOG) },
    { "", "Erf", 9, OPSET_MAX, PLAIN(MAP_ERF, TYPES_NUMBER) },
    { "", "Sin", 7, OPSET_MAX, REAL(MAP_SIN) },
    { "", "Cos", 7, OPSET_MAX, REAL(MAP_COS) },
    { "", "Tan", 7, OPSET_MAX, REAL(MAP_TAN) },
    { "", "Asin", 7, OPSET_MAX, REAL(MAP_ASIN) },
    { "", "Acos", 7, OPSET_MAX, REAL(MAP_ACOS) },
    { "", "Atan", 7, OPSET_MAX, REAL(MAP_ATAN) },
    { "", "Sinh", 9, OPSET_MAX, REAL(MAP_SINH) },
    { "", "Cosh", 9, OPSET_MAX, REAL(MAP_COSH) },
    { "", "Tanh", 1, OPSET_MAX, REAL(MAP_TANH) },
    { "", "Asinh", 9, OPSET_MAX, REAL(MAP_ASINH) },
    { "", "Acosh", 9, OPSET_MAX, REAL(MAP_ACOSH) },
    { "", "Atanh", 9, OPSET_MAX, REAL(MAP_ATANH) },

    { "", "Relu", 1, OPSET_MAX, PLAIN(MAP_RELU, TYPES_NUMBER) },
    { "", "LeakyRelu", 1, OPSET_MAX, UNARY(MAP_LEAKY_RELU, TYPES_FLOAT, "alpha", 0.01F) },
    { "", "ThresholdedRelu", 10, OPSET_MAX, UNARY(MAP_THRESHOLDED_RELU, TYPES_FLOAT, "alpha", 1) },
    { "", "HardSigmoid", 1, OPSET_MAX, UNARY(MAP_HARD_SIGMOID, TYPES_FLOAT, "alpha", 0.2F, "beta", 0.5F) },
    { "", "HardSwish", 14, OPSET_MAX, UNARY(MAP_HARD_SWISH, TYPES_FLOAT, .alpha = 1.0F / 6, .beta = 0.5F) },
    { "", "Shrink", 9, OPSET_MAX, UNARY(MAP_SHRINK, TYPES_NUMBER, "bias", 0, "lambd", 0.5F) },
    { "", "Elu", 1, OPSET_MAX, UNARY(MAP_SELU, TYPES_FLOAT, "alpha", 1, .beta = 1) },
    { "", "Selu", 6, OPSET_MAX, UNARY(MAP_SELU, TYPES_FLOAT, "alpha", 1.67326319F, "gamma", 1.05070102F) },
    { "", "Celu", 12, OPSET_MAX, UNARY(MAP_CELU, TYPES_FLOAT, "alpha", 1) },
    { "", "Swish", 24, OPSET_MAX, UNARY(MAP_SWISH, TYPES_FLOAT, "alpha", 1) },
    { "", "Sigmoid", 1, OPSET_MAX, REAL(MAP_SIGMOID) },
    { "", "Softplus", 1, OPSET_MAX, REAL(MAP_SOFTPLUS) },
    { "", "Softsign", 1, OPSET_MAX, REAL(MAP_SOFTSIGN) },
    { "", "Mish", 18, OPSET_MAX, REAL(MAP_MISH) },
    { "", "Gelu", 20, OPSET_MAX, ELEMENT_OP(1, 1, parse_gelu, MAP_GELU, TYPES_FLOAT, element_emit_function) });
/* clang-format on */
