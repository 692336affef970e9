#include "engine/passes/activation.h"

#include "engine/ir/attribute.h"

#include <math.h>
#include <string.h>

/* A bound is an attribute in old opsets, and an optional input in new ones. */
static bool clip_bound(const struct node *node, const char *name, size_t input, float fallback,
                       float *out_bound)
{
    const struct value *value = node_input(node, input);
    double number = node_float(node, name, fallback);

    if (value && !(value_scalar(value, &number) && value->constant->view.dtype == DTYPE_F32))
        return false;
    *out_bound = (float)number;
    /* A convolution would flush such a bound to zero. */
    return fpclassify(*out_bound) != FP_SUBNORMAL;
}

bool activation_of_node(const struct node *node, struct activation *out_activation)
{
    struct activation found = { ACTIVATION_NONE };

    if (node_is(node, "Relu")) {
        found.kind = ACTIVATION_RELU;
    } else if (node_is(node, "Sigmoid")) {
        found.kind = ACTIVATION_SIGMOID;
    } else if (node_is(node, "Tanh")) {
        found.kind = ACTIVATION_TANH;
    } else if (node_is(node, "Gelu")) {
        bool approximates = strcmp(node_string(node, "approximate", "none"), "tanh") == 0;
        found.kind = approximates ? ACTIVATION_GELU_TANH : ACTIVATION_GELU;
    } else if (node_is(node, "LeakyRelu")) {
        found = (struct activation){ ACTIVATION_LEAKY_RELU, node_float(node, "alpha", 0.01F) };
    } else if (node_is(node, "Swish")) {
        found = (struct activation){ ACTIVATION_SWISH, node_float(node, "alpha", 1) };
    } else if (node_is(node, "HardSigmoid")) {
        found = (struct activation){ ACTIVATION_HARD_SIGMOID, node_float(node, "alpha", 0.2F),
                                     node_float(node, "beta", 0.5F) };
    } else if (node_is(node, "HardSwish")) {
        found = (struct activation){ ACTIVATION_HARD_SWISH, 1.0F / 6, 0.5F };
    } else if (node_is(node, "Clip") && clip_bound(node, "min", 1, -INFINITY, &found.alpha) &&
               clip_bound(node, "max", 2, INFINITY, &found.beta) && found.alpha <= found.beta) {
        found.kind = ACTIVATION_CLIP;
    }
    if (found.kind != ACTIVATION_NONE)
        *out_activation = found;
    return found.kind != ACTIVATION_NONE;
}
