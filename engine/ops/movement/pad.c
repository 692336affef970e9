/* Pad and CenterCropPad. The output keeps the input's order in memory, and is written from start to end. */
#include "engine/kernels/map/convert.h"
#include "engine/kernels/map/copy_tile.h"
#include "engine/ops/movement/view.h"

#include <inttypes.h>

enum {
    BLOCK_ELEMENTS = 4096,
    FILLED = -1, /* The source of what holds the constant. */
};

static const double RUN_NS = 3;

enum pad_mode {
    PAD_CONSTANT,
    PAD_REFLECT,
    PAD_EDGE,
    PAD_WRAP,
};

/* What each axis gains at its two ends. A negative amount crops, before the other end is padded. */
struct margins {
    int64_t before[SHAPE_MAX_RANK];
    int64_t after[SHAPE_MAX_RANK];
};

struct pad_params {
    status *(*find_margins)(const struct op_call *call, struct margins *out_margins);
    enum pad_mode mode;
    struct ints attribute; /* Pad's amounts before opset 11, or CenterCropPad's axes. */
    float value;
};

struct padded_axis {
    int64_t size;    /* In the output. */
    int64_t first;   /* Where the input's elements start in the output. */
    int64_t kept;    /* How many of them there are. */
    int64_t skipped; /* How many before them are cropped. */
    int64_t stride;  /* In the input. */
};

/* The axes in memory order. Those inside the last one that changes make up an item. */
struct pad_plan {
    int rank;
    int64_t item;
    struct padded_axis axes[SHAPE_MAX_RANK];
};

static status *find_pad_margins(const struct op_call *call, struct margins *out_margins)
{
    const struct pad_params *params = call->params;
    int rank = call->inputs[0].shape.rank;
    struct int_list pads;
    struct int_list axes;

    TRY(op_int_list(call, 1, params->attribute, "pads", &pads));
    TRY(op_int_list(call, 3, (struct ints){ 0 }, "axes", &axes));
    TRY(int_list_axes_or_first(&axes, rank, rank));
    REQUIRE(pads.count == 2 * axes.count, "pads has %d items, expected %d", pads.count, 2 * axes.count);
    for (int index = 0; index < pads.count; index++) {
        int64_t *side = index < axes.count ? out_margins->before : out_margins->after;

        if (pads.items[index] < -SHAPE_MAX_ELEMENTS || pads.items[index] > SHAPE_MAX_ELEMENTS)
            return TOO_LARGE("a pad of %" PRId64 " is beyond the largest tensor", pads.items[index]);
        side[axes.items[index % axes.count]] = pads.items[index];
    }
    return NULL;
}

static status *find_centred_margins(const struct op_call *call, struct margins *out_margins)
{
    const struct pad_params *params = call->params;
    const struct shape *shape = &call->inputs[0].shape;
    struct int_list sizes;
    struct int_list axes;

    TRY(op_int_list(call, 1, (struct ints){ 0 }, "the shape", &sizes));
    TRY(op_int_list(call, 2, params->attribute, "axes", &axes));
    TRY(int_list_axes_or_first(&axes, shape->rank, shape->rank));
    REQUIRE(sizes.count == axes.count, "the shape has %d items, expected %d", sizes.count, axes.count);
    for (int index = 0; index < axes.count; index++) {
        int64_t axis = axes.items[index];

        REQUIRE(sizes.items[index] >= 0, "the size %" PRId64 " is negative", sizes.items[index]);
        out_margins->before[axis] = (sizes.items[index] - shape->dims[axis]) / 2;
        out_margins->after[axis] = sizes.items[index] - shape->dims[axis] - out_margins->before[axis];
    }
    return NULL;
}

static status *parse_pad(const struct node *node, void *params)
{
    static const char *const modes[] = { "constant", "reflect", "edge", "wrap", NULL };
    int mode = 0;

    TRY(node_choice(node, "mode", modes, &mode));
    *(struct pad_params *)params =
        (struct pad_params){ find_pad_margins, (enum pad_mode)mode, node_ints(node, "pads"),
                             node_float(node, "value", 0) };
    return NULL;
}

static status *parse_center_crop_pad(const struct node *node, void *params)
{
    *(struct pad_params *)params =
        (struct pad_params){ find_centred_margins, PAD_CONSTANT, node_ints(node, "axes") };
    return NULL;
}

static struct padded_axis pad_axis(const struct tensor *input, const struct margins *margins, int axis)
{
    int64_t before = margins->before[axis];
    int64_t after = margins->after[axis];
    int64_t size = input->shape.dims[axis];

