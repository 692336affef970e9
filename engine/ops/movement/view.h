#pragma once

#include "engine/ops/arguments.h"

/* The members of an operator whose outputs are views of its first input, and whose others are lists. */
#define VIEW_MEMBERS(least, most)                                                             \
    .min_inputs = (least), .max_inputs = (most), .value_inputs = OP_INPUTS_FROM(1),           \
    .strided_inputs = OP_ALL_INPUTS, .bf16_inputs = OP_INPUT(0), .small_inputs = OP_INPUT(0), \
    .string_inputs = OP_INPUT(0)

/* Makes an output a view of the first input with the same strides, `offset` elements in. */
static inline void op_view_alike(struct op_call *call, size_t output, int64_t offset)
{
    for (int axis = 0; axis < call->inputs[0].shape.rank; axis++)
        call->outputs[output].strides[axis] = call->inputs[0].strides[axis];
    op_view(call, output, 0, offset);
}
