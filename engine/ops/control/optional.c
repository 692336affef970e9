/* An optional is just its content, or nothing. */
#include "engine/ops/control/datum.h"

static status *eval_optional(struct op_eval *eval)
{
    if (eval->input_count > 0)
        eval->outputs[0] = datum_take(&eval->inputs[0]);
    return NULL;
}

static status *eval_has_element(struct op_eval *eval)
{
    bool is_filled = eval->input_count > 0 && datum_is_present(&eval->inputs[0]);

    return datum_init_scalar(&eval->outputs[0], DTYPE_BOOL, is_filled, false);
}

static status *eval_get_element(struct op_eval *eval)
{
    REQUIRE(datum_is_present(&eval->inputs[0]), "the optional is empty");
    return eval_optional(eval);
}

static const struct op op_optional = { .max_inputs = 1,
                                       .string_inputs = OP_ALL_INPUTS,
                                       .eval = eval_optional };
static const struct op op_has_element = { .max_inputs = 1,
                                          .string_inputs = OP_ALL_INPUTS,
                                          .eval = eval_has_element };
static const struct op op_get_element = {
    .min_inputs = 1, .max_inputs = 1, .string_inputs = OP_ALL_INPUTS, .eval = eval_get_element
};

OP_ROWS({ "", "Optional", 15, 29, &op_optional, "type" },
        { "", "OptionalHasElement", 15, 29, &op_has_element },
        { "", "OptionalGetElement", 15, 29, &op_get_element });
