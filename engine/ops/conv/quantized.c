/* QuantizedConv, which QLinearConv, ConvInteger and quantised graphs all become, and its form with an
 * addition behind it. Without an input scale it gives the i32 sums; without an output scale, floats. */
#include "engine/ir/builder.h"
#include "engine/ops/arguments.h"
#include "engine/ops/conv/conv.h"
#include "engine/ops/conv/fused.h"

#include <inttypes.h>
#include <math.h>

#define TYPES_BYTE (TYPE_BIT(DTYPE_U8) | TYPE_BIT(DTYPE_I8))

/* The variant says which of QuantizedConv's inputs each of the node's is. */
static status *expand_standard(struct node *node)
{
    const enum conv_input *roles = node->op->variant;
    struct value *inputs[CONV_INPUT_COUNT] = { 0 };
    struct builder builder = builder_at(node);

    for (size_t index = 0; index < node->input_count; index++)
        inputs[roles[index]] = node->inputs[index];
    struct value *result = build_node(&builder, "QuantizedConv", inputs, CONV_INPUT_COUNT, 1);
    if (result)
        TRY(node_copy_attributes(builder.last, node));
    return BUILD_REPLACE(&builder, result);
}

static status *parse_quantized(const struct node *node, void *params)
{
    struct conv_layer *layer = params;

    layer->activation = (struct activation){ ACTIVATION_CLIP, node_float(node, "low", -INFINITY),
                                             node_float(node, "high", INFINITY) };
    return conv_layer_parse(node, false, layer);
}

/* An omitted operand passes. */
static status *check_operand(const struct op_call *call, const struct conv_plan *plan, enum conv_input index,
                             uint32_t types, const char *role)
{
    struct tensor operand = conv_operand(call, plan->node, index);
    int64_t other_count = index == CONV_WEIGHTS_SCALE ? filter_outputs(&plan->method.filter) : 1;

    if (!operand.dtype)
        return NULL;
    REQUIRE(tensor_count(&operand) == 1 || tensor_count(&operand) == other_count,
            "%s is %s, expected one value%s", role, shape_text(&operand.shape).text,
            index == CONV_WEIGHTS_SCALE ? ", or one for each output channel" : "");
    return require_type(operand.dtype, types, role);
}

static enum dtype result_type(const struct op_call *call, const struct node *node)
{
    if (conv_operand(call, node, CONV_Y_SCALE).dtype)
        return conv_operand(call, node, CONV_Y_ZERO).dtype ?: DTYPE_U8;
    return conv_operand(call, node, CONV_X_SCALE).dtype ? DTYPE_F32 : DTYPE_I32;
}

static status *infer_node(struct op_call *call, const struct node *node, struct conv_plan **out_plan)
{
    TRY(require_type(call->inputs[0].dtype, TYPES_BYTE, "the input"));
    TRY(conv_infer(call, node, out_plan));

    const struct conv_plan *plan = *out_plan;
    TRY(check_operand(call, plan, CONV_X_SCALE, TYPE_BIT(DTYPE_F32), "the input's scale"));
    TRY(check_operand(call, plan, CONV_X_ZERO, TYPE_BIT(call->inputs[0].dtype), "the input's zero point"));
    TRY(check_operand(call, plan, CONV_WEIGHTS_SCALE, TYPE_BIT(DTYPE_F32), "the weights' scale"));
    TRY(check_operand(call, plan, CONV_Y_SCALE, TYPE_BIT(DTYPE_F32), "the output's scale"));
    TRY(check_operand(call, plan, CONV_Y_ZERO, TYPES_BYTE, "the output's zero point"));

    struct shape shape = conv_output_shape(plan);
    op_set_output(call, 0, result_type(call, node), &shape);
    return NULL;
}

static status *infer_quantized(struct op_call *call)
{
    struct conv_plan *plan = NULL;

    return infer_node(call, call->node, &plan);
}

static float scalar_or(const struct op_call *call, const struct node *node, enum conv_input index,
                       float fallback)
{
    struct tensor operand = conv_operand(call, node, index);

    return operand.dtype ? (float)tensor_real(&operand, 0) : fallback;
}

