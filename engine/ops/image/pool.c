/* MaxPool, AveragePool and LpPool, and their global forms. */
#include "engine/ops/image/pool.h"

#include "engine/ops/arguments.h"

struct pool_variant {
    enum pool_kind kind;
    bool global;
};

static status *parse_pool(const struct node *node, void *own_params)
{
    const struct pool_variant *variant = node->op->variant;
    struct pool_params *params = own_params;

    params->counts_padding = node_int(node, "count_include_pad", 0) != 0;
    params->counts_overhang = node_int(node, "count_overhang", 0) != 0;
    params->column_major = node_int(node, "storage_order", 0) != 0;
    params->power = variant->kind == POOL_LP ? (double)node_int(node, "p", 2) : 1;
    REQUIRE(params->power > 0, "p is %g, expected at least 1", params->power);
    if (variant->global)
        return NULL;
    TRY(window_parse(node, false, &params->attributes));
    REQUIRE(params->attributes.kernel.count > 0, "kernel_shape is required");
    return NULL;
}

/* However many axes there are, the last is a row and the others are rows. */
static status *resolve_global(const struct shape *input, struct window *out_window, struct shape *out_shape)
{
    REQUIRE(input->rank >= 2, "the input is %s, expected a batch and channels", shape_text(input).text);
    int64_t width = input->rank > 2 ? input->dims[input->rank - 1] : 1;
    int64_t rows = shape_product(input, 2, input->rank - 1);

    *out_window = (struct window){ 2,
                                   input->dims[0],
                                   { WINDOW_UNIT_AXIS, { rows, 1, rows, 1, 1 }, { width, 1, width, 1, 1 } } };
    *out_shape = *input;
    for (int axis = 2; axis < input->rank; axis++)
        out_shape->dims[axis] = 1;
    return NULL;
}

static status *infer_pool(struct op_call *call)
{
    const struct pool_variant *variant = call->node->op->variant;
    const struct pool_params *params = call->params;
    const struct tensor *input = &call->inputs[0];
    struct pool_plan *plan = op_new_state(call, sizeof *plan);
    uint32_t bytes = variant->kind == POOL_MAX ? TYPE_BIT(DTYPE_U8) | TYPE_BIT(DTYPE_I8) : 0;
    struct shape shape;

    TRY_ALLOC(plan);
    TRY(require_type(input->dtype, TYPES_FLOAT | bytes, "the input"));
    if (variant->global) {
        TRY(resolve_global(&input->shape, &plan->window, &shape));
    } else {
        TRY(window_resolve(&params->attributes, &input->shape, params->attributes.kernel, &plan->window));
        shape = window_output_shape(&plan->window, input->shape.dims[1]);
    }
    plan->kind = variant->kind;
    plan->params = params;
    plan->channels = shape.dims[1];
    plan->vectorised = plan->kind != POOL_LP && input->dtype != DTYPE_F64 && !op_output(call, 1);
    op_set_output(call, 0, input->dtype, &shape);
    op_set_output(call, 1, DTYPE_I64, &shape);
    return NULL;
}

static status *lower_pool(struct op_call *call)
{
    const struct pool_plan *plan = call->state;
    struct tensor dense = call->inputs[0];
    double taps = 1;

    if (plan->vectorised) {
        TRY(op_require_pixels(call, 0, true));
        tensor_set_channels_last(&call->outputs[0]);
        call->outputs[0].is_bf16 = call->inputs[0].is_bf16;
        pool_lower_pixels(call);
        return NULL;
    }
    for (int axis = 0; axis < WINDOW_AXES; axis++)
        taps *= (double)MAX(MIN(plan->window.axes[axis].taps, plan->window.axes[axis].input), 1);
    op_add_phase(call, OP_PARALLEL, tensor_count(&call->outputs[0]), (taps + 10) * 3 * COST_SCALAR_NS);
    tensor_set_dense(&dense);
    dense.is_bf16 = false;
    return op_require_layout(call, 0, &dense);
}

static status *run_pool(const struct op_call *call, const struct op_work *work)
{
    const struct pool_plan *plan = call->state;

    if (plan->vectorised)
        pool_run_pixels(call, work->begin, work->end);
    else
        pool_run_planar(call, work->begin, work->end);
    return NULL;
}

/* The first tap at or after `input`, of a window that starts at `start`. */
static int64_t tap_from(const struct window_axis *axis, int64_t start, int64_t input)
{
    int64_t distance = MAX(input - start, 0);

    return MIN(axis->dilation == 1 ? distance : divide_up(distance, axis->dilation), axis->taps);
}

struct pool_span pool_span_of(const struct pool_plan *plan, int axis_index, int64_t output)
{
    const struct window_axis *axis = &plan->window.axes[axis_index];
    int64_t start = window_start(axis, output);
    int64_t skipped = tap_from(axis, start, 0);
    int64_t taps = tap_from(axis, start, axis->input) - skipped;
    int64_t padded =
        plan->params->counts_overhang ? axis->taps : tap_from(axis, start, axis->input + axis->pad_end);

    return (struct pool_span){
        .first = taps > 0 ? start + skipped * axis->dilation : 0,
        .taps = taps,
        .counted = plan->params->counts_padding ? padded : taps,
    };
}

#define POOL_OP(kind, global, outputs)                                                               \
    &(const struct op)                                                                               \
    {                                                                                                \
        .min_inputs = 1, .max_inputs = 1, .max_outputs = (outputs), .strided_inputs = OP_ALL_INPUTS, \
        .bf16_inputs = OP_ALL_INPUTS, .variant = &(const struct pool_variant){ kind, global },       \
        .params_bytes = sizeof(struct pool_params), .parse = parse_pool, .infer = infer_pool,        \
        .lower = lower_pool, .run = run_pool,                                                        \
    }

OP_ROWS({ "", "MaxPool", 1, 29, POOL_OP(POOL_MAX, false, 2),
          "auto_pad ceil_mode dilations kernel_shape pads storage_order strides" },
        { "", "AveragePool", 1, 29, POOL_OP(POOL_AVERAGE, false, 1),
          "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides" },
        { "", "LpPool", 2, 29, POOL_OP(POOL_LP, false, 1),
          "auto_pad ceil_mode dilations kernel_shape p pads strides" },
        { "", "GlobalMaxPool", 1, 29, POOL_OP(POOL_MAX, true, 1) },
        { "", "GlobalAveragePool", 1, 29, POOL_OP(POOL_AVERAGE, true, 1) },
        { "", "GlobalLpPool", 2, 29, POOL_OP(POOL_LP, true, 1), "p" });
