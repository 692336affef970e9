#include "engine/ops/product/dense.h"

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
    shape.dims[shape.rank - 1] = layer->columns;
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
    struct product_shape product;

    if (layer->column_sums)
        TRY(require_type(input->dtype, TYPE_BIT(DTYPE_U8) | TYPE_BIT(DTYPE_I8), "A"));
    else
        TRY(require_same_type(input->dtype, DTYPE_F32));
    if (zero)
        TRY(require_same_type(input->dtype, zero->dtype));
    TRY(product_shape_find(&input->shape, &SHAPE(layer->depth, layer->columns), &product));

    struct shape shape = result_shape(layer, &input->shape);
    op_set_output(call, 0, layer->column_sums && !layer->column_scales ? DTYPE_I32 : DTYPE_F32, &shape);
    return NULL;
}

static status *lower_dense(struct op_call *call)
{
    static const char *const precisions[] = {
        [ELEMENT_F32] = "float32", [ELEMENT_BF16] = "bfloat16", [ELEMENT_I8] = "int8", [ELEMENT_I16] = "int8"
    };
    const struct dense_layer *layer = layer_of(call);
    struct dense_job *job = op_new_state(call, sizeof *job);
    int64_t stride;

    TRY_ALLOC(job);
    if (!tensor_as_rows(&call->inputs[DENSE_ROWS], &stride))
        TRY(op_require_dense(call, DENSE_ROWS));
    if (op_input(call, DENSE_RESIDUAL))
        op_allow_in_place(call, DENSE_RESIDUAL);
    *job = dense_job_for(layer, tensor_count(&call->outputs[0]) / layer->columns);
    call->scratch_bytes = job->scratch_bytes;
    call->merge_rows = job->rows;
    call->flops = 2.0 * (double)job->rows * (double)layer->depth * (double)layer->columns;
    call->implementation = layer->facts.name;
    call->precision = precisions[layer->element];
    op_add_phase(call, OP_PARALLEL, job->row_blocks * job->strips, job->unit_ns);
    return NULL;
}

static struct dense_rows rows_of(const struct op_call *call)
{
    const struct tensor *scale = op_input(call, DENSE_INPUT_SCALE);
    const struct tensor *zero = op_input(call, DENSE_INPUT_ZERO);
    const struct tensor *residual = op_input(call, DENSE_RESIDUAL);
    struct dense_rows rows = {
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

static status *run_dense(const struct op_call *call, const struct op_work *work)
{
    struct dense_rows rows = rows_of(call);

    return dense_multiply(call->state, &rows, work);
}

struct stack {
    struct dense_job job;
    struct dense_rows members[RUN_MAX_MERGED];
};

static status *run_stack(const struct op_call *call, const struct op_work *work)
{
    const struct stack *stack = call->state;

    return dense_multiply(&stack->job, stack->members, work);
}

static status *run_stacked(const struct op_call *calls, size_t count, const struct op_work *work)
{
    struct stack stack;
    int64_t rows = 0;
    double flops = 0;

    for (size_t index = 0; index < count; index++) {
        flops += calls[index].flops;
        stack.members[index] = rows_of(&calls[index]);
        rows += stack.members[index].count;
    }
    stack.job = dense_job_for(layer_of(calls), rows);

    struct op_call call = { .state = &stack, .flops = flops };
    struct op_spread spread = { run_stack, &call, *work, stack.job.unit_ns, stack.job.scratch_bytes };
    spread.work.end = stack.job.row_blocks * stack.job.strips;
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
        { DOMAIN_INTERNAL, "DenseAdd", 1, OPSET_MAX,
          DENSE(.max_inputs = DENSE_WEIGHTS, .accepts = accepts_residual) });