static struct requantize requantize_of(const struct op_call *call, const struct method_job *job)
{
    const struct conv_plan *plan = call->state;
    const struct node *node = plan->node;
    struct tensor bias = conv_operand(call, node, CONV_BIAS);
    struct tensor weight_scales = conv_operand(call, node, CONV_WEIGHTS_SCALE);
    enum dtype result = result_type(call, node);
    struct requantize how = {
        .integer_bias = bias.dtype == DTYPE_I32 ? bias.data : NULL,
        .real_bias = bias.dtype == DTYPE_F32 ? bias.data : NULL,
        .input_scale = scalar_or(call, node, CONV_X_SCALE, 1),
        .weight_scales = weight_scales.data,
        .per_channel = tensor_count(&weight_scales) > 1,
        .output_scale = scalar_or(call, node, CONV_Y_SCALE, 1),
        .output_zero = (int32_t)scalar_or(call, node, CONV_Y_ZERO, 0),
        .low = job->finish.low,
        .high = job->finish.high,
        .add = plan->add,
        .out = job->finish.out,
    };

    how.add.residual = job->finish.residual;
    if (dtype_size(result) == 1)
        requantize_limit(result == DTYPE_I8, how.output_scale, how.output_zero, &how.low, &how.high);
    return how;
}

static status *run_quantized(const struct op_call *call, const struct op_work *work)
{
    if (conv_is_packing(call, work))
        return conv_run_packing(call, work);
    const struct conv_plan *plan = call->state;
    struct method_job job = conv_job_of(call, plan, work->temporary);

    job.input_zero = (int32_t)scalar_or(call, plan->node, CONV_X_ZERO, 0);
    job.requantize = requantize_of(call, &job);
    return op_run_method(&job, work);
}

static bool accepts_add(const struct op_call *call)
{
    const struct quantized_add *params = call->params;

    return dtype_size(call->inputs[1].dtype) == 1 &&
           tensor_element(&call->inputs[1]) == params->add.residual.element &&
           conv_takes_residual(call, call->node->parts[0]);
}

static status *infer_add(struct op_call *call)
{
    const struct quantized_add *params = call->params;
    struct conv_plan *plan = NULL;

    TRY(infer_node(call, call->node->parts[0], &plan));
    plan->method.has_residual = true;
    plan->add = params->add;
    call->outputs[0].dtype = params->out == ELEMENT_I8 ? DTYPE_I8 : DTYPE_U8;
    return NULL;
}

static const enum conv_input linear_roles[] = {
    CONV_X,       CONV_X_SCALE, CONV_X_ZERO, CONV_WEIGHTS, CONV_WEIGHTS_SCALE, CONV_WEIGHTS_ZERO,
    CONV_Y_SCALE, CONV_Y_ZERO,  CONV_BIAS,
};
static const enum conv_input integer_roles[] = { CONV_X, CONV_WEIGHTS, CONV_X_ZERO, CONV_WEIGHTS_ZERO };

static const struct op op_linear = {
    .min_inputs = 8,
    .max_inputs = 9,
    .variant = linear_roles,
    .expand = expand_standard,
};

static const struct op op_integer = {
    .min_inputs = 2,
    .max_inputs = 4,
    .variant = integer_roles,
    .expand = expand_standard,
};

static const struct op op_quantized = {
    CONV_MEMBERS,
    .min_inputs = 2,
    .max_inputs = CONV_INPUT_COUNT,
    .parse = parse_quantized,
    .infer = infer_quantized,
    .run = run_quantized,
};

static const struct op op_quantized_add = {
    FUSED_CONV_MEMBERS,     .params_bytes = sizeof(struct quantized_add),
    .accepts = accepts_add, .infer = infer_add,
    .lower = conv_lower,    .run = run_quantized,
};

OP_ROWS({ "", "QLinearConv", 10, 29, &op_linear, "auto_pad dilations group kernel_shape pads strides" },
        { "", "ConvInteger", 10, 29, &op_integer, "auto_pad dilations group kernel_shape pads strides" },
        { DOMAIN_INTERNAL, "QuantizedConv", 1, OPSET_MAX, &op_quantized },
        { DOMAIN_INTERNAL, "QuantizedConvAdd", 1, OPSET_MAX, &op_quantized_add });