    return (struct padded_axis){ size + before + after, MAX(before, 0),
                                 MAX(size + MIN(before, 0) + MIN(after, 0), 0), MAX(-before, 0),
                                 input->strides[axis] };
}

static status *infer_pad(struct op_call *call)
{
    const struct pad_params *params = call->params;
    const struct tensor *input = &call->inputs[0];
    const struct tensor *value = op_input(call, 2);
    struct shape shape = input->shape;
    struct margins margins = { 0 };

    TRY(params->find_margins(call, &margins));
    if (value && tensor_count(value) > 0) {
        TRY(require_same_type(input->dtype, value->dtype));
        REQUIRE(tensor_count(value) == 1, "the constant must have one element, but has shape %s",
                shape_text(&value->shape).text);
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        struct padded_axis padded = pad_axis(input, &margins, axis);

        REQUIRE(padded.size >= 0, "the pads take more than all of axis %d of shape %s", axis,
                shape_text(&input->shape).text);
        REQUIRE(params->mode == PAD_CONSTANT || padded.kept > 0 || padded.size == 0,
                "axis %d has no element to pad with", axis);
        shape.dims[axis] = padded.size;
    }
    op_set_output(call, 0, input->dtype, &shape);
    return NULL;
}

static bool view_if_only_cropped(struct op_call *call, const struct margins *margins)
{
    int64_t offset = 0;

    for (int axis = 0; axis < call->inputs[0].shape.rank; axis++) {
        if (margins->before[axis] > 0 || margins->after[axis] > 0)
            return false;
        offset -= margins->before[axis] * call->inputs[0].strides[axis];
    }
    op_view_alike(call, 0, offset);
    return true;
}

static status *lower_pad(struct op_call *call)
{
    const struct pad_params *params = call->params;
    const struct tensor *input = &call->inputs[0];
    struct tensor *output = &call->outputs[0];
    struct tensor gapless = *input;
    struct margins margins = { 0 };
    struct pad_plan *padding = NULL;
    int order[SHAPE_MAX_RANK] = { 0 };
    int rank = input->shape.rank;

    TRY(params->find_margins(call, &margins));
    if (view_if_only_cropped(call, &margins))
        return NULL;
    tensor_memory_order(input, order);
    tensor_set_order(&gapless, order);
    tensor_set_order(output, order);
    output->is_bf16 = input->is_bf16;
    TRY(op_require_layout(call, 0, &gapless));
    TRY_ALLOC(padding = op_new_state(call, sizeof *padding));
    for (padding->item = 1; !margins.before[order[rank - 1]] && !margins.after[order[rank - 1]]; rank--)
        padding->item *= input->shape.dims[order[rank - 1]];
    for (; padding->rank < rank; padding->rank++)
        padding->axes[padding->rank] = pad_axis(input, &margins, order[padding->rank]);

    double elements = (double)MIN(tensor_count(output), BLOCK_ELEMENTS);
    const struct padded_axis *last = &padding->axes[rank - 1];
    double row_runs = params->mode == PAD_CONSTANT ? 3 : (double)(last->size - last->kept + 1);
    double runs = row_runs * elements / (double)(last->size * padding->item);
    op_add_phase(call, OP_PARALLEL, divide_up(tensor_count(output), BLOCK_ELEMENTS),
                 runs * RUN_NS + 2 * COST_BYTE_NS * elements * (double)tensor_element_bytes(output));
    call->implementation = "pad";
    return NULL;
}

/* The position in the input that a position in the output takes its value from, or FILLED. */
static int64_t source_of(const struct padded_axis *axis, enum pad_mode mode, int64_t position)
{
    int64_t at = position - axis->first;

    if (at >= 0 && at < axis->kept)
        return axis->skipped + at;
    if (mode == PAD_CONSTANT)
        return FILLED;
    if (mode == PAD_EDGE || axis->kept == 1)
        return axis->skipped + CLAMP(at, 0, axis->kept - 1);

    int64_t period = mode == PAD_WRAP ? axis->kept : 2 * axis->kept - 2;
    at = (at % period + period) % period;
    return axis->skipped + (at < axis->kept ? at : period - at);
}

static int64_t source_of_row(const struct pad_plan *padding, enum pad_mode mode, int64_t row)
{
    int64_t offset = 0;

    for (int place = padding->rank - 2; place >= 0; place--) {
        const struct padded_axis *axis = &padding->axes[place];
        int64_t source = source_of(axis, mode, row % axis->size);

        if (source == FILLED)
            return FILLED;
        offset += source * axis->stride;
        row /= axis->size;
    }
    return offset;
}

/* Elements `begin` to `end` of some rows along the last axis, whose sources follow each other. */
struct stripe {
    int64_t row;
    int64_t rows;
    int64_t begin;
    int64_t end;
};

