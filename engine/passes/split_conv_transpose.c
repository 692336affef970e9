/* The outputs of a ConvTranspose fall into phases, by their place modulo the stride, and each phase sees
 * only every stride'th tap. So it is one ordinary convolution with the channels of all phases, whose
 * results are then interleaved. That multiplies no zeroes between the inputs. */
#include "engine/kernels/gemm/panel.h"
#include "engine/passes/conv_match.h"
#include "engine/passes/passes.h"

struct split {
    size_t rank;
    int64_t phases;
    bool has_fillers; /* Some phases have fewer taps than others. */
    struct shape weights_shape;
    int64_t strides[WINDOW_AXES];
    int64_t pads[2 * WINDOW_AXES];  /* Of the convolution. */
    int64_t crops[2 * WINDOW_AXES]; /* Of the interleaved result. */
};

/* Computes only those places that the crop leaves something of. */
static void trade(int64_t stride, int64_t crop, int64_t pad, int64_t *out_crop, int64_t *out_pad)
{
    int64_t places = crop < 0 ? -divide_up(-crop, stride) : MIN(crop / stride, pad);

    *out_crop = crop - places * stride;
    *out_pad = pad - places;
}

static bool has_length(struct ints list, size_t count)
{
    return list.count == 0 || list.count == count;
}

static bool match(const struct node *node, struct split *split)
{
    const struct conv_layer *layer = node->params;
    const struct window_attributes *window = &layer->attributes;
    const struct shape *shape = &node_constant(node, CONV_WEIGHTS)->view.shape;
    const struct constant *bias = node_constant(node, CONV_BIAS);
    size_t rank = (size_t)shape->rank - 2;

    if (layer->groups != 1 || window->auto_pad > AUTO_PAD_VALID || window->output_shape.count ||
        !ints_are_all(window->dilations, 1) || value_use_count(node->inputs[CONV_WEIGHTS]) > 1 ||
        (bias && shape_count(&bias->view.shape) != shape->dims[1]))
        return false;
    if (!has_length(window->kernel, rank) || !has_length(window->strides, rank) ||
        !has_length(window->pads, 2 * rank) || !has_length(window->output_padding, rank))
        return false;
    *split = (struct split){ .rank = rank, .phases = 1, .weights_shape = *shape };
    for (size_t axis = 0; axis < rank; axis++) {
        int64_t kernel = shape->dims[2 + axis];
        int64_t stride = split->strides[axis] = ints_item_or(window->strides, axis, 1);
        int64_t extra = ints_item_or(window->output_padding, axis, 0);
        int64_t taps = split->weights_shape.dims[2 + axis] = divide_up(kernel, stride);
        int64_t crop_end = taps * stride - kernel - extra + ints_item_or(window->pads, rank + axis, 0);

        if (stride > kernel || extra > stride || kernel != ints_item_or(window->kernel, axis, kernel))
            return false;
        split->phases *= stride;
        split->has_fillers |= kernel % stride != 0;
        trade(stride, ints_item_or(window->pads, axis, 0), taps - 1, &split->crops[axis], &split->pads[axis]);
        trade(stride, crop_end, taps - 1, &split->crops[rank + axis], &split->pads[rank + axis]);
    }
    split->weights_shape.dims[0] = split->phases * shape->dims[1];
    split->weights_shape.dims[1] = shape->dims[0];
    return true;
}

/* The old tap behind a new tap of a phase, or -1 past the kernel's end. */
static int64_t source_tap(const struct split *split, const struct shape *old, int64_t phase, int64_t tap)
{
    int64_t source = 0;
    int64_t pitch = 1;

    for (size_t axis = split->rank; axis-- > 0;) {
        int64_t taps = split->weights_shape.dims[2 + axis];
        int64_t place = phase % split->strides[axis] + (taps - 1 - tap % taps) * split->strides[axis];

        if (place >= old->dims[2 + axis])
            return -1;
        source += place * pitch;
        pitch *= old->dims[2 + axis];
        phase /= split->strides[axis];
        tap /= taps;
    }
    return source;
}

static void fill_weights(const struct split *split, const struct constant *old, float *weights)
{
    const struct shape *shape = &old->view.shape;
    const float *from = constant_data(old);
    int64_t inputs = shape->dims[0];
    int64_t outputs = shape->dims[1];
    int64_t old_taps = shape_product(shape, 2, shape->rank);
    int64_t taps = shape_product(&split->weights_shape, 2, shape->rank);

    for (int64_t index = 0; index < split->phases * taps; index++) {
        int64_t source = source_tap(split, shape, index / taps, index % taps);
        float *to = weights + index / taps * outputs * inputs * taps + index % taps;

        for (int64_t output = 0; output < outputs; output++)
            for (int64_t input = 0; input < inputs; input++, to += taps)
                *to = source < 0 ? PANEL_FILLER
                                 : panel_true_weight(from[(input * outputs + output) * old_taps + source]);
    }
}

static status *rewrite(struct node *node, const struct split *split)
{
    const struct constant *old_bias = node_constant(node, CONV_BIAS);
    int64_t channels = split->weights_shape.dims[0];
    SCOPED(constant_unref) struct constant *weights = NULL;
    SCOPED(constant_unref) struct constant *bias = NULL;
    struct builder builder = builder_at(node);

    TRY(constant_new(DTYPE_F32, &split->weights_shape, &weights));
    TRY(constant_new(DTYPE_F32, &SHAPE(channels), &bias));
    weights->has_fillers = split->has_fillers;
    fill_weights(split, node_constant(node, CONV_WEIGHTS), constant_data(weights));
    for (int64_t channel = 0; channel < channels; channel++)
        ((float *)constant_data(bias))[channel] =
            old_bias ? ((const float *)constant_data(old_bias))[channel % (channels / split->phases)] : 0;

    struct value *phases = BUILD(&builder, "Conv", node->inputs[CONV_X], build_constant(&builder, weights),
                                 build_constant(&builder, bias));
    build_set_ints(&builder, "pads", (struct ints){ split->pads, 2 * split->rank });
    if (phases)
        TRY(node_absorb(builder.last, node));
    struct value *result = BUILD(&builder, "InterleavePhases", phases);
    build_set_ints(&builder, "strides", (struct ints){ split->strides, split->rank });
    build_set_ints(&builder, "crops", (struct ints){ split->crops, 2 * split->rank });
    return BUILD_REPLACE(&builder, result);
}

status *pass_split_conv_transpose(struct graph *graph, const struct op_env *env)
{
    GRAPH_FOR_EACH_NODE(node, graph) {
        struct split split;

        if (node_is(node, "ConvTranspose") && conv_is_plain(node) && match(node, &split) &&
            (!split.has_fillers || method_skips_fillers(env))) {
            TRY(rewrite(node, &split));
            graph_release_constants(graph);
        }
    }
    return NULL;
}
