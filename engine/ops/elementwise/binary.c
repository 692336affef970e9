/* Arithmetic, comparisons and logic on two tensors that broadcast. */
#include "engine/ops/elementwise/elementwise.h"
#include "engine/ops/elementwise/on_strings.h"

#include <math.h>

/* Each multiplication adds half a unit in the last place to the error. */
enum {
    POWER_MAX_MULTIPLIED = 4
};

static status *parse_mod(const struct node *node, void *params)
{
    ((struct element_params *)params)->function = node_int(node, "fmod", 0) ? MAP_REMAINDER : MAP_MODULO;
    return NULL;
}

static status *parse_bit_shift(const struct node *node, void *params)
{
    static const char *const directions[] = { "LEFT", "RIGHT", NULL };
    int direction = 0;

    REQUIRE(node_attribute(node, "direction"), "the attribute \"direction\" is missing");
    TRY(node_choice(node, "direction", directions, &direction));
    ((struct element_params *)params)->function = direction ? MAP_SHIFT_RIGHT : MAP_SHIFT_LEFT;
    return NULL;
}

/* Opset 6 has one slope, or one for each channel. */
static status *parse_prelu(const struct node *node, void *params)
{
    const struct constant *slope = node_constant(node, 1);

    *(struct element_params *)params = (struct element_params){
        .function = MAP_PRELU,
        .has_axis = node->opset < 7 && (!slope || slope->view.shape.rank == 1),
        .axis = 1,
    };
    return NULL;
}

static struct map_program_value apply(struct map_program *program, enum map_function function,
                                      struct map_program_value first, struct map_program_value second)
{
    return element_apply(program, &(struct element_params){ function }, first.dtype, first, second);
}

/* With a known f32 on one side, each of these is a multiply-add that rounds just as the operator would. */
static status *emit_arithmetic(struct map_program *program, const struct node *node,
                               const struct element_operand *operands, struct map_program_value *out_result)
{
    const struct element_params *params = node->params;
    int known = operands[1].known != NULL;

    if (!operands[known].known || operands[0].value.dtype != DTYPE_F32 ||
        operands[1].value.dtype != DTYPE_F32)
        return element_emit_function(program, node, operands, out_result);

    double number = tensor_real(operands[known].known, 0);
    struct element_params affine = { MAP_AFFINE, 1, number };
    if (params->function == MAP_MULTIPLY)
        affine = (struct element_params){ MAP_AFFINE, number, -0.0 };
    else if (params->function == MAP_SUBTRACT && known == 1)
        affine.beta = -number;
    else if (params->function == MAP_SUBTRACT)
        affine.alpha = -1;
    *out_result =
        element_apply(program, &affine, DTYPE_F32, operands[!known].value, (struct map_program_value){ 0 });
    return NULL;
}

/* An integer has no infinity or NaN to show a division by zero with. */
static status *emit_division(struct map_program *program, const struct node *node,
                             const struct element_operand *operands, struct map_program_value *out_result)
{
    struct element_params params = *(const struct element_params *)node->params;
    const struct tensor *known = operands[1].known;
    enum dtype dtype = operands[0].value.dtype;

    TRY(require_type(dtype, TYPES_NUMBER, "the input"));
    TRY(require_same_type(dtype, operands[1].value.dtype));
    params.checks_divisor = dtype_is_integer(dtype) && (!known || tensor_real(known, 0) == 0);
    *out_result = element_apply(program, &params, dtype, operands[0].value, operands[1].value);
    return NULL;
}

static bool is_simple_exponent(double exponent, enum dtype dtype)
{
    bool whole = exponent == floor(exponent) && exponent != 0 && fabs(exponent) <= POWER_MAX_MULTIPLIED;

    return dtype_is_float(dtype) ? whole || fabs(exponent) == 0.5 : whole && exponent > 0;
}

static struct map_program_value simple_power(struct map_program *program, struct map_program_value base,
                                             double exponent)
{
    const struct map_program_value none = { 0 };
    struct map_program_value power = base;

    if (fabs(exponent) == 0.5)
        power = apply(program, MAP_HALF_POWER, base, none);
    for (int factors = 1; factors < fabs(exponent); factors++)
        power = apply(program, MAP_MULTIPLY, power, base);
    return exponent < 0 ? apply(program, MAP_RECIPROCAL, power, none) : power;
}

