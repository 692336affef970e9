/* Mixtures of experts, MoE and QMoE, and the router that chooses experts by groups. Each token goes through
 * the two layers of its best few experts, whose results are then mixed. */
#include "engine/ops/shape_formula.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    LAYER_UP,
    LAYER_DOWN,
    LAYER_THIRD,
};

/* Of QMoE's inputs. */
enum {
    FIRST_ZERO_POINTS = 11,
    ROUTER_WEIGHTS = 14,
};

enum activation {
    ACTIVATION_RELU,
    ACTIVATION_GELU,
    ACTIVATION_SILU,
    ACTIVATION_IDENTITY,
    ACTIVATION_SWIGLU,
};

static bool is_quantized(const struct node *node)
{
    return node->op->variant != NULL;
}

/* Each layer has its weights, in QMoE its scales, and its bias. */
static struct value *layer_input(const struct node *node, size_t layer, size_t index)
{
    return node_input(node, 2 + layer * (is_quantized(node) ? 3 : 2) + index);
}

static int64_t layer_bits(const struct node *node, size_t layer)
{
    static const char *const names[] = { "fc1_expert_weight_bits", "fc2_expert_weight_bits" };

    return node_int(node, names[layer], node_int(node, "expert_weight_bits", 4));
}

static struct value *apply_layer(struct builder *builder, size_t layer, struct value *rows,
                                 struct value *experts)
{
    const struct node *node = builder->anchor;
    bool quantized = is_quantized(node);
    struct value *result =
        BUILD(builder, "ExpertProduct", rows, layer_input(node, layer, 0), experts,
              layer_input(node, layer, quantized ? 2 : 1), quantized ? layer_input(node, layer, 1) : NULL,
              node_input(node, FIRST_ZERO_POINTS + layer));

    build_set_int(builder, "transB", 1);
    build_set_int(builder, "bits", quantized ? layer_bits(node, layer) : 0);
    return result;
}

/* The gate and the linear part take turns. */
static struct value *swiglu(struct builder *builder, struct value *x)
{
    const struct node *node = builder->anchor;
    float limit = node_float(node, "swiglu_limit", INFINITY);
    struct value *highest = build_scalar(builder, DTYPE_F32, limit);
    struct value *gate = build_slice(builder, x, -1, 0, AXES_END, 2);
    struct value *linear = build_slice(builder, x, -1, 1, AXES_END, 2);

    gate = BUILD(builder, "Swish", BUILD(builder, "Min", gate, highest));
    build_set_float(builder, "alpha", node_float(node, "activation_alpha", 1));
    linear = BUILD(builder, "Clip", linear, build_scalar(builder, DTYPE_F32, -limit), highest);
    linear = BUILD(builder, "Add", linear,
                   build_scalar(builder, DTYPE_F32, node_float(node, "activation_beta", 0)));
    return BUILD(builder, "Mul", gate, linear);
}

static struct value *activate(struct builder *builder, enum activation activation, struct value *x)
{
    static const char *const kinds[] = { "Relu", "Gelu", "Swish", "Identity" };

    if (activation == ACTIVATION_SWIGLU)
        return swiglu(builder, x);
    x = BUILD(builder, kinds[activation], x);
    if (activation == ACTIVATION_GELU)
        build_set_string(builder, "approximate", "tanh");
    return x;
}

static struct value *best_indices(struct builder *builder, struct value *scores, int64_t count)
{
    build_node(builder, "TopK", VALUES(scores, build_ints(builder, INTS(count))), 2);
    return build_output(builder, 1);
}

/* Of experts with equal scores, ONNX Runtime takes the last. */
static struct value *choose_experts(struct builder *builder, struct value *scores)
{
    struct value *reversed = build_slice(builder, scores, 1, -1, INT64_MIN, -1);
    struct value *last =
        BUILD(builder, "Sub", build_dims(builder, scores, 1, 2), build_ints(builder, INTS(1)));

    return BUILD(builder, "Sub", last, best_indices(builder, reversed, node_int(builder->anchor, "k", 1)));
}

/* QMoE's softmax is over the chosen experts alone, so its shares always add up to 1. */
static struct value *find_shares(struct builder *builder, struct value *scores, struct value *experts)
{
    const struct node *node = builder->anchor;
    struct value *given = node_input(node, ROUTER_WEIGHTS);
    struct value *shares =
        BUILD_ON_AXIS(builder, "GatherElements", 1, given ?: BUILD(builder, "Softmax", scores), experts);

    if (!node_int(node, "normalize_routing_weights", 0) && (given || !is_quantized(node)))
        return shares;
    return BUILD(builder, "Div", shares, BUILD(builder, "ReduceSum", shares, build_ints(builder, INTS(1))));
}

static status *check_quantization(const struct node *node)
{
    if (strcmp(node_string(node, "quant_type", "int"), "int") != 0)
        return UNSUPPORTED("quant_type \"%s\" is not supported", node_string(node, "quant_type", ""));
    for (size_t layer = LAYER_UP; layer <= LAYER_DOWN; layer++) {
        int64_t bits = layer_bits(node, layer);

        if (bits != 2 && bits != 4 && bits != 8)
            return UNSUPPORTED("weights of %" PRId64 " bits are not supported", bits);
    }
    for (size_t index = ROUTER_WEIGHTS + 1; index < node->input_count; index++)
        REQUIRE(!node->inputs[index], "input %zu is not for integer weights", index);
    return NULL;
}

