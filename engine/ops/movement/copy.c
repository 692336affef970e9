#include "engine/ops/movement/copy.h"

#include "engine/kernels/copy/copy.h"

status *op_lower_as_copy(struct op_call *call, const struct tensor *to, const struct tensor *from)
{
    struct copy *copy = NULL;

    TRY_ALLOC(copy = op_new_state(call, sizeof *copy));
    copy_init(copy, to, from);
    op_add_phase(call, OP_PARALLEL, copy->units, copy->unit_ns);
    if (copy->transposes)
        call->implementation = "transpose";
    else
        call->implementation = copy->to_bytes == copy->from_bytes ? "copy" : "convert";
    return NULL;
}

status *op_run_as_copy(const struct op_call *call, const struct op_work *work)
{
    copy_run(call->state, call->outputs[0].data, call->inputs[0].data, work->begin, work->end);
    return NULL;
}

static status *lower_copy(struct op_call *call)
{
    return op_lower_as_copy(call, &call->outputs[0], &call->inputs[0]);
}

const struct op op_copy = {
    .min_inputs = 1,
    .max_inputs = 1,
    .strided_inputs = OP_ALL_INPUTS,
    .bf16_inputs = OP_ALL_INPUTS,
    .lower = lower_copy,
    .run = op_run_as_copy,
};
