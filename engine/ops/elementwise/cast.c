/* Changes of type, by value or bit for bit. */
#include "engine/ops/elementwise/elementwise.h"

static status *parse_target(const struct node *node, void *params)
{
    struct element_params *cast = params;

    TRY(node_dtype(node, "to", &cast->to));
    REQUIRE(cast->to, "the attribute \"to\" is missing");
    return NULL;
}

static status *emit_cast(struct program *program, const struct node *node,
                         const struct element_operand *operands, struct program_value *out_result)
{
    const struct element_params *params = node->params;

    *out_result = program_convert(program, operands[0].value, params->to);
    return NULL;
}

static status *emit_cast_like(struct program *program, const struct node *node,
                              const struct element_operand *operands, struct program_value *out_result)
{
    *out_result = program_convert(program, operands[0].value, operands[1].value.dtype);
    return NULL;
}

static status *emit_bit_cast(struct program *program, const struct node *node,
                             const struct element_operand *operands, struct program_value *out_result)
{
    const struct element_params *params = node->params;
    struct program_value input = operands[0].value;

    REQUIRE(dtype_size(input.dtype) == dtype_size(params->to), "%s and %s differ in size",
            dtype_name(input.dtype), dtype_name(params->to));
    *out_result = (struct program_value){ input.slot, params->to };
    return NULL;
}

static const struct op op_cast_like = {
    ELEMENT_MEMBERS(2, 2, element_parse, .emit = emit_cast_like),
    .shape_inputs = OP_INPUT(1),
};

OP_ROWS({ "", "Cast", 6, OPSET_MAX, ELEMENT_OP(1, 1, parse_target, .emit = emit_cast) },
        { "", "CastLike", 15, OPSET_MAX, &op_cast_like },
        { "", "BitCast", 26, OPSET_MAX, ELEMENT_OP(1, 1, parse_target, .emit = emit_bit_cast) });
