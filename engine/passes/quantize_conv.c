/* Turns the convolutions of a graph with QuantizeLinear and DequantizeLinear nodes into integer ones, and
 * keeps the pools and residual additions between them in bytes. */
#include "engine/ops/conv/fused.h"
#include "engine/passes/activation.h"
#include "engine/passes/conv_match.h"
#include "engine/passes/passes.h"

/* One positive scale and one zero point for a whole tensor of bytes. */
struct quantization {
    float scale;
    int32_t zero;
    enum dtype dtype;
};

static bool is_bytes(const struct constant *constant)
{
    return constant && (constant->view.dtype == DTYPE_U8 || constant->view.dtype == DTYPE_I8);
}

static bool match_parameters(const struct node *node, size_t first, struct quantization *out_quantization)
{
    double scale;
    double zero;

    if (!value_scalar(node_input(node, first), &scale) || !value_scalar(node_input(node, first + 1), &zero) ||
        node_constant(node, first)->view.dtype != DTYPE_F32 || !is_bytes(node_constant(node, first + 1)))
        return false;
    *out_quantization =
        (struct quantization){ (float)scale, (int32_t)zero, node_constant(node, first + 1)->view.dtype };
    return scale > 0 && isfinite(scale);
}

static bool match_quantize(const struct node *node, struct quantization *out_quantization)
{
    return node_is(node, "QuantizeLinear") && match_parameters(node, 1, out_quantization);
}

static bool match_dequantize(const struct node *node, struct quantization *out_quantization)
{
    return node_is(node, "DequantizeLinear") && match_parameters(node, 1, out_quantization);
}

static bool match_clamp(const struct node *node, float *out_low, float *out_high)
{
    struct activation activation;

    if (!activation_of_node(node, &activation) ||
        (activation.kind != ACTIVATION_RELU && activation.kind != ACTIVATION_CLIP))
        return false;
    *out_low = activation.kind == ACTIVATION_CLIP ? activation.alpha : 0;
    *out_high = activation.kind == ACTIVATION_CLIP ? activation.beta : INFINITY;
    return true;
}

static bool dequantizes_weights(const struct node *node)
{
    if (!node || !is_bytes(node_constant(node, 0)) || !conv_is_constant(node))
        return false;
    const struct shape *weights = &node_constant(node, 0)->view.shape;
    const struct shape *scales = &node_constant(node, 1)->view.shape;
    int64_t axis = node_int(node, "axis", 1);

    return shape_count(weights) > 0 && node_int(node, "block_size", 0) == 0 &&
           (shape_count(scales) == 1 || (scales->rank == 1 && (axis == 0 || axis == -weights->rank)));
}

/* The bias stays as it is: a dequantised one is folded to floats later. */
static status *quantize_inputs(struct node *conv)
{
    struct node *x = conv->inputs[CONV_X]->producer;
    struct node *weights = value_producer(conv->inputs[CONV_WEIGHTS], "DequantizeLinear");
    struct builder builder = builder_at(conv);
    struct quantization quantization;

    if (!match_dequantize(x, &quantization) || !dequantizes_weights(weights))
        return NULL;
    struct value *result =
        BUILD(&builder, "QuantizedConv", x->inputs[0], weights->inputs[0], node_input(conv, CONV_BIAS),
              x->inputs[1], x->inputs[2], weights->inputs[1], node_input(weights, 2));
    if (result) {
        TRY(node_copy_attributes(builder.last, conv));
        TRY(node_absorb(builder.last, x));
        TRY(node_absorb(builder.last, weights));
    }
    return BUILD_REPLACE(&builder, result);
}

static bool gives_floats(const struct node *conv)
{
    return node_is(conv, "QuantizedConv") && node_input(conv, CONV_X_SCALE) &&
           !node_input(conv, CONV_Y_SCALE);
}

/* A maximum commutes with a rising map. */
static bool pools_bytes(const struct node *pool, const struct quantization *after)
{
    struct quantization before;

    return node_is(pool, "MaxPool") && !node_output(pool, 1) &&
           match_dequantize(pool->inputs[0]->producer, &before) && before.scale == after->scale &&
           before.zero == after->zero && before.dtype == after->dtype;
}

