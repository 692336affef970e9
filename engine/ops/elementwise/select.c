/* Where and Clip, which pick each result among their inputs. */
#include "engine/ops/elementwise/elementwise.h"

#include <float.h>
#include <math.h>

static status *emit_where(struct map_program *program, const struct node *node,
                          const struct element_operand *operands, struct map_program_value *out_result)
{
    enum dtype dtype = operands[1].value.dtype;
    struct map_program_step step = { map_select_kernel(dtype_size(dtype)) };

    TRY(require_type(operands[0].value.dtype, TYPES_BOOL, "the condition"));
    TRY(require_same_type(dtype, operands[2].value.dtype));
    for (int operand = 0; operand < MAP_MAX_OPERANDS; operand++)
        step.operands[operand] = (uint8_t)operands[operand].value.slot;
    *out_result = map_program_add_step(program, step, dtype);
    return NULL;
}

/* Floats are clipped in one step if the plan knows the bounds. One that is absent is the type's limit. */
static bool find_bounds(const struct element_operand *operands, struct element_params *out_params)
{
    enum dtype dtype = operands[0].value.dtype;
    double limit = dtype == DTYPE_F32 ? FLT_MAX : DBL_MAX;
    double bounds[] = { -limit, limit };

    for (int side = 0; side < 2; side++) {
        const struct element_operand *bound = &operands[1 + side];

        if (bound->value.dtype)
            bounds[side] = bound->known ? tensor_real(bound->known, 0) : NAN;
    }
    *out_params = (struct element_params){ MAP_CLIP, bounds[0], bounds[1] };
    return dtype_is_float(dtype) && !isnan(bounds[0]) && !isnan(bounds[1]);
}

static status *emit_clip(struct map_program *program, const struct node *node,
                         const struct element_operand *operands, struct map_program_value *out_result)
{
    struct map_program_value result = operands[0].value;
    struct element_params params;

    TRY(require_type(result.dtype, TYPES_NUMBER, "the input"));
    for (int bound = 1; bound <= 2; bound++) {
        if (operands[bound].value.dtype)
            TRY(require_same_type(result.dtype, operands[bound].value.dtype));
    }
    if (find_bounds(operands, &params)) {
        *out_result = element_apply(program, &params, result.dtype, result, (struct map_program_value){ 0 });
        return NULL;
    }
    for (int bound = 1; bound <= 2; bound++) {
        params.function = bound == 1 ? MAP_MAX : MAP_MIN;
        if (operands[bound].value.dtype)
            result = element_apply(program, &params, result.dtype, result, operands[bound].value);
    }
    *out_result = result;
    return NULL;
}

static const struct op op_where = {
    ELEMENT_MEMBERS(3, 3, element_parse, .emit = emit_where),
    .string_inputs = OP_INPUTS_FROM(1),
};

OP_ROWS({ "", "Where", 9, 29, &op_where },
        { "", "Clip", 1, 10,
          ELEMENT_OP(1, 1, element_parse, MAP_CLIP, TYPES_FLOAT, element_emit_function, "min", -FLT_MAX,
                     "max", FLT_MAX),
          "consumed_inputs max min" },
        { "", "Clip", 11, 29, ELEMENT_OP(1, 3, element_parse, .emit = emit_clip) });
