/* com.microsoft's convolutions and pools that differ from the standard ones in where things are. */
#include "engine/ops/shape_formula.h"

#include <string.h>

static status *replace_channels_last(struct node *node, const char *kind, bool channels_last)
{
    struct builder builder = builder_at(node);
    struct value *x =
        channels_last ? build_rearrange(&builder, node->inputs[0], "n...c->nc...") : node->inputs[0];
    struct value *result = build_node(&builder, kind, node->inputs, node->input_count, 1);

    build_inherit_attributes(&builder);
    if (!builder.failure)
        builder.failure = node_set_input(builder.last, 0, x);
    return BUILD_REPLACE(&builder,
                         channels_last ? build_rearrange(&builder, result, "nc...->n...c") : result);
}

static status *expand_quantized_conv(struct node *node)
{
    return replace_channels_last(node, "QLinearConv", node_int(node, "channels_last", 0) != 0);
}

static status *expand_max_pool(struct node *node)
{
    return replace_channels_last(node, "MaxPool", true);
}

/* A transposed convolution's pads are cut off its result. With auto_pad they do not count. */
static status *expand_dynamic_pads(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *result =
        BUILD(&builder, "ConvTranspose", node->inputs[0], node->inputs[1], node_input(node, 3));

    build_inherit_attributes(&builder);
    if (!node_input(node, 2) || strncmp(node_string(node, "auto_pad", ""), "SAME", strlen("SAME")) == 0)
        return BUILD_REPLACE(&builder, result);

    struct value *rank = BUILD(&builder, "Size", BUILD(&builder, "Shape", result));
    struct value *axes = BUILD(&builder, "Range", build_scalar(&builder, DTYPE_I64, 2), rank,
                               build_scalar(&builder, DTYPE_I64, 1));
    return BUILD_REPLACE(&builder,
                         BUILD(&builder, "Pad", result, BUILD(&builder, "Neg", node->inputs[2]), NULL, axes));
}

OP_ROWS({ DOMAIN_MICROSOFT, "QLinearConv", 1, 1, FORMULA(8, 9, expand_quantized_conv),
          "auto_pad channels_last dilations group kernel_shape pads strides" },
        { DOMAIN_MICROSOFT, "NhwcMaxPool", 1, 1, FORMULA(1, 1, expand_max_pool),
          "auto_pad ceil_mode dilations kernel_shape pads strides" },
        { DOMAIN_MICROSOFT, "ConvTransposeWithDynamicPads", 1, 1, FORMULA(2, 4, expand_dynamic_pads),
          "auto_pad dilations group kernel_shape output_padding strides" });
