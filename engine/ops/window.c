#include "engine/ops/window.h"

#include <inttypes.h>

/* With these, no sum or product of a window's numbers overflows. */
#define MAX_ATTRIBUTE ((int64_t)INT32_MAX)
#define MAX_SPAN SHAPE_MAX_ELEMENTS

bool ints_are_all(struct ints list, int64_t value)
{
    for (size_t index = 0; index < list.count; index++)
        if (list.items[index] != value)
            return false;
    return true;
}

static status *parse_list(const struct node *node, const char *name, int64_t least, struct ints *out_list)
{
    *out_list = node_ints(node, name);
    for (size_t index = 0; index < out_list->count; index++)
        REQUIRE(out_list->items[index] >= least && out_list->items[index] <= MAX_ATTRIBUTE,
                "%s holds %" PRId64 ", expected %" PRId64 " to %" PRId64, name, out_list->items[index], least,
                MAX_ATTRIBUTE);
    return NULL;
}

status *window_parse(const struct node *node, bool transposed, struct window_attributes *out_attributes)
{
    static const char *const modes[] = { "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL };
    int mode = AUTO_PAD_NONE;

    *out_attributes = (struct window_attributes){ .transposed = transposed };
    if (node_string(node, "auto_pad", "")[0])
        TRY(node_choice(node, "auto_pad", modes, &mode));
    out_attributes->auto_pad = (enum auto_pad)mode;
    out_attributes->ceil_mode = node_int(node, "ceil_mode", 0) != 0;
    TRY(parse_list(node, "kernel_shape", 1, &out_attributes->kernel));
    TRY(parse_list(node, "strides", 1, &out_attributes->strides));
    TRY(parse_list(node, "dilations", 1, &out_attributes->dilations));
    if (mode == AUTO_PAD_NONE)
        TRY(parse_list(node, "pads", 0, &out_attributes->pads));
    if (!transposed)
        return NULL;
    TRY(parse_list(node, "output_padding", 0, &out_attributes->output_padding));
    return parse_list(node, "output_shape", 0, &out_attributes->output_shape);
}

static status *check_length(struct ints list, const char *name, size_t expected)
{
    REQUIRE(list.count == 0 || list.count == expected, "%s has %zu items, expected %zu", name, list.count,
            expected);
    return NULL;
}

static status *check_lengths(const struct window_attributes *attributes, struct ints kernel, size_t rank)
{
    REQUIRE(kernel.count == rank, "the kernel has %zu axes, but the input has %zu after its channels",
            kernel.count, rank);
    TRY(check_length(attributes->kernel, "kernel_shape", rank));
    TRY(check_length(attributes->strides, "strides", rank));
    TRY(check_length(attributes->dilations, "dilations", rank));
    TRY(check_length(attributes->pads, "pads", 2 * rank));
    TRY(check_length(attributes->output_padding, "output_padding", rank));
    /* Some exporters put the batch and the channels in front. */
    if (attributes->output_shape.count != rank + 2)
        TRY(check_length(attributes->output_shape, "output_shape", rank));
    return NULL;
}

static void split_padding(struct window_axis *axis, enum auto_pad mode, int64_t total)
{
    total = MAX(total, 0);
    axis->pad_begin = mode == AUTO_PAD_SAME_UPPER ? total / 2 : total - total / 2;
    axis->pad_end = total - axis->pad_begin;
}

static status *slide(const struct window_attributes *attributes, struct window_axis *axis)
{
    if (attributes->auto_pad >= AUTO_PAD_SAME_UPPER) {
        axis->output = divide_up(axis->input, axis->stride);
        split_padding(axis, attributes->auto_pad,
                      (axis->output - 1) * axis->stride + window_extent(axis) - axis->input);
        return NULL;
    }
    int64_t padded = axis->input + axis->pad_begin + axis->pad_end;
    int64_t room = padded - window_extent(axis) + (attributes->ceil_mode ? axis->stride - 1 : 0);

    REQUIRE(room >= 0, "the window spans %" PRId64 ", but the padded input only %" PRId64,
            window_extent(axis), padded);
    axis->output = room / axis->stride + 1;
    if (attributes->ceil_mode && window_start(axis, axis->output - 1) >= axis->input)
        axis->output--;
    return NULL;
}

static status *spread(const struct window_attributes *attributes, size_t from_end, int64_t extra,
                      struct window_axis *axis)
{
    struct ints wanted = attributes->output_shape;

    if (axis->input > MAX_SPAN / axis->stride)
        return TOO_LARGE("an input of %" PRId64 " is too long for a stride of %" PRId64, axis->input,
                         axis->stride);
    int64_t full = (axis->input - 1) * axis->stride + window_extent(axis) + extra;

    if (wanted.count || attributes->auto_pad >= AUTO_PAD_SAME_UPPER) {
        axis->output = wanted.count ? wanted.items[wanted.count - from_end] : axis->input * axis->stride;
        split_padding(axis, attributes->auto_pad, full - axis->output);
        return NULL;
    }
    axis->output = full - axis->pad_begin - axis->pad_end;
    REQUIRE(axis->output >= 0, "the pads take %" PRId64 " from an output of %" PRId64,
            axis->pad_begin + axis->pad_end, full);
    return NULL;
}

static status *resolve_axis(const struct window_attributes *attributes, size_t index, size_t rank,
                            struct window_axis *axis)
{
    axis->stride = ints_item_or(attributes->strides, index, 1);
    axis->dilation = ints_item_or(attributes->dilations, index, 1);
    axis->pad_begin = ints_item_or(attributes->pads, index, 0);
    axis->pad_end = ints_item_or(attributes->pads, rank + index, 0);
    REQUIRE(axis->taps > 0, "the kernel is empty");
    REQUIRE(axis->taps == ints_item_or(attributes->kernel, index, axis->taps),
            "kernel_shape says %" PRId64 ", but the weights have %" PRId64, attributes->kernel.items[index],
            axis->taps);
    if (axis->taps > MAX_SPAN / axis->dilation)
        return TOO_LARGE("a kernel of %" PRId64 " is too long for a dilation of %" PRId64, axis->taps,
                         axis->dilation);
    if (attributes->transposed)
        return spread(attributes, rank - index, ints_item_or(attributes->output_padding, index, 0), axis);
    return slide(attributes, axis);
}

status *window_resolve(const struct window_attributes *attributes, const struct shape *input,
                       struct ints kernel, struct window *out_window)
{
    int rank = input->rank - 2;

    REQUIRE(rank >= 1, "the input is %s, expected a batch, channels and at least one more axis",
            shape_text(input).text);
    if (rank > WINDOW_AXES)
        return UNSUPPORTED("the input has %d axes after its channels, and at most %d are supported", rank,
                           WINDOW_AXES);
    TRY(check_lengths(attributes, kernel, (size_t)rank));
    *out_window = (struct window){ rank, input->dims[0], { WINDOW_UNIT_AXIS, WINDOW_UNIT_AXIS } };
    for (int index = 0; index < rank; index++) {
        struct window_axis *axis = &out_window->axes[WINDOW_AXES - rank + index];

        axis->input = input->dims[2 + index];
        axis->taps = kernel.items[index];
        TRY_CONTEXT(resolve_axis(attributes, (size_t)index, (size_t)rank, axis), "axis %d", 2 + index);
    }
    return NULL;
}

struct shape window_output_shape(const struct window *window, int64_t channels)
{
    struct shape shape = { window->rank + 2, { window->batch, channels } };

    for (int index = 0; index < window->rank; index++)
        shape.dims[2 + index] = window->axes[WINDOW_AXES - window->rank + index].output;
    return shape;
}

status *op_require_pixels(struct op_call *call, size_t input, bool may_be_bf16)
{
    struct tensor wanted = call->inputs[input];

    tensor_set_channels_last(&wanted);
    wanted.is_bf16 &= may_be_bf16;
    return op_require_layout(call, input, &wanted);
}
