#include "engine/ops/conv/conv.h"

#include <inttypes.h>
#include <math.h>

struct tensor conv_operand(const struct op_call *call, const struct node *node, enum conv_input index)
{
    if (node == call->node)
        return op_input(call, index) ? call->inputs[index] : (struct tensor){ 0 };
    const struct constant *constant = node_constant(node, index);

    return constant ? tensor_of_view(&constant->view) : (struct tensor){ 0 };
}

static struct filter_weights weights_of(const struct op_call *call, const struct node *node)
{
    return (struct filter_weights){ .values = conv_operand(call, node, CONV_WEIGHTS),
                                    .zeros = conv_operand(call, node, CONV_WEIGHTS_ZERO) };
}

static status *check_operands(const struct filter *filter, enum dtype dtype, const struct shape *shape,
                              const struct tensor *bias)
{
    bool both_bytes = dtype_is_8_bit_integer(filter->dtype) && dtype_is_8_bit_integer(dtype);

    REQUIRE(dtype == filter->dtype || both_bytes, "the input is %s, but the weights are %s",
            dtype_name(dtype), dtype_name(filter->dtype));
    REQUIRE(shape->dims[1] == filter->groups * filter->channels,
            "the input has %" PRId64 " channels, but the weights expect %" PRId64, shape->dims[1],
            filter->groups * filter->channels);
    if (!bias->dtype)
        return NULL;
    REQUIRE(both_bytes ? bias->dtype == DTYPE_I32 || bias->dtype == DTYPE_F32 : bias->dtype == dtype,
            "the bias is %s, but the input is %s", dtype_name(bias->dtype), dtype_name(dtype));
    REQUIRE(tensor_count(bias) == filter_outputs(filter), "the bias is %s, expected [%" PRId64 "]",
            shape_text(&bias->shape).text, filter_outputs(filter));
    return NULL;
}

status *conv_plan_init(struct conv_plan *plan, const struct op_call *call, const struct node *node,
                       enum dtype dtype, const struct shape *shape)
{
    const struct conv_layer *layer = node->params;
    struct tensor bias = conv_operand(call, node, CONV_BIAS);
    struct shape weights_shape = layer->weights_shape;
    struct method_plan *method = &plan->method;

    *plan = (struct conv_plan){
        .method = { .filter = layer->packed.filter,
                    .has_bias = bias.dtype != DTYPE_NONE,
                    .activation = layer->activation },
        .node = node,
    };
    if (layer->packed.buffer) {
        method->weights = layer->packed.buffer->data;
    } else {
        struct filter_weights weights = weights_of(call, node);

        weights_shape = weights.values.shape;
        TRY(conv_filter_init(&method->filter, layer, &weights, false, call->env));
    }
    TRY(window_resolve(&layer->attributes, shape,
                       (struct ints){ weights_shape.dims + 2, (size_t)weights_shape.rank - 2 },
                       &method->window));
    return check_operands(&method->filter, dtype, shape, &bias);
}

bool conv_takes_residual(const struct op_call *call, const struct node *node)
{
    struct conv_plan plan;

    if (!status_consume(conv_plan_init(&plan, call, node, call->inputs[0].dtype, &call->inputs[0].shape)))
        return false;
    struct shape shape = conv_output_shape(&plan);
    return shape_equal(&shape, &call->inputs[1].shape);
}

status *conv_infer(struct op_call *call, const struct node *node, struct conv_plan **out_plan)
{
    TRY_ALLOC(*out_plan = op_new_state(call, sizeof **out_plan));
    return conv_plan_init(*out_plan, call, node, call->inputs[0].dtype, &call->inputs[0].shape);
}

status *conv_choose_layouts(struct op_call *call, struct method_plan *plan, bool has_residual)
{
    const struct filter *filter = &plan->filter;
    const struct tensor *input = &call->inputs[0];
    struct tensor *output = &call->outputs[0];
    bool is_bf16 = call->env->precision == PRECISION_BF16 && filter->dtype == DTYPE_F32 && plan->weights;

    tensor_set_channels_last(output);
    output->is_bf16 = is_bf16;
    plan->planar = filter->method->reads_planes && filter->groups == 1 &&
                   filter->channels <= PIXELS_MAX_PLANES && !tensor_is_channels_last(input) &&
                   tensor_is_dense(input);
    if (filter->method == &conv_onednn_matmul && filter->element == ELEMENT_BF16) {
        /* Its gather would convert each input again for each tap. */
        struct tensor wanted = *input;

        tensor_set_channels_last(&wanted);
        wanted.is_bf16 = true;
        TRY(op_require_layout(call, 0, &wanted));
    } else if (!plan->planar) {
        TRY(op_require_pixels(call, 0, is_bf16));
    }
    if (has_residual) {
        TRY(op_require_pixels(call, 1, true));
        op_allow_in_place(call, 1);
    }
    plan->input = tensor_element(input);
    plan->output = tensor_element(output);
    return NULL;
}

status *conv_lower(struct op_call *call)
{
    struct conv_plan *step = (struct conv_plan *)call->state;
    struct method_plan *plan = &step->method;
    const struct packed_filter *second = &((const struct conv_layer *)step->node->params)->for_large_images;
    const struct filter *filter = &plan->filter;

    if (second->buffer && winograd_pays(&second->filter, &plan->window)) {
        plan->filter = second->filter;
        plan->direct_weights = plan->weights;
        plan->weights = second->buffer->data;
    }
    TRY(conv_choose_layouts(call, plan, plan->has_residual));
    if (!plan->weights) {
        TRY(filter->method->packed_bytes(filter, call->env, &call->temporary_bytes));
        op_add_phase(call, OP_SERIAL, 1, (double)call->temporary_bytes * 10 * COST_BYTE_NS);
    }
    call->flops = conv_flops(plan);
    if (dtype_is_integer(filter->dtype))
        call->precision = "int8";
    return op_add_method(call, plan);
}

bool conv_is_packing(const struct op_call *call, const struct op_work *work)
{
    return work->phase < call->phase_count - 1;
}

status *conv_run_packing(const struct op_call *call, const struct op_work *work)
{
    const struct conv_plan *plan = call->state;
    struct filter_weights weights = weights_of(call, plan->node);

    return plan->method.filter.method->pack(&plan->method.filter, call->env, &weights, work->temporary);
}

struct method_job conv_job_of(const struct op_call *call, const struct conv_plan *step, const void *temporary)
{
    const struct method_plan *plan = &step->method;
    struct method_job job = {
        .plan = plan,
        .weights = plan->weights ? plan->weights : temporary,
        .input = tensor_pixels(&call->inputs[0]),
        .finish = { .bias = conv_operand(call, step->node, CONV_BIAS).data,
                    .out = tensor_pixels(&call->outputs[0]),
                    .low = -INFINITY,
                    .high = INFINITY },
    };

    if (plan->has_residual)
        job.finish.residual = tensor_pixels(&call->inputs[1]);
    if (plan->activation.kind == ACTIVATION_RELU) {
        job.finish.low = 0;
    } else if (plan->activation.kind == ACTIVATION_CLIP) {
        job.finish.low = plan->activation.alpha;
        job.finish.high = plan->activation.beta;
    } else {
        job.late_activation = plan->activation;
    }
    return job;
}
