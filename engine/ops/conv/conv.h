/* What all kinds of convolution do between their node and their method. */
#pragma once

#include "engine/methods/conv.h"
#include "engine/ops/conv/layer.h"

/* One convolution at one size of input. A residual is the step's second input. */
struct conv_plan {
    struct method_plan method;
    const struct node *node;    /* The convolution itself, which can be a part of the step's node. */
    struct requantized_add add; /* How a quantised residual is added. */
};

/* An input of `node`, which is the call's node or a part of it. A part's are constants. */
struct tensor conv_operand(const struct op_call *call, const struct node *node, enum conv_input index);

/* Checks a convolution against an input of this type and shape. */
status *conv_plan_init(struct conv_plan *plan, const struct op_call *call, const struct node *node,
                       enum dtype dtype, const struct shape *shape);

static inline struct shape conv_output_shape(const struct conv_plan *plan)
{
    return window_output_shape(&plan->method.window, filter_outputs(&plan->method.filter));
}

/* Whether the call's second input can be added to the result of `node` without broadcasting. */
bool conv_takes_residual(const struct op_call *call, const struct node *node);

/* Makes the plan the call's state. The caller sets the output. */
status *conv_infer(struct op_call *call, const struct node *node, struct conv_plan **out_plan);
status *conv_lower(struct op_call *call);

/* The part of that which lays out the step's operands. `plan` is the one that reads its first input. */
status *conv_choose_layouts(struct op_call *call, struct method_plan *plan, bool has_residual);

/* Does the phase that packs weights, or starts a job that the caller completes and runs. */
bool conv_is_packing(const struct op_call *call, const struct op_work *work);
status *conv_run_packing(const struct op_call *call, const struct op_work *work);
struct method_job conv_job_of(const struct op_call *call, const struct conv_plan *step,
                              const void *temporary);

/* The members that every kind of convolution has. */
#define CONV_MEMBERS                                                                                         \
    .strided_inputs = OP_INPUT(CONV_X), .bf16_inputs = OP_INPUT(CONV_X),                                     \
    .params_bytes = sizeof(struct conv_layer), .prepare = conv_layer_prepare, .release = conv_layer_release, \
    .lower = conv_lower

/* Of a fused node, whose second input is a residual. */
#define FUSED_CONV_MEMBERS \
    .min_inputs = 1, .max_inputs = 2, .strided_inputs = OP_ALL_INPUTS, .bf16_inputs = OP_ALL_INPUTS
