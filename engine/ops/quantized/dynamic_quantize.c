/* DynamicQuantizeLinear: one pass finds the range of each part of the tensor, a second one quantises. */
#include "engine/kernels/quantize/quantize.h"
#include "engine/ops/real.h"

enum {
    PART_ELEMENTS = 8192,
    MAX_PARTS = 1024, /* Every range of units of the second pass reads all the parts' ranges. */
};

enum {
    PHASE_MEASURE,
    PHASE_QUANTIZE
};

static int64_t part_count(const struct tensor *x)
{
    return CLAMP(divide_up(tensor_count(x), PART_ELEMENTS), 1, MAX_PARTS);
}

static int64_t part_start(const struct tensor *x, int64_t part)
{
    int64_t count = tensor_count(x);

    return MIN(part * round_up(divide_up(count, part_count(x)), BUFFER_ALIGNMENT), count);
}

static status *infer(struct op_call *call)
{
    op_set_output(call, 0, DTYPE_U8, &call->inputs[0].shape);
    op_set_output(call, 1, DTYPE_F32, &(struct shape){ 0 });
    op_set_output(call, 2, DTYPE_U8, &(struct shape){ 0 });
    return expect_dtype(op_input(call, 0), "the input", DTYPE_F32);
}

static status *lower(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];
    int64_t parts = part_count(x);
    double part_ns = (double)part_start(x, 1) * sizeof(float) * COST_BYTE_NS;

    TRY(op_require_gapless(call, 0));
    tensor_set_order_like(&call->outputs[0], x);
    call->temporary_bytes = (size_t)parts * sizeof(struct value_range);
    op_add_phase(call, OP_PARALLEL, parts, part_ns / 2);
    op_add_phase(call, OP_PARALLEL, parts, part_ns);
    return NULL;
}

static void quantize_parts(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *x = &call->inputs[0];
    int64_t begin = part_start(x, work->begin);
    struct value_range range = SIMD_PICK(range_with_zero)(work->temporary, 2 * part_count(x));
    float scale;
    uint8_t zero_point;

    quantization_for_range(range, &scale, &zero_point);
    if (work->begin == 0 && op_output(call, 1))
        *(float *)call->outputs[1].data = scale;
    if (work->begin == 0 && op_output(call, 2))
        *(uint8_t *)call->outputs[2].data = zero_point;

    struct quantization how = { DTYPE_U8, &scale, &zero_point };
    int64_t count = part_start(x, work->end) - begin;
    if (count > 0)
        SIMD_PICK(quantize_run)(tensor_at(x, begin), tensor_at(&call->outputs[0], begin), count, &how);
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *x = &call->inputs[0];
    struct value_range *ranges = work->temporary;

    if (work->phase == PHASE_QUANTIZE) {
        quantize_parts(call, work);
        return NULL;
    }
    for (int64_t part = work->begin; part < work->end; part++) {
        int64_t begin = part_start(x, part);

        ranges[part] = SIMD_PICK(range_with_zero)(tensor_at(x, begin), part_start(x, part + 1) - begin);
    }
    return NULL;
}

static const struct op op_dynamic_quantize = {
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 3,
    .strided_inputs = OP_INPUT(0),
    .infer = infer,
    .lower = lower,
    .run = run,
};

OP_ROWS({ "", "DynamicQuantizeLinear", 11, 29, &op_dynamic_quantize });
