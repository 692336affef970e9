/* The Reduce operators, ArgMax and ArgMin. */
#include "engine/ops/movement/view.h"
#include "engine/ops/reduce/reduction.h"

struct reduce_rule {
    enum fold_function fold;
    enum reduce_ending ending;
    uint32_t types;
};

struct reduce_params {
    struct reduce_request request; /* Without its axes. */
    struct ints axes;
    int64_t axis;
    bool no_axes_means_none;
};

static status *parse_reduce(const struct node *node, void *params)
{
    const struct reduce_rule *rule = node->op->variant;

    *(struct reduce_params *)params = (struct reduce_params){
        .request = { rule->fold, rule->ending, .keeps_axes = node_int(node, "keepdims", 1) != 0 },
        .axes = node_ints(node, "axes"),
        .no_axes_means_none = node_int(node, "noop_with_empty_axes", 0) != 0,
    };
    return NULL;
}

static status *parse_arg(const struct node *node, void *params)
{
    struct reduce_params *arg = params;

    TRY(parse_reduce(node, params));
    arg->axis = node_int(node, "axis", 0);
    arg->axes = (struct ints){ &arg->axis, 1 };
    if (node_int(node, "select_last_index", 0))
        arg->request.ending = REDUCE_LAST_INDEX;
    return NULL;
}

static status *find_request(const struct op_call *call, struct reduce_request *out_request)
{
    const struct reduce_params *params = call->params;
    int rank = call->inputs[0].shape.rank;
    struct int_list axes;

    *out_request = params->request;
    TRY(op_int_list(call, 1, params->axes, "axes", &axes));
    if (axes.count == 0 && !params->no_axes_means_none)
        out_request->axes = (UINT32_C(1) << rank) - 1;
    /* Exporters repeat axes, which does no harm here. */
    for (int index = 0; index < axes.count; index++) {
        int axis = 0;

        TRY(shape_axis(rank, axes.items[index], &axis));
        out_request->axes |= UINT32_C(1) << axis;
    }
    return NULL;
}

static status *infer_reduce(struct op_call *call)
{
    const struct reduce_rule *rule = call->node->op->variant;
    const struct tensor *input = &call->inputs[0];
    struct reduce_request request;

    TRY(require_type(input->dtype, rule->types, "the input"));
    TRY(find_request(call, &request));

    struct shape shape = reduced_shape(&input->shape, &request);
    if (rule->ending == REDUCE_FIRST_INDEX)
        REQUIRE(tensor_count(input) > 0 || shape_count(&shape) == 0, "the axis of shape %s is empty",
                shape_text(&input->shape).text);
    op_set_output(call, 0, rule->ending == REDUCE_FIRST_INDEX ? DTYPE_I64 : input->dtype, &shape);
    return NULL;
}

static status *lower_reduce(struct op_call *call)
{
    struct reduce_request request;

    TRY(find_request(call, &request));
    if (request.axes == 0 && request.fold == FOLD_SUM && request.ending == REDUCE_AS_IS) {
        op_view_alike(call, 0, 0);
        return NULL;
    }
    return reduction_lower(call, &request);
}

#define REDUCING(most, parse_function, ...)                                     \
    (&(const struct op){ .min_inputs = 1,                                       \
                         .max_inputs = (most),                                  \
                         .value_inputs = OP_INPUT(1),                           \
                         .strided_inputs = OP_ALL_INPUTS,                       \
                         .bf16_inputs = OP_INPUT(0),                            \
                         .variant = &(const struct reduce_rule){ __VA_ARGS__ }, \
                         .params_bytes = sizeof(struct reduce_params),          \
                         .parse = (parse_function),                             \
                         .infer = infer_reduce,                                 \
                         .lower = lower_reduce,                                 \
                         .run = reduction_run })
#define REDUCE(fold, ending) REDUCING(2, parse_reduce, fold, ending, TYPES_NUMBER)
#define EXTREME(fold) REDUCING(2, parse_reduce, fold, REDUCE_AS_IS, TYPES_NUMBER | TYPES_BOOL)
#define ARG(fold) REDUCING(1, parse_arg, fold, REDUCE_FIRST_INDEX, TYPES_NUMBER | TYPES_BOOL)

/* clang-format off */
OP_ROWS(
    { "", "ReduceSum", 1, 29, REDUCE(FOLD_SUM, REDUCE_AS_IS), "axes keepdims noop_with_empty_axes" },
    { "", "ReduceMean", 1, 29, REDUCE(FOLD_SUM, REDUCE_MEAN), "axes keepdims noop_with_empty_axes" },
    { "", "ReduceLogSum", 1, 29, REDUCE(FOLD_SUM, REDUCE_LOG), "axes keepdims noop_with_empty_axes" },
    { "", "ReduceL1", 1, 29, REDUCE(FOLD_SUM_OF_MAGNITUDES, REDUCE_AS_IS), "axes keepdims noop_with_empty_axes" },
    { "", "ReduceL2", 1, 29, REDUCE(FOLD_SUM_OF_SQUARES, REDUCE_ROOT), "axes keepdims noop_with_empty_axes" },
    { "", "ReduceSumSquare", 1, 29, REDUCE(FOLD_SUM_OF_SQUARES, REDUCE_AS_IS), "axes keepdims noop_with_empty_axes" },
    { "", "ReduceProd", 1, 29, REDUCE(FOLD_PRODUCT, REDUCE_AS_IS), "axes keepdims noop_with_empty_axes" },
    { "", "ReduceLogSumExp", 1, 29, REDUCE(FOLD_LOG_SUM_EXP, REDUCE_AS_IS), "axes keepdims noop_with_empty_axes" },
    { "", "ReduceMax", 1, 29, EXTREME(FOLD_MAX), "axes keepdims noop_with_empty_axes" },
    { "", "ReduceMin", 1, 29, EXTREME(FOLD_MIN), "axes keepdims noop_with_empty_axes" },
    { "", "ArgMax", 1, 29, ARG(FOLD_MAX), "axis keepdims select_last_index" },
    { "", "ArgMin", 1, 29, ARG(FOLD_MIN), "axis keepdims select_last_index" });
/* clang-format on */
