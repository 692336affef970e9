/* Changes of type, by value or bit for bit. */
#include "engine/kernels/map/small.h"
#include "engine/ops/elementwise/elementwise.h"
#include "engine/ops/elementwise/on_strings.h"

/* For a small float: its kernel's alpha and beta. */
static status *parse_rounding(const struct node *node, void *params)
{
    static const char *const modes[] = { "up", "down", "nearest", NULL };
    struct element_params *cast = params;
    int mode = SMALL_ROUNDS_UP;

    TRY(node_choice(node, "round_mode", modes, &mode));
    cast->alpha = node_int(node, "saturate", 1) ? SMALL_SATURATES : SMALL_OVERFLOWS;
    cast->beta = mode;
    return NULL;
}

static status *parse_target(const struct node *node, void *params)
{
    struct element_params *cast = params;

    TRY(node_dtype_or_string(node, "to", &cast->to));
    REQUIRE(cast->to, "the attribute \"to\" is missing");
    return parse_rounding(node, params);
}

static status *emit_cast(struct map_program *program, const struct node *node,
                         const struct element_operand *operands, struct map_program_value *out_result)
{
    const struct element_params *params = node->params;
    enum dtype to = params->to ? params->to : operands[1].value.dtype;

    REQUIRE(to != DTYPE_STRING, "a chain makes no strings");
    *out_result = map_program_convert(program, operands[0].value, to);
    if (dtype_is_small(to) && to != operands[0].value.dtype) {
        program->steps[program->step_count - 1].alpha = params->alpha;
        program->steps[program->step_count - 1].beta = params->beta;
    }
    return NULL;
}

static status *emit_bit_cast(struct map_program *program, const struct node *node,
                             const struct element_operand *operands, struct map_program_value *out_result)
{
    const struct element_params *params = node->params;
    struct map_program_value input = operands[0].value;

    REQUIRE(params->to != DTYPE_STRING, "a string has no bits");
    REQUIRE(dtype_size(input.dtype) == dtype_size(params->to), "%s and %s differ in size",
            dtype_name(input.dtype), dtype_name(params->to));
    *out_result = (struct map_program_value){ input.slot, params->to };
    return NULL;
}

static const struct op op_cast = {
    ELEMENT_MEMBERS(1, 1, parse_target, .emit = emit_cast),
    .stand_in = cast_for_strings,
};

static const struct op op_cast_like = {
    ELEMENT_MEMBERS(2, 2, parse_rounding, .emit = emit_cast),
    .shape_inputs = OP_INPUT(1),
    .stand_in = cast_for_strings,
};

OP_ROWS({ "", "Cast", 6, 29, &op_cast, "round_mode saturate to" },
        { "", "CastLike", 15, 29, &op_cast_like, "round_mode saturate" },
        { "", "BitCast", 26, 29, ELEMENT_OP(1, 1, parse_target, .emit = emit_bit_cast), "to" });
