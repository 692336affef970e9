/* Folds into a convolution the zero padding before it, and the batch norm, scales and shifts of its
 * channels behind it. */
#include "engine/passes/conv_match.h"
#include "engine/passes/passes.h"
#include "mem/deferred.h"

#include <math.h>
#include <string.h>

/* Each scale rewrites all the weights, so a file may not ask for thousands. */
enum {
    MAX_FOLDED_NODES = 8
};

/* y = x * scale + shift, for one channel. */
struct affine {
    double scale;
    double shift;
};

static int64_t output_channels(const struct node *conv)
{
    const struct conv_layer *layer = conv->params;
    const struct shape *shape = &node_constant(conv, CONV_WEIGHTS)->view.shape;

    if (shape->dims[0] % layer->groups != 0)
        return 0;
    return layer->attributes.transposed ? shape->dims[1] * layer->groups : shape->dims[0];
}

static double channel_value(const struct constant *constant, int64_t channel)
{
    return ((const float *)constant_data(constant))[shape_count(&constant->view.shape) == 1 ? 0 : channel];
}

static bool is_vector(const struct constant *constant, int64_t count)
{
    return constant && constant->view.dtype == DTYPE_F32 && constant->view.shape.rank == 1 &&
           constant->view.shape.dims[0] == count;
}

/* Whether it broadcasts to the convolution's result along the channels alone. */
static bool is_per_channel(const struct constant *constant, const struct node *conv)
{
    int rank = node_constant(conv, CONV_WEIGHTS)->view.shape.rank;

    if (!constant || constant->view.dtype != DTYPE_F32 || constant->view.shape.rank > rank)
        return false;
    const struct shape *shape = &constant->view.shape;
    int64_t count = shape_count(shape);
    int axis = shape->rank - rank + 1;

    return count == 1 || (count == output_channels(conv) && axis >= 0 && shape->dims[axis] == count);
}

static const struct constant *operand_of(const struct node *node, const struct node *conv)
{
    const struct value *other = node_other_input(node, conv->outputs[0]);

    return other ? other->constant : NULL;
}

static bool is_affine(const struct node *node, const struct node *conv)
{
    bool conv_is_first = node_input(node, 0) == conv->outputs[0];

    if (node_is(node, "BatchNormalization")) {
        for (size_t index = 1; index <= 4; index++)
            if (!is_vector(node_constant(node, index), output_channels(conv)))
                return false;
        return node->output_count == 1 && node_int(node, "training_mode", 0) == 0;
    }
    bool commutes = node_is(node, "Add") || node_is(node, "Mul");
    bool undoes = conv_is_first && (node_is(node, "Sub") || node_is(node, "Div"));

    return (commutes || undoes) && node->opset >= 7 && is_per_channel(operand_of(node, conv), conv);
}

static struct affine affine_of(const struct node *node, const struct node *conv, int64_t channel)
{
    if (node_is(node, "BatchNormalization")) {
        double variance = channel_value(node_constant(node, 4), channel) + node_float(node, "epsilon", 1e-5F);
        double scale = channel_value(node_constant(node, 1), channel) / sqrt(variance);

        return (struct affine){ scale, channel_value(node_constant(node, 2), channel) -
                                           channel_value(node_constant(node, 3), channel) * scale };
    }
    double value = channel_value(operand_of(node, conv), channel);

    if (node_is(node, "Mul") || node_is(node, "Div"))
        return (struct affine){ node_is(node, "Mul") ? value : 1 / value, 0 };
    return (struct affine){ 1, node_is(node, "Add") ? value : -value };
}

static bool scales(const struct node *node)
{
    return !node_is(node, "Add") && !node_is(node, "Sub");
}

/* A weight of zero would turn an infinite scale into NaN. A subnormal shift by itself is a floor, as before a
 * logarithm, and the convolution would flush it. */
static bool survives_folding(struct affine affine)
{
    return isfinite((float)affine.scale) &&
           !(affine.scale == 1 && fpclassify((float)affine.shift) == FP_SUBNORMAL);
}

static bool can_fold(const struct node *node, const struct node *conv)
{
    if (!conv_is_plain(conv) || conv->folded_count >= MAX_FOLDED_NODES || output_channels(conv) == 0 ||
        !is_affine(node, conv))
        return false;
    if (node_input(conv, CONV_BIAS) && !is_vector(node_constant(conv, CONV_BIAS), output_channels(conv)))
        return false;
    /* Shared weights would need a copy for each user. */
    if (scales(node) && value_use_count(conv->inputs[CONV_WEIGHTS]) > 1)
        return false;
    for (int64_t channel = 0; channel < output_channels(conv); channel++)
        if (!survives_folding(affine_of(node, conv, channel)))
            return false;
    return true;
}

struct scaling {
    struct constant *weights;
    struct constant *scales; /* One for each output channel. */
    /* It determines the result, and has no padding. */
    struct {
        char tag[8];
        int64_t run;
        int64_t columns;
        uint8_t digests[2][DIGEST_BYTES];
    } recipe;
};

