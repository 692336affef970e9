/* Conv and ConvTranspose, and FusedConv: one of them with the addition and the activation behind it. */
#include "engine/ops/conv/conv.h"

#include "engine/ops/arguments.h"
#include "engine/ops/conv/fused.h"

static status *parse_conv(const struct node *node, void *params)
{
    return conv_layer_parse(node, node_is(node, "ConvTranspose"), params);
}

static status *infer_node(struct op_call *call, const struct node *node, struct conv_plan **out_plan)
{
    TRY(require_type(call->inputs[0].dtype, TYPES_FLOAT, "the input"));
    TRY(conv_infer(call, node, out_plan));

    struct shape shape = conv_output_shape(*out_plan);
    op_set_output(call, 0, call->inputs[0].dtype, &shape);
    return NULL;
}

static status *infer_conv(struct op_call *call)
{
    struct conv_plan *plan = NULL;

    return infer_node(call, call->node, &plan);
}

static status *run_conv(const struct op_call *call, const struct op_work *work)
{
    if (conv_is_packing(call, work))
        return conv_run_packing(call, work);
    struct method_job job = conv_job_of(call, call->state, work->temporary);

    return op_run_method(&job, work);
}

static bool accepts_fused(const struct op_call *call)
{
    const struct conv_ending *ending = call->params;

    return !ending->has_residual ||
           (call->inputs[1].dtype == DTYPE_F32 && conv_takes_residual(call, call->node->parts[0]));
}

static status *infer_fused(struct op_call *call)
{
    const struct conv_ending *ending = call->params;
    struct conv_plan *plan = NULL;

    TRY(infer_node(call, call->node->parts[0], &plan));
    plan->method.activation = ending->activation;
    plan->method.has_residual = ending->has_residual;
    return NULL;
}

static const struct op op_conv = {
    CONV_MEMBERS, .min_inputs = 2, .max_inputs = 3, .parse = parse_conv, .infer = infer_conv, .run = run_conv,
};

static const struct op op_fused_conv = {
    FUSED_CONV_MEMBERS,       .params_bytes = sizeof(struct conv_ending),
    .accepts = accepts_fused, .infer = infer_fused,
    .lower = conv_lower,      .run = run_conv,
};

OP_ROWS({ "", "Conv", 1, 29, &op_conv, "auto_pad dilations group kernel_shape pads strides" },
        { "", "ConvTranspose", 1, 29, &op_conv,
          "auto_pad dilations group kernel_shape output_padding output_shape pads strides" },
        { DOMAIN_INTERNAL, "FusedConv", 1, OPSET_MAX, &op_fused_conv });
