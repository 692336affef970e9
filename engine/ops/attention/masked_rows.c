/* ZeroMaskedRows(weights, bias): a query whose bias hides every key gets weights of zero. The bias decides,
 * and not the NaN that Softmax gives such a row, so that a NaN in a query or a key still shows. */
#include "engine/ops/real.h"

#include <math.h>
#include <string.h>

static status *infer(struct op_call *call)
{
    op_set_output(call, 0, call->inputs[0].dtype, &call->inputs[0].shape);
    return NULL;
}

static status *lower(struct op_call *call)
{
    const struct tensor *weights = &call->inputs[0];
    int64_t keys = tensor_dim_from_end(weights, 1);

    op_allow_in_place(call, 0);
    op_add_phase(call, OP_PARALLEL, tensor_count(weights) / keys, 10 + 8 * COST_BYTE_NS * (double)keys);
    return NULL;
}

static bool is_masked(const struct op_call *call, int64_t row)
{
    const struct shape *shape = &call->inputs[0].shape;
    const struct tensor *bias = &call->inputs[1];
    int last = shape->rank - 1;
    int64_t strides[SHAPE_MAX_RANK];

    tensor_broadcast_strides(bias, shape, strides);

    int64_t first = strided_offset(shape->dims, strides, last, row);
    for (int64_t key = 0; key < shape->dims[last]; key++) {
        if (real_load(bias, first + key * strides[last]) != -INFINITY)
            return false;
    }
    return true;
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *weights = &call->inputs[0];
    int64_t keys = tensor_dim_from_end(weights, 1);
    size_t row_bytes = shape_bytes(&SHAPE(keys), weights->dtype);

    for (int64_t row = work->begin; row < work->end; row++) {
        const void *from = tensor_at(weights, row * keys);
        void *to = tensor_at(&call->outputs[0], row * keys);

        if (isnan(real_load(weights, row * keys)) && is_masked(call, row))
            memset(to, 0, row_bytes);
        else if (to != from)
            memcpy(to, from, row_bytes);
    }
    return NULL;
}

static const struct op op_zero_masked_rows = {
    .min_inputs = 2,
    .max_inputs = 2,
    .strided_inputs = OP_INPUT(1),
    .infer = infer,
    .lower = lower,
    .run = run,
};

OP_ROWS({ DOMAIN_INTERNAL, "ZeroMaskedRows", 1, OPSET_MAX, &op_zero_masked_rows });