/* The exponent has a type of its own. */
static status *emit_power(struct map_program *program, const struct node *node,
                          const struct element_operand *operands, struct map_program_value *out_result)
{
    struct map_program_value base = operands[0].value;
    struct map_program_value exponent = operands[1].value;

    TRY(require_type(base.dtype, TYPES_FLOAT | TYPES_INDEX, "the base"));
    TRY(require_type(exponent.dtype, TYPES_NUMBER, "the exponent"));
    if (operands[1].known && is_simple_exponent(tensor_real(operands[1].known, 0), base.dtype)) {
        *out_result = simple_power(program, base, tensor_real(operands[1].known, 0));
        return NULL;
    }

    enum dtype compute = base.dtype;
    if (!dtype_is_float(base.dtype))
        compute = dtype_is_float(exponent.dtype) ? DTYPE_F64 : DTYPE_I64;
    *out_result = map_program_convert(program, element_apply(program, node->params, compute, base, exponent),
                                      base.dtype);
    return NULL;
}

#define PARSED(parse, ...) ELEMENT_OP(2, 2, parse, .emit = element_emit_function, __VA_ARGS__)
#define BINARY(map_function, type_set) PARSED(element_parse, .function = (map_function), .types = (type_set))
#define ARITHMETIC(function) ELEMENT_OP(2, 2, element_parse, function, TYPES_NUMBER, emit_arithmetic)
#define SWAPPED(map_function) \
    PARSED(element_parse, .function = (map_function), .types = TYPES_NUMBER, .swapped = true)

/* clang-format off */
static const struct op op_equal = {
    ELEMENT_MEMBERS(2, 2, element_parse, MAP_EQUAL, TYPES_NUMBER | TYPES_BOOL, element_emit_function),
    .stand_in = equal_for_strings,
};

OP_ROWS(
    { "", "Add", 1, 29, ARITHMETIC(MAP_ADD), "axis<7 broadcast consumed_inputs" },
    { "", "Sub", 1, 29, ARITHMETIC(MAP_SUBTRACT), "axis<7 broadcast consumed_inputs" },
    { "", "Mul", 1, 29, ARITHMETIC(MAP_MULTIPLY), "axis<7 broadcast consumed_inputs" },
    { "", "Div", 1, 29, ELEMENT_OP(2, 2, element_parse, MAP_DIVIDE, .emit = emit_division), "axis<7 broadcast consumed_inputs" },
    { "", "Mod", 10, 29, ELEMENT_OP(2, 2, parse_mod, .emit = emit_division), "fmod" },
    { "", "Pow", 1, 29, ELEMENT_OP(2, 2, element_parse, MAP_POWER, .emit = emit_power), "axis<7 broadcast" },
    { "", "PRelu", 1, 29, PARSED(parse_prelu, .types = TYPES_NUMBER), "consumed_inputs" },

    { "", "Equal", 1, 29, &op_equal, "axis<7 broadcast" },
    { "", "Less", 1, 29, BINARY(MAP_LESS, TYPES_NUMBER), "axis<7 broadcast" },
    { "", "LessOrEqual", 12, 29, BINARY(MAP_LESS_OR_EQUAL, TYPES_NUMBER) },
    { "", "Greater", 1, 29, SWAPPED(MAP_LESS), "axis<7 broadcast" },
    { "", "GreaterOrEqual", 12, 29, SWAPPED(MAP_LESS_OR_EQUAL) },

    { "", "And", 1, 29, BINARY(MAP_AND, TYPES_BOOL), "axis<7 broadcast" },
    { "", "Or", 1, 29, BINARY(MAP_OR, TYPES_BOOL), "axis<7 broadcast" },
    { "", "Xor", 1, 29, BINARY(MAP_XOR, TYPES_BOOL), "axis<7 broadcast" },
    { "", "BitwiseAnd", 18, 29, BINARY(MAP_AND, TYPES_INTEGER) },
    { "", "BitwiseOr", 18, 29, BINARY(MAP_OR, TYPES_INTEGER) },
    { "", "BitwiseXor", 18, 29, BINARY(MAP_XOR, TYPES_INTEGER) },
    { "", "BitShift", 11, 29, PARSED(parse_bit_shift, .types = TYPES_INTEGER), "direction" });
/* clang-format on */