static void write_stripe(const struct op_call *call, struct stripe stripe, const void *value)
{
    const struct pad_params *params = call->params;
    const struct pad_plan *padding = call->state;
    const struct padded_axis *axis = &padding->axes[padding->rank - 1];
    int64_t top = source_of_row(padding, params->mode, stripe.row);
    int64_t item = padding->item;
    int64_t length = axis->size * item;
    int64_t inside_begin = top == FILLED ? length : axis->first * item;
    int64_t inside_end = inside_begin + axis->kept * item;

    for (int64_t at = stripe.begin, next = 0; at < stripe.end; at = next) {
        struct tile tile = { stripe.rows, 0, length, 1 };
        int64_t source = FILLED;

        if (at >= inside_begin && at < inside_end) {
            next = inside_end;
            source = at - inside_begin + axis->skipped * item;
        } else if (params->mode == PAD_CONSTANT) {
            next = at < inside_begin ? inside_begin : length;
        } else {
            next = at - at % item + item;
            source = source_of(axis, params->mode, at / item) * item + at % item;
        }
        tile.columns = MIN(next, stripe.end) - at;
        if (source != FILLED) {
            tile.from_row = stripe.rows > 1 ? axis[-1].stride : 0;
            tile.from_column = 1;
        }
        SIMD_PICK(copy_tile)
        (tensor_at(&call->outputs[0], stripe.row * length + at),
         source == FILLED ? value : tensor_at(&call->inputs[0], top + source),
         tensor_element_bytes(&call->outputs[0]), &tile);
    }
}

/* How many rows from this one on come from neighbouring rows of the input. At least one. */
static int64_t count_neighbours(const struct pad_plan *padding, int64_t row)
{
    if (padding->rank < 2)
        return 1;

    const struct padded_axis *axis = &padding->axes[padding->rank - 2];
    int64_t at = row % axis->size - axis->first;
    return at >= 0 && at < axis->kept ? axis->kept - at : 1;
}

static uint64_t constant_element(const struct op_call *call)
{
    const struct pad_params *params = call->params;
    const struct tensor *value = op_input(call, 2);
    enum dtype stored = call->outputs[0].is_bf16 ? DTYPE_BF16 : call->outputs[0].dtype;
    uint64_t element = 0;

    if (value && tensor_count(value) > 0)
        convert_elements(&element, stored, value->data, value->dtype, 1);
    else if (stored != DTYPE_STRING)
        convert_elements(&element, stored, &params->value, DTYPE_F32, 1);
    return element;
}

static status *run_pad(const struct op_call *call, const struct op_work *work)
{
    const struct pad_plan *padding = call->state;
    const struct tensor *output = &call->outputs[0];
    int64_t length = padding->axes[padding->rank - 1].size * padding->item;
    int64_t first = work->begin * BLOCK_ELEMENTS;
    int64_t last = MIN(work->end * BLOCK_ELEMENTS, tensor_count(output));
    uint64_t value = constant_element(call);

    while (first < last) {
        struct stripe stripe = { first / length, 1, first % length };

        stripe.end = MIN(stripe.begin + last - first, length);
        if (stripe.end - stripe.begin == length) {
            stripe.rows = count_neighbours(padding, stripe.row);
            stripe.rows = MIN(stripe.rows, MIN(last - first, BLOCK_ELEMENTS + length) / length);
        }
        write_stripe(call, stripe, &value);
        first += stripe.rows * (stripe.end - stripe.begin);
    }
    return NULL;
}

#define PADDING(least, most, parse_function)                         \
    (&(const struct op){ .min_inputs = (least),                      \
                         .max_inputs = (most),                       \
                         .value_inputs = OP_INPUT(1) | OP_INPUT(3),  \
                         .strided_inputs = OP_ALL_INPUTS,            \
                         .bf16_inputs = OP_INPUT(0),                 \
                         .small_inputs = OP_INPUT(0) | OP_INPUT(2),  \
                         .string_inputs = OP_INPUT(0) | OP_INPUT(2), \
                         .params_bytes = sizeof(struct pad_params),  \
                         .parse = (parse_function),                  \
                         .infer = infer_pad,                         \
                         .lower = lower_pad,                         \
                         .run = run_pad })

OP_ROWS({ "", "Pad", 2, 10, PADDING(1, 1, parse_pad), "mode pads value" },
        { "", "Pad", 11, 29, PADDING(2, 4, parse_pad), "mode" },
        { "", "CenterCropPad", 18, 29, PADDING(2, 2, parse_center_crop_pad), "axes" });
