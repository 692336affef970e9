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
    { "", "Abs", 1, 29, PLAIN(MAP_ABS, TYPES_NUMBER), "consumed_inputs" },
    { "", "Neg", 1, 29, PLAIN(MAP_NEGATE, TYPES_NUMBER), "consumed_inputs" },
    { "", "Sign", 9, 29, PLAIN(MAP_SIGN, TYPES_NUMBER) },
    { "", "Floor", 1, 29, REAL(MAP_FLOOR), "consumed_inputs" },
    { "", "Ceil", 1, 29, REAL(MAP_CEIL), "consumed_inputs" },
    { "", "Round", 11, 29, REAL(MAP_ROUND) },
    { "", "Not", 1, 29, PLAIN(MAP_NOT, TYPES_BOOL) },
    { "", "BitwiseNot", 18, 29, PLAIN(MAP_NOT, TYPES_INTEGER) },
    { "", "IsNaN", 9, 29, REAL(MAP_IS_NAN) },
    { "", "IsInf", 10, 29, ELEMENT_OP(1, 1, parse_is_inf, MAP_IS_INF, TYPES_FLOAT, element_emit_function), "detect_negative detect_positive" },

    { "", "Reciprocal", 1, 29, REAL(MAP_RECIPROCAL), "consumed_inputs" },
    { "", "Sqrt", 1, 29, REAL(MAP_SQRT), "consumed_inputs" },
    { "", "Exp", 1, 29, REAL(MAP_EXP), "consumed_inputs" },
    { "", "Log", 1, 29, REAL(MAP_LOG), "consumed_inputs" },
    { "", "Erf", 9, 29, PLAIN(MAP_ERF, TYPES_NUMBER) },
    { "", "Sin", 7, 29, REAL(MAP_SIN) },
    { "", "Cos", 7, 29, REAL(MAP_COS) },
    { "", "Tan", 7, 29, REAL(MAP_TAN) },
    { "", "Asin", 7, 29, REAL(MAP_ASIN) },
    { "", "Acos", 7, 29, REAL(MAP_ACOS) },
    { "", "Atan", 7, 29, REAL(MAP_ATAN) },
    { "", "Sinh", 9, 29, REAL(MAP_SINH) },
    { "", "Cosh", 9, 29, REAL(MAP_COSH) },
    { "", "Tanh", 1, 29, REAL(MAP_TANH), "consumed_inputs" },
    { "", "Asinh", 9, 29, REAL(MAP_ASINH) },
    { "", "Acosh", 9, 29, REAL(MAP_ACOSH) },
    { "", "Atanh", 9, 29, REAL(MAP_ATANH) },

    { "", "Relu", 1, 29, PLAIN(MAP_RELU, TYPES_NUMBER), "consumed_inputs" },
    { "", "LeakyRelu", 1, 29, UNARY(MAP_LEAKY_RELU, TYPES_FLOAT, "alpha", 0.01F), "alpha consumed_inputs" },
    { "", "ThresholdedRelu", 1, 29, UNARY(MAP_THRESHOLDED_RELU, TYPES_FLOAT, "alpha", 1), "alpha" },
    { "", "HardSigmoid", 1, 29, UNARY(MAP_HARD_SIGMOID, TYPES_FLOAT, "alpha", 0.2F, "beta", 0.5F), "alpha beta consumed_inputs" },
    { "", "HardSwish", 14, 29, UNARY(MAP_HARD_SWISH, TYPES_FLOAT, .alpha = 1.0F / 6, .beta = 0.5F) },
    { "", "Shrink", 9, 29, UNARY(MAP_SHRINK, TYPES_NUMBER, "bias", 0, "lambd", 0.5F), "bias lambd" },
    { "", "Elu", 1, 29, UNARY(MAP_SELU, TYPES_FLOAT, "alpha", 1, .beta = 1), "alpha consumed_inputs" },
    { "", "Selu", 6, 29, UNARY(MAP_SELU, TYPES_FLOAT, "alpha", 1.67326319F, "gamma", 1.05070102F), "alpha gamma" },
    { "", "Celu", 12, 29, UNARY(MAP_CELU, TYPES_FLOAT, "alpha", 1), "alpha" },
    { "", "Swish", 24, 29, UNARY(MAP_SWISH, TYPES_FLOAT, "alpha", 1), "alpha" },
    { "", "Sigmoid", 1, 29, REAL(MAP_SIGMOID), "consumed_inputs" },
    { "", "Softplus", 1, 29, REAL(MAP_SOFTPLUS) },
    { "", "Softsign", 1, 29, REAL(MAP_SOFTSIGN) },
    { "", "Mish", 18, 29, REAL(MAP_MISH) },
    { "", "Gelu", 20, 29, ELEMENT_OP(1, 1, parse_gelu, MAP_GELU, TYPES_FLOAT, element_emit_function), "approximate" });
/* clang-format on */
