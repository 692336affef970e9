#include "engine/passes/dense_match.h"

#include "engine/ir/builder.h"
#include "engine/passes/activation.h"

/* Panels are padded to a strip's width, which a long, thin matrix cannot afford. */
enum {
    THIN_COLUMNS = 8,
    THIN_MAX_DEPTH = 4096
};

bool dense_takes_weights(const struct value *weights, bool quantized)
{
    const struct view *view = weights && weights->constant ? &weights->constant->view : NULL;

    if (!view || view->shape.rank != 2 || shape_count(&view->shape) == 0)
        return false;
    if (view->shape.dims[1] < THIN_COLUMNS && view->shape.dims[0] > THIN_MAX_DEPTH)
        return false;
    return quantized ? view->dtype == DTYPE_U8 || view->dtype == DTYPE_I8 : view->dtype == DTYPE_F32;
}

bool dense_takes_vector(const struct value *vector, enum dtype dtype, const struct value *weights)
{
    const struct view *view = vector && vector->constant ? &vector->constant->view : NULL;

    if (!view || view->dtype != dtype)
        return false;
    int64_t count = shape_count(&view->shape);
    return count == 1 || (count == weights->constant->view.shape.dims[1] &&
                          count == view->shape.dims[view->shape.rank - 1]);
}

static void match_bias(struct dense_match *match)
{
    struct node *add = value_sole_consumer(dense_match_result(match));
    struct value *bias =
        node_is(add, "Add") && add->opset >= 7 ? node_other_input(add, dense_match_result(match)) : NULL;

    if (match->inputs[DENSE_BIAS] || !dense_takes_vector(bias, DTYPE_F32, match->inputs[DENSE_WEIGHTS]))
        return;
    match->inputs[DENSE_BIAS] = bias;
    match->nodes[match->node_count++] = add;
}

static struct activation match_activation(struct dense_match *match)
{
    struct node *next = value_sole_consumer(dense_match_result(match));
    struct activation activation = { ACTIVATION_NONE };

    if (node_input(next, 0) == dense_match_result(match) && activation_of_node(next, &activation))
        match->nodes[match->node_count++] = next;
    return activation;
}

static int64_t constant_rank(const struct value *value)
{
    return value && value->constant ? value->constant->view.shape.rank : 0;
}

status *dense_match_replace(struct dense_match *match)
{
    struct builder builder = builder_at(match->nodes[0]);
    struct activation activation = { ACTIVATION_NONE };

    if (match->inputs[DENSE_INPUT_SCALE] || dense_takes_weights(match->inputs[DENSE_WEIGHTS], false)) {
        match_bias(match);
        activation = match_activation(match);
    }
    struct value *result = build_node(&builder, "Dense", match->inputs, DENSE_INPUT_COUNT, 1);
    int64_t least_rank =
        MAX(constant_rank(match->inputs[DENSE_BIAS]), constant_rank(match->inputs[DENSE_WEIGHT_SCALE]));
    if (least_rank > 1)
        build_set_int(&builder, "least_rank", least_rank);
    if (activation.kind != ACTIVATION_NONE) {
        build_set_int(&builder, "activation", activation.kind);
        build_set_float(&builder, "alpha", activation.alpha);
        build_set_float(&builder, "beta", activation.beta);
    }
    TRY(builder_finish(&builder));
    for (size_t index = 0; index < match->node_count; index++)
        TRY(node_absorb(builder.last, match->nodes[index]));
    result->name = dense_match_result(match)->name;
    graph_replace_uses(builder.last->graph, dense_match_result(match), result);
    return NULL;
}