static status *expand_mixture(struct node *node)
{
    static const char *const activations[] = { "relu", "gelu", "silu", "identity", "swiglu", NULL };
    int activation = 0;

    TRY(node_choice(node, "activation_type", activations, &activation));
    TRY(is_quantized(node) ? check_quantization(node) : NULL);
    REQUIRE(layer_input(node, LAYER_DOWN, 0), "fc2_experts_weights is missing");
    if (layer_input(node, LAYER_THIRD, 0) || node_int(node, "swiglu_fusion", 0) > 1)
        return UNSUPPORTED("fc3_experts_weights and swiglu_fusion=2 are not supported");

    struct builder builder = builder_at(node);
    struct value *rows = BUILD_ON_AXIS(&builder, "Flatten", -1, node->inputs[0]);
    struct value *scores = BUILD_ON_AXIS(&builder, "Flatten", -1, node->inputs[1]);
    struct value *experts = choose_experts(&builder, scores);
    struct value *up = apply_layer(&builder, LAYER_UP, rows, experts);
    struct value *hidden =
        BUILD_ON_AXIS(&builder, "Flatten", 2, activate(&builder, (enum activation)activation, up));
    struct value *down =
        apply_layer(&builder, LAYER_DOWN, hidden, BUILD_ON_AXIS(&builder, "Flatten", 2, experts));

    down =
        BUILD_RESHAPE_TO(&builder, down, BUILD(&builder, "Shape", experts), build_dims(&builder, rows, 1, 2));
    down = BUILD(&builder, "Mul", down, build_unsqueeze(&builder, find_shares(&builder, scores, experts), 2));
    return BUILD_REPLACE(&builder, build_reshape_like(&builder, build_reduce(&builder, "ReduceSum", down, 1),
                                                      node->inputs[0]));
}

/* `filler`, but for the `indices` of each row, which keep their value. */
static struct value *keep_only(struct builder *builder, struct value *x, struct value *indices, double filler)
{
    struct value *blank =
        BUILD(builder, "Expand", build_scalar(builder, DTYPE_F32, filler), BUILD(builder, "Shape", x));

    return BUILD_ON_AXIS(builder, "ScatterElements", 1, blank, indices,
                         BUILD_ON_AXIS(builder, "GatherElements", 1, x, indices));
}

/* Minus infinity outside the groups whose best few scores add up highest. */
static struct value *keep_best_groups(struct builder *builder, struct value *scores)
{
    const struct node *node = builder->anchor;
    struct value *count = build_ints(builder, INTS(node_int(node, "n_group", 1)));
    struct value *size = BUILD(builder, "Div", build_dims(builder, scores, 1, 2), count);
    struct value *groups = BUILD_RESHAPE_TO(builder, scores, build_dims(builder, scores, 0, 1), count, size);
    struct value *few =
        BUILD(builder, "Min", size, build_ints(builder, INTS(node_int(node, "group_topk", 2))));
    struct value *sums =
        build_reduce(builder, "ReduceSum", build_node(builder, "TopK", VALUES(groups, few), 2), 2);
    struct value *best =
        build_unsqueeze(builder, best_indices(builder, sums, node_int(node, "topk_group", 1)), 2);

    return build_reshape_like(
        builder, keep_only(builder, groups, BUILD(builder, "Expand", best, size), -INFINITY), scores);
}

static status *expand_router(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *logits = BUILD_ON_AXIS(&builder, "Flatten", -1, node->inputs[0]);

    if (node_input(node, 2))
        logits = BUILD(&builder, "MatMul", logits, BUILD(&builder, "SwapLastAxes", node->inputs[2]));

    struct value *weights = BUILD(&builder, "Sigmoid", logits);
    struct value *scores = BUILD(&builder, "Add", weights, node->inputs[1]);
    struct value *experts =
        best_indices(&builder, keep_best_groups(&builder, scores), node_int(node, "top_k", 0));
    struct value *logs =
        BUILD(&builder, "Log", BUILD(&builder, "Max", weights, build_scalar(&builder, DTYPE_F32, 1e-20)));
    return BUILD_REPLACE(&builder,
                         keep_only(&builder, logs, experts, node_float(node, "router_sentinel", -10000)),
                         scores, weights);
}

#define MIXTURE_ATTRIBUTES                                                                        \
    "activation_alpha activation_beta activation_type k normalize_routing_weights swiglu_fusion " \
    "swiglu_limit "                                                                               \
    "swiglu_limit_after_activation=0 use_sparse_mixer=0"

OP_ROWS(
    { DOMAIN_MICROSOFT, "MoE", 1, 1, FORMULA(3, 8, expand_mixture), MIXTURE_ATTRIBUTES },
    { DOMAIN_MICROSOFT, "QMoE", 1, 1, FORMULA(3, 21, expand_mixture, .variant = "quantized"),
      MIXTURE_ATTRIBUTES
      " accuracy_level block_size expert_weight_bits fc1_expert_weight_bits "
      "fc2_expert_weight_bits fc3_expert_weight_bits quant_type weights_prepacked=-1 weights_prepacked=0" },
    { DOMAIN_MICROSOFT, "MoEGroupRouter", 1, 1,
      FORMULA(2, 3, expand_router, .max_outputs = 3, .optional_outputs = true),
      "group_topk n_group router_sentinel top_k topk_group" });
