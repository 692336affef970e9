/* The two losses. Both look up each target's log-probability and weight, and then reduce. */
#include "engine/ops/formula.h"
#include "engine/ops/real.h"

#include <inttypes.h>

enum reduction {
    REDUCTION_MEAN,
    REDUCTION_SUM,
    REDUCTION_NONE,
};

struct params {
    bool ignores;
    int64_t ignored;
};

static struct value *sum_all(struct builder *builder, struct value *x)
{
    return build_with_int(builder, "ReduceSum", "keepdims", 0, VALUES(x));
}

static status *expand(struct node *node)
{
    int reduction = 0;

    TRY(node_choice(node, "reduction", (const char *[]){ "mean", "sum", "none", NULL }, &reduction));

    struct builder builder = builder_at(node);
    bool takes_scores = node->op->max_outputs == 2;
    struct value *logs =
        takes_scores ? BUILD_ON_AXIS(&builder, "LogSoftmax", 1, node->inputs[0]) : node->inputs[0];
    struct value *loss =
        build_node(&builder, "TargetLoss", VALUES(logs, node->inputs[1], node_input(node, 2)), 2);
    struct value *weights = build_output(&builder, 1);

    build_inherit_attributes(&builder);
    if (reduction != REDUCTION_NONE)
        loss = sum_all(&builder, loss);
    if (reduction == REDUCTION_MEAN)
        loss = BUILD(&builder, "Div", loss, sum_all(&builder, weights));
    return BUILD_REPLACE(&builder, loss, logs);
}

static status *parse(const struct node *node, void *params)
{
    *(struct params *)params =
        (struct params){ node_attribute(node, "ignore_index") != NULL, node_int(node, "ignore_index", 0) };
    return NULL;
}

static status *infer(struct op_call *call)
{
    const struct tensor *logs = &call->inputs[0];
    struct shape shape = { logs->shape.rank - 1, { logs->shape.dims[0] } };

    TRY(expect_real(logs, "the input"));
    TRY(expect_rank(logs, "the input", 2, SHAPE_MAX_RANK));
    for (int axis = 1; axis < shape.rank; axis++)
        shape.dims[axis] = logs->shape.dims[axis + 1];
    TRY(expect_index_dtype(&call->inputs[1], "the target"));
    TRY(expect_shape(&call->inputs[1], "the target", shape));
    TRY(expect_real(op_input(call, 2), "the weight"));
    TRY(expect_count(op_input(call, 2), "the weight", logs->shape.dims[1]));
    op_set_output(call, 0, logs->dtype, &shape);
    op_set_output(call, 1, logs->dtype, &shape);
    return NULL;
}

static status *lower(struct op_call *call)
{
    op_add_phase(call, OP_PARALLEL, tensor_count(&call->outputs[0]), 10 * COST_SCALAR_NS);
    return NULL;
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const struct params *params = call->params;
    const struct tensor *targets = &call->inputs[1];
    struct axis_split split = split_at_axis(&call->inputs[0].shape, 1);

    for (int64_t index = work->begin; index < work->end; index++) {
        int64_t target = targets->dtype == DTYPE_I64 ? READ_ONCE(((const int64_t *)targets->data)[index])
                                                     : READ_ONCE(((const int32_t *)targets->data)[index]);
        double weight = 0;
        double loss = 0;

        if (!params->ignores || target != params->ignored) {
            REQUIRE(target >= 0 && target < split.size,
                    "target %" PRId64 " is not among the %" PRId64 " classes", target, split.size);
            weight = op_input(call, 2) ? real_load(&call->inputs[2], target) : 1;
            loss = -weight *
                   real_load(&call->inputs[0],
                             (index / split.inner * split.size + target) * split.inner + index % split.inner);
        }
        real_store(&call->outputs[0], index, loss);
        real_store(&call->outputs[1], index, weight);
    }
    return NULL;
}

static const struct op op_target_loss = {
    .min_inputs = 2,
    .max_inputs = 3,
    .max_outputs = 2,
    .params_bytes = sizeof(struct params),
    .parse = parse,
    .infer = infer,
    .lower = lower,
    .run = run,
};

OP_ROWS({ "", "NegativeLogLikelihoodLoss", 12, 29, FORMULA(2, 3, expand), "ignore_index reduction" },
        { "", "SoftmaxCrossEntropyLoss", 12, 29, FORMULA(2, 3, expand, .max_outputs = 2),
          "ignore_index reduction" },
        { DOMAIN_INTERNAL, "TargetLoss", 1, OPSET_MAX, &op_target_loss });
