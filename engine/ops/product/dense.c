#include "engine/ops/product/dense.h"

#include "engine/methods/gemm.h"
#include "engine/ops/product/block_layer.h"
#include "engine/ops/product/product_shape.h"

static const struct dense_layer *layer_of(const struct op_call *call)
{
    return call->node->part_count ? call->node->parts[0]->params : call->params;
}

static status *parse_dense(const struct node *node, void *params)
{
    *(struct dense_layer *)params = (struct dense_layer){
        .activation = { (enum activation_kind)node_int(node, "activation", ACTIVATION_NONE),
                        node_float(node, "alpha", 0), node_float(node, "beta", 0) },
        .least_rank = (int)node_int(node, "least_rank", 0),
    };
    return NULL;
}

static struct shape result_shape(const struct dense_layer *layer, const struct shape *rows)
{
    struct shape shape = { .rank = MAX(rows->rank, layer->least_rank) };

    for (int axis = 0, added = shape.rank - rows->rank; axis < shape.rank; axis++)
        shape.dims[axis] = axis < added ? 1 : rows->dims[axis - added];
    shape.dims[shape.rank - 1] = layer->packed.filter.columns;
    return shape;
}

static bool accepts_residual(const struct op_call *call)
{
    const struct shape *rows = &call->inputs[DENSE_ROWS].shape;
    const struct tensor *residual = &call->inputs[DENSE_RESIDUAL];

    if (rows->rank == 0 || residual->dtype != DTYPE_F32)
        return false;
    struct shape shape = result_shape(layer_of(call), rows);
    return shape_equal(&shape, &residual->shape);
}

static status *infer_dense(struct op_call *call)
{
    const struct dense_layer *layer = layer_of(call);
    const struct tensor *input = &call->inputs[DENSE_ROWS];
    const struct tensor *zero = op_input(call, DENSE_INPUT_ZERO);
    const struct filter *filter = &layer->packed.filter;
    bool integer = dtype_is_integer(filter->dtype) && !filter->quantizes_rows;
    struct product_shape product;

    if (integer)
        TRY(require_type(input->dtype, TYPE_BIT(DTYPE_U8) | TYPE_BIT(DTYPE_I8), "A"));
    else
        TRY(require_same_type(input->dtype, DTYPE_F32));
    if (zero)
        TRY(require_same_type(input->dtype, zero->dtype));
    TRY(product_shape_find(&input->shape, &SHAPE(filter->channels, filter->columns), &product));

    struct shape shape = result_shape(layer, &input->shape);
    op_set_output(call, 0, integer && !layer->vectors.scales ? DTYPE_I32 : DTYPE_F32, &shape);
    return NULL;
}

static status *lower_dense(struct op_call *call)
{
    static const char *const precisions[] = {
        [ELEMENT_F32] = "float32", [ELEMENT_BF16] = "bfloat16", [ELEMENT_I8] = "int8", [ELEMENT_I16] = "int8"
    };
    const struct dense_layer *layer = layer_of(call);
    const struct filter *filter = &layer->packed.filter;
    struct method_plan *plan = op_new_state(call, sizeof *plan);
    int64_t stride;

    TRY_ALLOC(plan);
    if (!tensor_as_rows(&call->inputs[DENSE_ROWS], &stride))
        TRY(op_require_dense(call, DENSE_ROWS));
    if (op_input(call, DENSE_RESIDUAL))
        op_allow_in_place(call, DENSE_RESIDUAL);
    *plan = (struct method_plan){
        .filter = *filter,
        .weights = layer->packed.buffer->data,
        .rows = tensor_count(&call->outputs[0]) / filter->columns,
        .quantizes_groups = layer->quantizes_groups,
        .has_subnormal_bias = layer->has_subnormal_bias,
        .has_residual = op_input(call, DENSE_RESIDUAL) != NULL,
        .activation = layer->activation,
    };
    call->merge_rows = plan->rows;
    call->flops = 2.0 * (double)plan->rows * (double)filter->channels * (double)filter->columns;
    call->precision = precisions[layer->quantizes_groups ? ELEMENT_I8 : filter->element];
    return op_add_method(call, plan);
}

static struct gemm_rows rows_of(const struct op_call *call)
{
    const struct tensor *scale = op_input(call, DENSE_INPUT_SCALE);
    const struct tensor *zero = op_input(call, DENSE_INPUT_ZERO);
    const struct tensor *residual = op_input(call, DENSE_RESIDUAL);
    struct gemm_rows rows = {
        .input = &call->inputs[DENSE_ROWS],
        .count = call->merge_rows,
        .residual = residual ? residual->data : NULL,
        .out = call->outputs[0].data,
        .scale = scale ? (float)tensor_real(scale, 0) : 1,
        .zero = zero ? (int32_t)tensor_int(zero, 0) : 0,
    };

    if (rows.input->dtype == DTYPE_I8)
        rows.zero += 128;
    tensor_as_rows(rows.input, &rows.stride);
    return rows;
}

static struct method_job job_of(const struct op_call *call, const struct method_plan *plan,
                                const struct gemm_rows *members)
{
    return (struct method_job){
        .plan = plan,
        .weights = plan->weights,
        .members = members,
        .vectors = layer_of(call)->vectors,
    };
}

static status *run_dense(const struct op_call *call, const struct op_work *work)
{
    struct gemm_rows rows = rows_of(call);
    struct method_job job = job_of(call, call->state, &rows);

    return op_run_method(&job, work);
}

static status *run_stack(const struct op_call *call, const struct op_work *work)
{
    return op_run_method(call->state, work);
}

static status *run_stacked(const struct op_call *calls, size_t count, const struct op_work *work)
{
    struct method_plan plan = *(const struct method_plan *)calls->state;
    struct gemm_rows members[RUN_MAX_MERGED];
    struct method_job job = job_of(calls, &plan, members);
    struct op_call call = { .state = &job };
    int64_t rows = 0;

    for (size_t index = 0; index < count; index++) {
        members[index] = rows_of(&calls[index]);
        rows += members[index].count;
        call.flops += calls[index].flops;
    }
    gemm_plan_rows(&plan, rows);

    struct op_spread spread = {
        .run = run_stack,
        .call = &call,
        .work = *work,
        .unit_ns = plan.cost_ns / (double)grid_units(&plan.grid),
        .scratch_bytes = plan.scratch_bytes,
        .grain = plan.grain,
    };
    spread.work.end = grid_units(&plan.grid);
    return op_spread(&spread);
}

#define DENSE(...)                                               \
    (&(const struct op){ .min_inputs = 1,                        \
                         .strided_inputs = OP_INPUT(DENSE_ROWS), \
                         .infer = infer_dense,                   \
                         .lower = lower_dense,                   \
                         .run = run_dense,                       \
                         .run_merged = run_stacked,              \
                         __VA_ARGS__ })

OP_ROWS({ DOMAIN_INTERNAL, "Dense", 1, OPSET_MAX,
          DENSE(.max_inputs = DENSE_INPUT_COUNT, .params_bytes = sizeof(struct dense_layer),
                .parse = parse_dense, .prepare = dense_prepare, .release = dense_release) },
        { DOMAIN_INTERNAL, "BlockDense", 1, OPSET_MAX,
          DENSE(.max_inputs = DENSE_INPUT_COUNT, .params_bytes = sizeof(struct dense_layer),
                .prepare = block_layer_prepare, .release = dense_release) },
        { DOMAIN_INTERNAL, "DenseAdd", 1, OPSET_MAX,
          DENSE(.max_inputs = DENSE_WEIGHTS, .accepts = accepts_residual) });
