/* From a tensor to a sequence of its slices, and back. */
#include "engine/ops/arguments.h"
#include "engine/ops/control/datum.h"
#include "engine/ops/control/slices.h"

#include <inttypes.h>

struct split_params {
    int64_t axis;
    bool keeps_axis; /* False when the items lack the axis. */
};

/* How far along the axis, and the sequence, the work has come. */
struct progress {
    int64_t start;
    size_t item;
};

/* A run gets the chance to yield after copying about this much. */
#define TURN_BYTES (16 * MIB)

static status *parse_split(const struct node *node, void *params)
{
    *(struct split_params *)params =
        (struct split_params){ node_int(node, "axis", 0), node_int(node, "keepdims", 1) != 0 };
    return NULL;
}

/* The size of the next piece, or -1 after the last. `split` is absent, one size for all, or a list. */
static status *next_size(const struct datum *split, const struct progress *progress, int64_t length,
                         int64_t *out_size)
{
    int64_t left = length - progress->start;

    *out_size = 1;
    if (split && split->view.shape.rank > 0) {
        struct tensor sizes = tensor_of_view(&split->view);
        bool ended = (int64_t)progress->item == tensor_count(&sizes);

        *out_size = ended ? -1 : tensor_int(&sizes, (int64_t)progress->item);
        REQUIRE(ended ? left == 0 : *out_size >= 0 && *out_size <= left,
                "the sizes in split do not add up to the axis's %" PRId64, length);
        return NULL;
    }
    if (split)
        TRY(datum_read_integer(split, "split", out_size));
    REQUIRE(*out_size > 0, "split is %" PRId64 ", expected at least 1", *out_size);
    *out_size = left > 0 ? MIN(*out_size, left) : -1;
    return NULL;
}

static status *eval_split(struct op_eval *eval)
{
    const struct split_params *params = eval->params;
    const struct view *whole = &eval->inputs[0].view;
    const struct datum *split = eval_input(eval, 1);
    struct progress *progress = eval->state;
    int axis = 0;

    TRY(datum_require_tensor(&eval->inputs[0], "its input"));
    TRY(shape_axis(whole->shape.rank, params->axis, &axis));
    if (split) {
        TRY(datum_require_tensor(split, "split"));
        TRY(require_type(split->view.dtype, TYPES_INDEX, "split"));
    }
    if (!eval->outputs[0].sequence)
        TRY(datum_init_sequence(&eval->outputs[0], whole->dtype));
    for (size_t bytes = 0; bytes < TURN_BYTES; progress->item++) {
        SCOPED_FINI(view_fini) struct view piece = { 0 };
        int64_t size = 0;

        TRY(next_size(split, progress, whole->shape.dims[axis], &size));
        if (size < 0)
            return NULL;
        if (split || params->keeps_axis)
            TRY(slice_out(whole, axis, progress->start, size, &piece));
        else
            TRY(slice_out_one(whole, axis, progress->start, &piece));
        TRY(sequence_insert(eval->outputs[0].sequence, progress->item, &piece));
        progress->start += size;
        bytes += view_bytes(&piece) + sizeof piece;
    }
    eval->again = true;
    return NULL;
}

static status *parse_concat(const struct node *node, void *params)
{
    REQUIRE(node_attribute(node, "axis"), "the attribute \"axis\" is missing");
    *(struct split_params *)params =
        (struct split_params){ node_int(node, "axis", 0), node_int(node, "new_axis", 0) == 0 };
    return NULL;
}

static status *joined_shape(const struct split_params *params, const struct sequence *sequence,
                            struct shape *out_shape)
{
    const struct shape *first = &sequence->items[0].shape;
    struct shape expected = *first;
    int64_t total = 0;
    int axis = 0;

    if (params->keeps_axis)
        TRY(shape_axis(first->rank, params->axis, &axis));
    for (size_t index = 0; index < sequence->count; index++) {
        const struct shape *shape = &sequence->items[index].shape;

        if (params->keeps_axis && shape->rank == first->rank)
            expected.dims[axis] = shape->dims[axis];
        REQUIRE(shape_equal(&expected, shape), "shapes %s and %s cannot be joined along axis %" PRId64,
                shape_text(first).text, shape_text(shape).text, params->axis);
        total += params->keeps_axis ? shape->dims[axis] : 1;
    }
    if (!params->keeps_axis)
        return shape_with_axis(first, params->axis, total, out_shape, &axis);
    *out_shape = *first;
    out_shape->dims[axis] = total;
    return NULL;
}

static status *eval_concat(struct op_eval *eval)
{
    const struct split_params *params = eval->params;
    const struct sequence *sequence = eval->inputs[0].sequence;
    struct view *whole = &eval->outputs[0].view;
    struct progress *progress = eval->state;
    int axis = 0;

    if (!whole->buffer) {
        struct shape shape;

        TRY(datum_require_sequence(&eval->inputs[0], "its input"));
        REQUIRE(sequence->count > 0, "the sequence is empty");
        TRY(joined_shape(params, sequence, &shape));
        TRY(view_init_pooled(whole, sequence->dtype, &shape));
    }
    TRY(shape_axis(whole->shape.rank, params->axis, &axis));
    for (size_t bytes = 0; bytes < TURN_BYTES && progress->item < sequence->count; progress->item++) {
        const struct view *item = &sequence->items[progress->item];
        int64_t size = params->keeps_axis ? item->shape.dims[axis] : 1;

        slice_in(whole, axis, progress->start, size, item);
        progress->start += size;
        bytes += view_bytes(item) + sizeof *item;
    }
    eval->again = progress->item < sequence->count;
    return NULL;
}

static const struct op op_split = {
    .min_inputs = 1,
    .max_inputs = 2,
    .private_inputs = OP_INPUT(1),
    .params_bytes = sizeof(struct split_params),
    .parse = parse_split,
    .string_inputs = OP_ALL_INPUTS,
    .eval = eval_split,
    .eval_state_bytes = sizeof(struct progress),
};

static const struct op op_concat = {
    .min_inputs = 1,
    .max_inputs = 1,
    .params_bytes = sizeof(struct split_params),
    .parse = parse_concat,
    .string_inputs = OP_ALL_INPUTS,
    .eval = eval_concat,
    .eval_state_bytes = sizeof(struct progress),
};

OP_ROWS({ "", "SplitToSequence", 11, 29, &op_split, "axis keepdims" },
        { "", "ConcatFromSequence", 11, 29, &op_concat, "axis new_axis" });
