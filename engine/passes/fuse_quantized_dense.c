/* Products of bytes with constant bytes become Dense: MatMulInteger with or without the scaling that follows
 * it, and MatMul between two DequantizeLinear. */
#include "engine/ir/builder.h"
#include "engine/kernels/copy/copy.h"
#include "engine/passes/dense_match.h"
#include "engine/passes/passes.h"

/* Whether it is sure to have one element and at most one axis. */
static bool is_single(const struct value *value)
{
    const struct node *quantize = value_producer(value, "DynamicQuantizeLinear");

    if (quantize)
        return value != quantize->outputs[0];
    return value && value->constant && shape_count(&value->constant->view.shape) == 1 &&
           value->constant->view.shape.rank <= 1;
}

static bool is_input_scale(const struct value *value)
{
    return is_single(value) && (value->constant ? value->constant->view.dtype == DTYPE_F32
                                                : value == node_output(value->producer, 1));
}

static bool takes_zero_points(const struct dense_match *match)
{
    const struct value *weights = match->inputs[DENSE_WEIGHTS];
    const struct value *weight_zero = match->inputs[DENSE_WEIGHT_ZERO];

    return (!match->inputs[DENSE_INPUT_ZERO] || is_single(match->inputs[DENSE_INPUT_ZERO])) &&
           (!weight_zero || dense_takes_vector(weight_zero, weights->constant->view.dtype, weights));
}

/* Cast to f32, then Mul by the product of both scales, or by a constant that it has been folded to. */
static status *match_scaling(struct dense_match *match)
{
    struct node *cast = value_sole_consumer(dense_match_result(match));
    struct node *mul = node_is(cast, "Cast") && node_int(cast, "to", 0) == DTYPE_F32
                           ? value_sole_consumer(cast->outputs[0])
                           : NULL;
    struct value *weight_scale = node_is(mul, "Mul") ? node_other_input(mul, cast->outputs[0]) : NULL;
    struct node *both = value_producer(weight_scale, "Mul");
    struct value *input_scale = NULL;

    if (both) {
        input_scale = both->inputs[both->inputs[0]->constant ? 1 : 0];
        weight_scale = node_other_input(both, input_scale);
    }
    if (!dense_takes_vector(weight_scale, DTYPE_F32, match->inputs[DENSE_WEIGHTS]))
        return NULL;
    /* The Dense node stands where the product stands, so its scale must be made before that. */
    if (both &&
        !(is_input_scale(input_scale) && input_scale->producer == match->inputs[DENSE_ROWS]->producer))
        return NULL;

    struct builder builder = builder_at(match->nodes[0]);
    match->inputs[DENSE_INPUT_SCALE] = both ? input_scale : build_scalar(&builder, DTYPE_F32, 1);
    match->inputs[DENSE_WEIGHT_SCALE] = weight_scale;
    match->nodes[match->node_count++] = cast;
    match->nodes[match->node_count++] = mul;
    return builder_finish(&builder);
}

static status *fuse_integer_product(struct node *node)
{
    struct dense_match match = {
        { [DENSE_ROWS] = node->inputs[0],
          [DENSE_INPUT_ZERO] = node_input(node, 2),
          [DENSE_WEIGHTS] = node->inputs[1],
          [DENSE_WEIGHT_ZERO] = node_input(node, 3) },
        { node },
        1,
    };

    if (!dense_takes_weights(node->inputs[1], true) || !takes_zero_points(&match))
        return NULL;
    TRY(match_scaling(&match));
    return dense_match_replace(&match);
}

static bool swaps_two_axes(const struct node *transpose)
{
    struct ints order = node_ints(transpose, "perm");

    return order.count == 0 || (order.count == 2 && order.items[0] == 1 && order.items[1] == 0);
}

static status *transpose_constant(struct node *anchor, struct value **matrix)
{
    SCOPED(constant_unref) struct constant *constant = NULL;
    struct tensor from = tensor_of_view(&(*matrix)->constant->view);
    struct builder builder = builder_at(anchor);

    from.shape = SHAPE(from.shape.dims[1], from.shape.dims[0]);
    tensor_set_order(&from, (const int[]){ 1, 0 });
    TRY(constant_new(from.dtype, &from.shape, &constant));

    struct tensor to = tensor_of_view(&constant->view);
    tensor_copy(&to, &from);
    *matrix = build_constant(&builder, constant);
    return builder_finish(&builder);
}

