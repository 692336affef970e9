/* Slice and Split, the views of a part. */
#include "engine/ops/movement/view.h"

#include <inttypes.h>

struct slice_params {
    struct ints starts;
    struct ints ends;
    struct ints axes;
};

static status *parse_slice(const struct node *node, void *params)
{
    *(struct slice_params *)params =
        (struct slice_params){ node_ints(node, "starts"), node_ints(node, "ends"), node_ints(node, "axes") };
    return NULL;
}

/* Narrows one axis of `part`, and returns how far that moves its first element. */
static int64_t slice_axis(struct tensor *part, int64_t axis, int64_t start, int64_t end, int64_t step)
{
    int64_t size = part->shape.dims[axis];
    int64_t stride = part->strides[axis];

    if (size == 0)
        return 0;
    step = CLAMP(step, -size, size);
    start += start < 0 ? size : 0;
    end += end < 0 ? size : 0;
    start = CLAMP(start, 0, step > 0 ? size : size - 1);
    end = step > 0 ? CLAMP(end, 0, size) : CLAMP(end, -1, size - 1);
    part->shape.dims[axis] = divide_up(MAX(step > 0 ? end - start : start - end, 0), llabs(step));
    part->strides[axis] = part->shape.dims[axis] > 1 ? stride * step : stride;
    return start * stride;
}

static status *find_slice(const struct op_call *call, struct tensor *out_part, int64_t *out_offset)
{
    const struct slice_params *params = call->params;
    struct int_list starts;
    struct int_list ends;
    struct int_list axes;
    struct int_list steps;

    TRY(op_int_list(call, 1, params->starts, "starts", &starts));
    TRY(op_int_list(call, 2, params->ends, "ends", &ends));
    TRY(op_int_list(call, 3, params->axes, "axes", &axes));
    TRY(op_int_list(call, 4, (struct ints){ 0 }, "steps", &steps));
    TRY(int_list_axes_or_first(&axes, call->inputs[0].shape.rank, starts.count));
    REQUIRE(ends.count == starts.count && axes.count == starts.count &&
                (!steps.given || steps.count == starts.count),
            "starts, ends, axes and steps differ in length");
    *out_part = call->inputs[0];
    *out_offset = 0;
    for (int index = 0; index < starts.count; index++) {
        int64_t step = steps.given ? steps.items[index] : 1;

        REQUIRE(step != 0, "the step on axis %" PRId64 " is 0", axes.items[index]);
        *out_offset += slice_axis(out_part, axes.items[index], starts.items[index], ends.items[index], step);
    }
    return NULL;
}

static status *infer_slice(struct op_call *call)
{
    struct tensor part;
    int64_t offset = 0;

    TRY(find_slice(call, &part, &offset));
    op_set_output(call, 0, part.dtype, &part.shape);
    return NULL;
}

static status *lower_slice(struct op_call *call)
{
    struct tensor part;
    int64_t offset = 0;

    TRY(find_slice(call, &part, &offset));
    for (int axis = 0; axis < part.shape.rank; axis++)
        call->outputs[0].strides[axis] = part.strides[axis];
    op_view(call, 0, 0, offset);
    return NULL;
}

struct split_params {
    int64_t axis;
    struct ints sizes;
    int64_t even_pieces;
};

static status *parse_split(const struct node *node, void *params)
{
    int64_t pieces = node_int(node, "num_outputs", (int64_t)node->output_count);

    REQUIRE(pieces > 0 && pieces >= (int64_t)node->output_count,
            "num_outputs is %" PRId64 ", but it has %zu outputs", pieces, node->output_count);
    *(struct split_params *)params =
        (struct split_params){ node_int(node, "axis", 0), node_ints(node, "split"), pieces };
    return NULL;
}

static int64_t count_pieces(const struct op_call *call)
{
    const struct split_params *params = call->params;
    const struct tensor *sizes = op_input(call, 1);

    if (sizes && tensor_count(sizes) > 0)
        return tensor_count(sizes);
    if (params->sizes.count)
        return (int64_t)params->sizes.count;
    return params->even_pieces;
}

/* `left` is what the pieces before this one have left of `total`. */
static int64_t piece_size(const struct op_call *call, int64_t piece, int64_t total, int64_t left)
{
    const struct split_params *params = call->params;
    const struct tensor *sizes = op_input(call, 1);

    if (sizes && tensor_count(sizes) > 0)
        return tensor_int(sizes, piece);
    if (params->sizes.count)
        return params->sizes.items[piece];

    int64_t even = divide_up(total, count_pieces(call));
    return MIN(even, left);
}

static status *infer_split(struct op_call *call)
{
    const struct split_params *params = call->params;
    struct shape shape = call->inputs[0].shape;
    int64_t pieces = count_pieces(call);
    int axis = 0;

    TRY(shape_axis(shape.rank, params->axis, &axis));
    REQUIRE(pieces >= (int64_t)call->output_count && pieces <= OP_ANY_COUNT,
            "it has %zu outputs for %" PRId64 " pieces", call->output_count, pieces);

    int64_t total = shape.dims[axis];
    int64_t left = total;
    for (int64_t piece = 0; piece < pieces; piece++) {
        shape.dims[axis] = piece_size(call, piece, total, left);
        REQUIRE(shape.dims[axis] >= 0 && shape.dims[axis] <= left,
                "piece %" PRId64 " has size %" PRId64 ", where %" PRId64 " of %" PRId64 " are left", piece,
                shape.dims[axis], left, total);
        op_set_output(call, (size_t)piece, call->inputs[0].dtype, &shape);
        left -= shape.dims[axis];
    }
    REQUIRE(left == 0, "the pieces add up to %" PRId64 ", but the axis has size %" PRId64, total - left,
            total);
    return NULL;
}

static status *lower_split(struct op_call *call)
{
    const struct split_params *params = call->params;
    const struct tensor *input = &call->inputs[0];
    int64_t start = 0;
    int axis = 0;

    TRY(shape_axis(input->shape.rank, params->axis, &axis));

    int64_t total = input->shape.dims[axis];
    for (size_t piece = 0; piece < call->output_count; piece++) {
        if (op_output(call, piece))
            op_view_alike(call, piece, start < total ? start * input->strides[axis] : 0);
        start += piece_size(call, (int64_t)piece, total, total - start);
    }
    return NULL;
}

#define SLICE(least, most)                                                                       \
    (&(const struct op){ VIEW_MEMBERS(least, most), .params_bytes = sizeof(struct slice_params), \
                         .parse = parse_slice, .infer = infer_slice, .lower = lower_slice })

static const struct op op_split = {
    VIEW_MEMBERS(1, 2),       .max_outputs = OP_ANY_COUNT,
    .optional_outputs = true, .params_bytes = sizeof(struct split_params),
    .parse = parse_split,     .infer = infer_split,
    .lower = lower_split,
};

OP_ROWS({ "", "Slice", 1, 9, SLICE(1, 1), "axes ends starts" }, { "", "Slice", 10, 29, SLICE(3, 5) },
        { "", "Split", 2, 29, &op_split, "axis num_outputs split" });
