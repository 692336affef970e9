/* LinearClassifier and LinearRegressor: a dense layer, and a step that finishes its scores. */
#include "engine/ops/ml/ml.h"

#include <inttypes.h>
#include <string.h>

struct value *build_linear(struct builder *builder, struct value *x, struct floats weights, size_t targets,
                           struct floats intercepts)
{
    if (!builder->failure && (weights.count == 0 || targets == 0 || weights.count % targets != 0))
        builder->failure = INVALID("%zu weights cannot be divided among %zu rows", weights.count, targets);
    if (builder->failure)
        return NULL;
    struct value *product = BUILD(builder, "MatMul", x, build_matrix(builder, weights, targets, true));

    if (intercepts.count == 0)
        return product;
    return BUILD(builder, "Add", product,
                 build_reshape(builder, build_matrix(builder, intercepts, 1, false), INTS(-1)));
}

static status *expand_regressor(struct node *node)
{
    struct builder builder = builder_at(node);
    struct floats intercepts = node_floats(node, "intercepts");
    int64_t targets = node_int(node, "targets", 1);
    int transform;

    TRY(node_transform(node, &transform));
    REQUIRE(targets > 0, "targets is %" PRId64, targets);
    if (intercepts.count != (size_t)targets)
        intercepts.count = 0;
    struct value *scores = build_linear(&builder, build_samples(&builder, node->inputs[0]),
                                        node_floats(node, "coefficients"), (size_t)targets, intercepts);

    if (transform != TRANSFORM_NONE) {
        scores = BUILD(&builder, "TransformScores", scores);
        build_inherit_attributes(&builder);
    }
    return BUILD_REPLACE(&builder, scores);
}

static status *expand_classifier(struct node *node)
{
    struct builder builder = builder_at(node);
    struct floats intercepts = node_floats(node, "intercepts");
    struct labels labels;

    TRY(node_labels(node, "classlabels_ints", &labels));
    struct value *scores =
        build_linear(&builder, build_samples(&builder, node->inputs[0]), node_floats(node, "coefficients"),
                     intercepts.count ?: (size_t)labels.count, intercepts);

    return replace_classifier(&builder, "ClassifyByScores", scores);
}

struct params {
    int transform;
    struct labels labels; /* None for a regressor. */
};

static status *parse(const struct node *node, void *storage)
{
    struct params *params = storage;

    TRY(node_transform(node, &params->transform));
    return node->op->max_outputs == 2 ? node_labels(node, "classlabels_ints", &params->labels) : NULL;
}

static status *infer(struct op_call *call)
{
    const struct labels *labels = &((const struct params *)call->params)->labels;
    const struct tensor *scores = &call->inputs[0];

    if (labels->count == 0) {
        op_set_output(call, 0, DTYPE_F32, &scores->shape);
        return NULL;
    }
    int64_t rows = scores->shape.dims[0];
    int64_t classes = scores->shape.dims[1];

    REQUIRE(classes <= labels->count, "there are %" PRId64 " labels for %" PRId64 " classes", labels->count,
            classes);
    op_set_output(call, 0, labels_dtype(labels), &SHAPE(rows));
    op_set_output(call, 1, DTYPE_F32, &SHAPE(rows, labels->count == 2 ? 2 : classes));
    return NULL;
}

static status *lower(struct op_call *call)
{
    const int64_t *dims = call->inputs[0].shape.dims;

    op_add_phase(call, OP_PARALLEL, dims[0], (double)dims[1] * 6 * COST_SCALAR_NS);
    return NULL;
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const struct params *params = call->params;
    const struct labels *labels = &params->labels;
    const int64_t count = call->inputs[0].shape.dims[1];
    const struct tensor *output = &call->outputs[labels->count > 0];

    for (int64_t row = work->begin; row < work->end; row++) {
        const float *scores = tensor_at(&call->inputs[0], row * count);
        float *finished = tensor_at(output, row * output->shape.dims[1]);

        if (labels->count > 0) {
            int64_t best = count == 1 ? scores[0] > 0 : highest_score(scores, count);

            label_store(labels, count > 1 || labels->count == 2 ? best : LABEL_ZERO + best, &call->outputs[0],
                        row);
        }
        if (output->shape.dims[1] > count) {
            spread_binary_score(params->transform, scores[0], true, finished);
        } else {
            memcpy(finished, scores, (size_t)count * sizeof *scores);
            transform_scores(params->transform, finished, count);
        }
    }
    return NULL;
}

#define SCORES_OP(outputs)                                      \
    (&(const struct op){ .min_inputs = 1,                       \
                         .max_inputs = 1,                       \
                         .max_outputs = (outputs),              \
                         .string_outputs = (outputs) == 2,      \
                         .params_bytes = sizeof(struct params), \
                         .parse = parse,                        \
                         .infer = infer,                        \
                         .lower = lower,                        \
                         .run = run })

OP_ROWS({ DOMAIN_ML, "LinearRegressor", 1, ML_OPSET, FORMULA(1, 1, expand_regressor),
          "coefficients intercepts post_transform targets" },
        { DOMAIN_ML, "LinearClassifier", 1, ML_OPSET, FORMULA(1, 1, expand_classifier, .max_outputs = 2),
          "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform" },
        { DOMAIN_INTERNAL, "TransformScores", 1, OPSET_MAX, SCORES_OP(1) },
        { DOMAIN_INTERNAL, "ClassifyByScores", 1, OPSET_MAX, SCORES_OP(2) });
