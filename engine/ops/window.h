/* From the attributes of a convolution or a pool to its window. */
#pragma once

#include "engine/ir/op.h"
#include "engine/methods/window.h"

enum auto_pad {
    AUTO_PAD_NONE,
    AUTO_PAD_VALID,
    AUTO_PAD_SAME_UPPER,
    AUTO_PAD_SAME_LOWER,
};

/* A list is empty where the node leaves it to its default. */
struct window_attributes {
    struct ints kernel;
    struct ints strides;
    struct ints dilations;
    struct ints pads;
    enum auto_pad auto_pad;
    bool ceil_mode;

    bool transposed; /* Each input spreads over a window of outputs. */
    struct ints output_padding;
    struct ints output_shape;
};

status *window_parse(const struct node *node, bool transposed, struct window_attributes *out_attributes);

/* `input` is [batch, channels, axes...]. */
status *window_resolve(const struct window_attributes *attributes, const struct shape *input,
                       struct ints kernel, struct window *out_window);

struct shape window_output_shape(const struct window *window, int64_t channels);

static inline int64_t ints_item_or(struct ints list, size_t index, int64_t fallback)
{
    return index < list.count ? list.items[index] : fallback;
}

/* Whether no item differs from `value`. */
bool ints_are_all(struct ints list, int64_t value);

/* Has an input arrive with its channels innermost, and bf16 only if it was and `may_be_bf16`. */
status *op_require_pixels(struct op_call *call, size_t input, bool may_be_bf16);
