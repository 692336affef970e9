/* CumSum and CumProd. */
#include "engine/kernels/map/convert.h"
#include "engine/kernels/map/copy_tile.h"
#include "engine/kernels/reduce/scan.h"
#include "engine/ops/arguments.h"

enum {
    MAX_COLUMNS = 256,
    TILE_ELEMENTS = 1 << 20,
};

struct cumulative_params {
    bool multiplies;
    bool exclusive;
    bool reverse;
};

struct cumulation {
    scan_kernel *kernel;
    uint64_t identity;
    struct axis_split split;
    int64_t columns; /* Of a tile. */
    int64_t rows;
    int64_t pieces; /* Along the axis. If there are several, they run in order and the temporary has the
                       totals. */
};

static status *parse_cumulative(const struct node *node, void *params)
{
    *(struct cumulative_params *)params = (struct cumulative_params){
        .multiplies = node_is(node, "CumProd"),
        .exclusive = node_int(node, "exclusive", 0) != 0,
        .reverse = node_int(node, "reverse", 0) != 0,
    };
    return NULL;
}

static status *find_axis(const struct op_call *call, int *out_axis)
{
    int64_t axis = 0;

    TRY(op_int_scalar(call, 1, "the axis", &axis));
    return shape_axis(call->inputs[0].shape.rank, axis, out_axis);
}

static status *infer_cumulative(struct op_call *call)
{
    const uint32_t types = TYPES_FLOAT | TYPES_INDEX | TYPE_BIT(DTYPE_U32) | TYPE_BIT(DTYPE_U64);
    int axis = 0;

    TRY(require_type(call->inputs[0].dtype, types, "the input"));
    TRY(find_axis(call, &axis));
    op_set_output(call, 0, call->inputs[0].dtype, &call->inputs[0].shape);
    return NULL;
}

static status *lower_cumulative(struct op_call *call)
{
    const struct cumulative_params *params = call->params;
    const struct scan_table *table = SIMD_PICK(&scan_table);
    enum dtype dtype = call->inputs[0].dtype;
    struct cumulation *plan = NULL;
    int axis = 0;

    TRY(find_axis(call, &axis));
    TRY_ALLOC(plan = op_new_state(call, sizeof *plan));
    plan->kernel = params->multiplies ? table->product[dtype] : table->sum[dtype];
    convert_elements(&plan->identity, dtype, &params->multiplies, DTYPE_BOOL, 1);
    plan->split = split_at_axis(&call->inputs[0].shape, axis);
    plan->columns = MIN(plan->split.inner, MAX_COLUMNS);
    plan->rows = MIN(plan->split.size, TILE_ELEMENTS / plan->columns);
    plan->pieces = divide_up(plan->split.size, plan->rows);
    if (plan->pieces > 1)
        call->temporary_bytes = MAX_COLUMNS * sizeof(uint64_t);

    double row_ns = COST_SCALAR_NS + 2 * COST_BYTE_NS * (double)((size_t)plan->columns * dtype_size(dtype));
    op_add_phase(call, plan->pieces > 1 ? OP_SERIAL : OP_PARALLEL,
                 plan->split.outer * divide_up(plan->split.inner, plan->columns) * plan->pieces,
                 10 * COST_SCALAR_NS + (double)plan->rows * row_ns);
    op_allow_in_place(call, 0);
    call->implementation = "scan";
    return NULL;
}

static status *run_cumulative(const struct op_call *call, const struct op_work *work)
{
    const struct cumulative_params *params = call->params;
    const struct cumulation *plan = call->state;
    const struct axis_split *split = &plan->split;
    int64_t column_tiles = divide_up(split->inner, plan->columns);
    uint64_t own_totals[MAX_COLUMNS];
    void *totals = plan->pieces > 1 ? work->temporary : own_totals;

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        int64_t done = unit % plan->pieces * plan->rows;
        int64_t column = unit / plan->pieces % column_tiles * plan->columns;
        int64_t slab = unit / plan->pieces / column_tiles;
        int64_t row = params->reverse ? split->size - 1 - done : done;
        int64_t offset = (slab * split->size + row) * split->inner + column;
        struct scan_block block = {
            .rows = MIN(plan->rows, split->size - done),
            .columns = MIN(plan->columns, split->inner - column),
            .row_stride = params->reverse ? -split->inner : split->inner,
            .exclusive = params->exclusive,
        };

        if (done == 0)
            fill_elements(totals, &plan->identity, dtype_size(call->inputs[0].dtype), block.columns);
        plan->kernel(tensor_at(&call->outputs[0], offset), tensor_at(&call->inputs[0], offset), totals,
                     &block);
    }
    return NULL;
}

static const struct op op_cumulative = {
    .min_inputs = 2,
    .max_inputs = 2,
    .value_inputs = OP_INPUT(1),
    .params_bytes = sizeof(struct cumulative_params),
    .parse = parse_cumulative,
    .infer = infer_cumulative,
    .lower = lower_cumulative,
    .run = run_cumulative,
};

OP_ROWS({ "", "CumSum", 11, 29, &op_cumulative, "exclusive reverse" },
        { "", "CumProd", 26, 29, &op_cumulative, "exclusive reverse" });
