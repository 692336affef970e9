/* Lookup(bytes, table): each byte, of the type `from`, picks one of 256 others. */
#include "engine/ops/real.h"

enum {
    UNIT_ELEMENTS = 4096
};

static status *infer(struct op_call *call)
{
    const struct tensor *table = &call->inputs[1];

    TRY(expect_dtype(&call->inputs[0], "the quantised input", (enum dtype)node_int(call->node, "from", 0)));
    TRY(require_type(table->dtype, TYPE_BIT(DTYPE_U8) | TYPE_BIT(DTYPE_I8), "the table"));
    TRY(expect_count(table, "the table", UINT8_MAX + 1));
    op_set_output(call, 0, table->dtype, &call->inputs[0].shape);
    return NULL;
}

static status *lower(struct op_call *call)
{
    TRY(op_require_gapless(call, 0));
    tensor_set_order_like(&call->outputs[0], &call->inputs[0]);
    if (call->inputs[0].dtype == call->outputs[0].dtype)
        op_allow_in_place(call, 0);
    op_add_phase(call, OP_PARALLEL, divide_up(tensor_count(&call->inputs[0]), UNIT_ELEMENTS),
                 UNIT_ELEMENTS * 0.3 * COST_SCALAR_NS);
    call->implementation = "table";
    return NULL;
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const uint8_t *from = call->inputs[0].data;
    const uint8_t *table = call->inputs[1].data;
    uint8_t *to = call->outputs[0].data;
    int64_t end = MIN(work->end * UNIT_ELEMENTS, tensor_count(&call->inputs[0]));

#pragma GCC unroll 8
    for (int64_t index = work->begin * UNIT_ELEMENTS; index < end; index++)
        to[index] = table[from[index]];
    return NULL;
}

static const struct op op_lookup = {
    .min_inputs = 2,
    .max_inputs = 2,
    .strided_inputs = OP_INPUT(0),
    .infer = infer,
    .lower = lower,
    .run = run,
};

OP_ROWS({ DOMAIN_INTERNAL, "Lookup", 1, OPSET_MAX, &op_lookup });