static status *absorb_into_producer(struct node *node)
{
    struct node *producer = sole_producer(node, 0);
    struct quantization quantization;
    float low;
    float high;

    if (gives_floats(producer) && !node_attribute(producer, "low") && match_clamp(node, &low, &high)) {
        TRY(node_set_float(producer, "low", low));
        TRY(node_set_float(producer, "high", high));
    } else if (gives_floats(producer) && match_quantize(node, &quantization)) {
        TRY(node_set_input(producer, CONV_Y_SCALE, node->inputs[1]));
        TRY(node_set_input(producer, CONV_Y_ZERO, node->inputs[2]));
    } else if (match_quantize(node, &quantization) && pools_bytes(producer, &quantization)) {
        TRY(node_set_input(producer, 0, producer->inputs[0]->producer->inputs[0]));
    } else {
        return NULL;
    }
    return conv_absorb(producer, node);
}

status *pass_quantize_conv(struct graph *graph, const struct op_env *env)
{
    GRAPH_FOR_EACH_NODE(node, graph)
        TRY(node_is(node, "Conv") ? quantize_inputs(node) : absorb_into_producer(node));
    return NULL;
}

struct add_match {
    struct node *parts[6];
    size_t part_count;
    struct value *inputs[2];
    struct quantized_add params;
};

/* The convolution is on this `side` of the addition. */
static bool match_terms(struct node *add, size_t side, const struct quantization *sum,
                        struct add_match *match)
{
    struct node *own = sole_producer(add, side);
    struct node *conv = sole_producer(own, 0);
    struct node *other = add->inputs[1 - side]->producer;
    struct quantization result;
    struct quantization term;
    struct quantization residual;

    if (!node_is(conv, "QuantizedConv") || !conv_is_constant(conv) ||
        !match_parameters(conv, CONV_Y_SCALE, &result) || !match_dequantize(own, &term) ||
        !match_dequantize(other, &residual) || result.dtype != term.dtype)
        return false;
    match->parts[match->part_count++] = conv;
    match->parts[match->part_count++] = own;
    if (sole_producer(add, 1 - side))
        match->parts[match->part_count++] = other;
    match->parts[match->part_count++] = add;
    match->inputs[0] = conv->inputs[CONV_X];
    match->inputs[1] = other->inputs[0];

    struct requantized_add *how = &match->params.add;
    how->residual.element = element_of_dtype(residual.dtype);
    how->result_scale = term.scale / sum->scale;
    how->residual_scale = residual.scale / sum->scale;
    how->shift =
        (float)(result.zero - term.zero) * how->result_scale - (float)residual.zero * how->residual_scale;
    return true;
}

static bool match_add(struct node *last, struct add_match *match)
{
    struct requantized_add *how = &match->params.add;
    struct node *before = sole_producer(last, 0);
    struct quantization sum;

    if (!match_quantize(last, &sum))
        return false;
    *how = (struct requantized_add){ .low = -INFINITY, .high = INFINITY, .zero = sum.zero };

    bool clamps = match_clamp(before, &how->low, &how->high);
    struct node *add = clamps ? sole_producer(before, 0) : before;
    if (!node_is(add, "Add") || !(match_terms(add, 0, &sum, match) || match_terms(add, 1, &sum, match)))
        return false;
    if (clamps)
        match->parts[match->part_count++] = before;
    match->parts[match->part_count++] = last;
    match->params.out = element_of_dtype(sum.dtype);
    requantize_limit(sum.dtype == DTYPE_I8, sum.scale, sum.zero, &how->low, &how->high);
    return true;
}

status *pass_fuse_quantized_add(struct graph *graph, const struct op_env *env)
{
    GRAPH_FOR_EACH_NODE(node, graph) {
        struct add_match match = { 0 };
        struct node *fused = NULL;

        if (!match_add(node, &match))
            continue;
        TRY(graph_fuse(graph, "QuantizedConvAdd", match.parts, match.part_count, match.inputs, 2, &fused));
        *(struct quantized_add *)fused->params = match.params;
    }
    return NULL;
}