static status *fill_scaled(void *context, void *destination, size_t bytes)
{
    const struct scaling *scaling = context;
    int64_t channels = shape_count(&scaling->scales->view.shape);
    int64_t run = scaling->recipe.run;
    int64_t repeats = shape_count(&scaling->weights->view.shape) / run / channels;
    int64_t columns = scaling->recipe.columns;

    for (int64_t channel = 0; channel < channels; channel++) {
        float scale = ((const float *)constant_data(scaling->scales))[channel];

        for (int64_t repeat = 0; repeat < repeats; repeat++) {
            int64_t first = ((channel / columns * repeats + repeat) * columns + channel % columns) * run;
            const float *from = (const float *)constant_data(scaling->weights) + first;
            float *to = (float *)destination + first;

#pragma omp simd
            for (int64_t index = 0; index < run; index++)
                to[index] = from[index] * scale;
        }
    }
    return NULL;
}

static void release_scaling(void *context)
{
    struct scaling *scaling = context;

    constant_unref(scaling->weights);
    constant_unref(scaling->scales);
}

static status *scale_weights(struct node *conv, const struct node *node)
{
    static const struct filler filler = { fill_scaled, release_scaling };
    const struct conv_layer *layer = conv->params;
    struct constant *old = node_constant(conv, CONV_WEIGHTS);
    const struct shape *shape = &old->view.shape;
    int64_t channels = output_channels(conv);
    /* Transposed weights have a run for each pair of channels, and others one for each output. */
    int64_t run = shape_product(shape, layer->attributes.transposed ? 2 : 1, shape->rank);
    struct scaling scaling = { .recipe = { "scale", run, channels / layer->groups } };
    SCOPED(constant_unref) struct constant *scaled = NULL;

    TRY(constant_new(DTYPE_F32, &SHAPE(channels), &scaling.scales));
    for (int64_t channel = 0; channel < channels; channel++)
        ((float *)constant_data(scaling.scales))[channel] = (float)affine_of(node, conv, channel).scale;
    scaling.weights = constant_ref(old);
    memcpy(scaling.recipe.digests[0], constant_digest(old), DIGEST_BYTES);
    memcpy(scaling.recipe.digests[1], constant_digest(scaling.scales), DIGEST_BYTES);
    TRY(constant_new_deferred(DTYPE_F32, shape, &filler, &scaling, sizeof scaling, &scaled));
    constant_name_after(scaled, &scaling.recipe, sizeof scaling.recipe);
    return conv_set_constant(conv, CONV_WEIGHTS, scaled);
}

static status *fold_affine(struct node *conv, struct node *node)
{
    const struct constant *old = node_constant(conv, CONV_BIAS);
    int64_t channels = output_channels(conv);
    SCOPED(constant_unref) struct constant *bias = NULL;

    TRY(constant_new(DTYPE_F32, &SHAPE(channels), &bias));
    for (int64_t channel = 0; channel < channels; channel++) {
        struct affine affine = affine_of(node, conv, channel);

        ((float *)constant_data(bias))[channel] =
            (float)((old ? channel_value(old, channel) : 0) * affine.scale + affine.shift);
    }
    TRY(conv_set_constant(conv, CONV_BIAS, bias));
    if (scales(node))
        TRY(scale_weights(conv, node));
    TRY(conv_absorb(conv, node));
    graph_release_constants(conv->graph);
    return NULL;
}

static bool pads_with_zeroes(const struct node *pad)
{
    double value = node_float(pad, "value", 0);

    if (node_input(pad, 2) && !value_scalar(pad->inputs[2], &value))
        return false;
    return value == 0 && !node_input(pad, 3) && strcmp(node_string(pad, "mode", "constant"), "constant") == 0;
}

/* Gives the convolution's pads with those of `pad` added, and their count. */
static bool match_padding(const struct node *conv, const struct node *pad, int64_t *out_pads,
                          size_t *out_count)
{
    const struct window_attributes *own = &((const struct conv_layer *)conv->params)->attributes;
    size_t rank = (size_t)node_constant(conv, CONV_WEIGHTS)->view.shape.rank;
    struct ints pads;

    *out_count = 0;
    if (!pad || !pads_with_zeroes(pad) || !node_constant_ints(pad, "pads", 1, &pads) ||
        pads.count != 2 * rank)
        return false;
    if (own->auto_pad > AUTO_PAD_VALID || (own->pads.count != 0 && own->pads.count != 2 * (rank - 2)))
        return false;
    for (size_t index = 0; index < pads.count; index++) {
        bool spatial = index % rank >= 2;
        int64_t before = ints_item_or(own->pads, *out_count, 0);

        if (pads.items[index] < 0 || pads.items[index] > (spatial ? INT32_MAX - before : 0))
            return false;
        if (spatial)
            out_pads[(*out_count)++] = before + pads.items[index];
    }
    return true;
}

static status *fold_padding(struct node *conv)
{
    struct node *pad = value_producer(conv->inputs[CONV_X], "Pad");
    int64_t pads[2 * WINDOW_AXES];
    size_t count;

    if (!match_padding(conv, pad, pads, &count))
        return NULL;
    TRY(node_set_string(conv, "auto_pad", "NOTSET"));
    TRY(node_set_ints(conv, "pads", (struct ints){ pads, count }));
    TRY(node_absorb(conv, pad));
    return node_set_input(conv, CONV_X, pad->inputs[0]);
}

status *pass_fold_into_conv(struct graph *graph, const struct op_env *env)
{
    GRAPH_FOR_EACH_NODE(node, graph) {
        struct node *conv = sole_producer(node, node_constant(node, 0) ? 1 : 0);

        if (node_is(node, "Conv") && conv_is_plain(node))
            TRY(fold_padding(node));
        else if (can_fold(node, conv))
            TRY(fold_affine(conv, node));
    }
    return NULL;
}
