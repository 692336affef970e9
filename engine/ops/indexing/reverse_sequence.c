#include "engine/ops/indexing/slice_pieces.h"

/* The params are the time axis. The batch axis is the other of the first two. */
static status *parse_reverse_sequence(const struct node *node, void *params)
{
    int64_t time = node_int(node, "time_axis", 0);
    int64_t batch = node_int(node, "batch_axis", 1);

    REQUIRE((time == 0 || time == 1) && batch == 1 - time,
            "time_axis is %" PRId64 " and batch_axis %" PRId64 ", but one must be 0 and the other 1", time,
            batch);
    *(int *)params = (int)time;
    return NULL;
}

static status *infer_reverse_sequence(struct op_call *call)
{
    const struct shape *shape = &call->inputs[0].shape;
    const struct tensor *lengths = &call->inputs[1];

    TRY(require_type(lengths->dtype, TYPES_INDEX, "the lengths"));
    REQUIRE(shape->rank >= 2 && tensor_count(lengths) == shape->dims[1 - *(const int *)call->params],
            "lengths of shape %s do not fit an input of shape %s", shape_text(&lengths->shape).text,
            shape_text(shape).text);
    op_set_output(call, 0, call->inputs[0].dtype, shape);
    return NULL;
}

static status *lower_reverse_sequence(struct op_call *call)
{
    struct axis_split split = split_at_axis(&call->inputs[0].shape, 1);

    add_slices_phase(call, split.outer * split.size, (size_t)split.inner * dtype_size(call->inputs[0].dtype));
    call->implementation = "gather";
    return NULL;
}

static status *run_reverse_sequence(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *input = &call->inputs[0];
    struct axis_split split = split_at_axis(&input->shape, 1);
    size_t bytes = (size_t)split.inner * dtype_size(input->dtype);
    int time = *(const int *)call->params;

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        int64_t slice = slice_of_unit(unit, bytes);
        int64_t at[] = { slice / split.size, slice % split.size };
        int64_t length = read_integer_once(&call->inputs[1], at[1 - time]);

        REQUIRE(length >= 0 && length <= input->shape.dims[time],
                "a length is %" PRId64 ", but the time axis has size %" PRId64, length,
                input->shape.dims[time]);
        if (at[time] < length)
            at[time] = length - 1 - at[time];
        copy_slice_piece(call, unit, at[0] * split.size + at[1], bytes);
    }
    return NULL;
}

static const struct op op_reverse_sequence = {
    .min_inputs = 2,
    .max_inputs = 2,
    .string_inputs = OP_INPUT(0),
    .params_bytes = sizeof(int),
    .parse = parse_reverse_sequence,
    .infer = infer_reverse_sequence,
    .lower = lower_reverse_sequence,
    .run = run_reverse_sequence,
};

OP_ROWS({ "", "ReverseSequence", 10, 29, &op_reverse_sequence, "batch_axis time_axis" });