/* A bias is stored as i32 and dequantised, too. */
static status *dequantize_bias(struct node *product)
{
    struct node *add = value_sole_consumer(product->outputs[0]);
    struct node *bias = node_is(add, "Add")
                            ? value_producer(node_other_input(add, product->outputs[0]), "DequantizeLinear")
                            : NULL;
    struct tensor operands[3] = { 0 };
    SCOPED(constant_unref) struct constant *constant = NULL;

    if (!bias || node_int(bias, "block_size", 0) != 0)
        return NULL;
    for (size_t index = 0; index < bias->input_count; index++) {
        if (bias->inputs[index] && !node_constant(bias, index))
            return NULL;
        if (!bias->inputs[index])
            continue;
        operands[index] = tensor_of_view(&node_constant(bias, index)->view);
        if (operands[0].shape.rank != 1 ||
            (tensor_count(&operands[index]) != 1 && !shape_equal(&operands[index].shape, &operands[0].shape)))
            return NULL;
    }
    TRY(constant_new(DTYPE_F32, &operands[0].shape, &constant));
    for (int64_t index = 0; index < operands[0].shape.dims[0]; index++) {
        double zero = operands[2].dtype ? tensor_real(&operands[2], index % tensor_count(&operands[2])) : 0;

        ((float *)constant_data(constant))[index] =
            (float)(tensor_real(&operands[0], index) - zero) *
            (float)tensor_real(&operands[1], index % tensor_count(&operands[1]));
    }
    struct builder builder = builder_at(add);
    struct value *value = build_constant(&builder, constant);
    TRY(builder_finish(&builder));
    return node_set_input(add, add->inputs[0] == product->outputs[0], value);
}

/* The types of a graph's values are not known here, but a zero point or the quantiser shows them. */
static bool reads_bytes(const struct node *dequantize)
{
    const struct constant *zero = node_constant(dequantize, 2);

    if (zero)
        return dtype_is_8_bit_integer(zero->view.dtype);
    return value_producer(dequantize->inputs[0], "DynamicQuantizeLinear") != NULL;
}

static status *fuse_dequantized_product(struct node *node)
{
    struct node *transpose = value_producer(node->inputs[1], "Transpose");
    struct node *rows = value_producer(node->inputs[0], "DequantizeLinear");
    struct node *weights =
        value_producer(transpose ? transpose->inputs[0] : node->inputs[1], "DequantizeLinear");

    if (!rows || !weights || !reads_bytes(rows) || !is_input_scale(rows->inputs[1]) ||
        node_int(rows, "block_size", 0) != 0)
        return NULL;
    const struct constant *stored = node_constant(weights, 0);
    int64_t axis = node_int(weights, "axis", 1);
    bool by_column = transpose ? axis == 0 || axis == -2 : axis == 1 || axis == -1;
    if (!stored || stored->view.shape.rank != 2 || shape_count(&stored->view.shape) == 0 ||
        !dtype_is_8_bit_integer(stored->view.dtype) || node_int(weights, "block_size", 0) != 0 ||
        !(by_column || is_single(weights->inputs[1])) || (transpose && !swaps_two_axes(transpose)))
        return NULL;

    struct dense_match match = {
        { rows->inputs[0], rows->inputs[1], node_input(rows, 2), NULL, weights->inputs[0], NULL,
          weights->inputs[1], node_input(weights, 2) },
        { node },
        1,
    };
    if (transpose)
        TRY(transpose_constant(node, &match.inputs[DENSE_WEIGHTS]));
    const struct value *matrix = match.inputs[DENSE_WEIGHTS];
    if (!dense_takes_weights(matrix, true) || !takes_zero_points(&match) ||
        !dense_takes_vector(weights->inputs[1], DTYPE_F32, matrix) ||
        weights->inputs[1]->constant->view.shape.rank > 1)
        return NULL;
    TRY(dequantize_bias(node));
    return dense_match_replace(&match);
}

status *pass_fuse_quantized_dense(struct graph *graph, const struct op_env *env)
{
    GRAPH_FOR_EACH_NODE(node, graph) {
        if (node_is(node, "MatMulInteger"))
            TRY(fuse_integer_product(node));
        else if (node_is(node, "MatMul"))
            TRY(fuse_dequantized_product(node));
    }
    return NULL;
}
