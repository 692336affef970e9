/* GatedDeltaNet is LinearAttention with its gates' activations built in and its state transposed. Its tensors
 * have several spellings, and the initial state, [batch, heads, value size, key size], explains them all. */
#include "engine/ops/shape_formula.h"

enum {
    QUERY,
    KEY,
    VALUE,
    SEQUENCE_STARTS,
    DECAY,
    RATE,
    STATE,
    DECAY_LOG,
    DECAY_BIAS,
    CAPTURE_COUNT,
};

struct spelling {
    struct builder *builder;
    struct value *tokens; /* The list [batch, tokens]. */
    struct value *heads;
    struct value *key_size;
    struct value *value_size;
};

/* [batch, tokens, heads, the rest] if `heads` is given, or else [batch, tokens, the rest, `size`]. */
static struct value *split_heads(const struct spelling *spelling, struct value *x, struct value *heads,
                                 struct value *size)
{
    struct value *rest = build_ints(spelling->builder, INTS(-1));

    return BUILD_RESHAPE_TO(spelling->builder, x, spelling->tokens, heads ?: rest, size ?: rest);
}

static struct value *join_heads(const struct spelling *spelling, struct value *x)
{
    return x ? BUILD_RESHAPE_TO(spelling->builder, x, spelling->tokens,
                                build_ints(spelling->builder, INTS(-1)))
             : NULL;
}

static struct value *to_unit_length(const struct spelling *spelling, struct value *x, double epsilon)
{
    struct builder *builder = spelling->builder;
    struct value *heads = split_heads(spelling, x, NULL, spelling->key_size);
    struct value *squares = BUILD(builder, "ReduceSumSquare", heads, build_ints(builder, INTS(-1)));

    squares = BUILD(builder, "Add", squares, build_scalar(builder, DTYPE_F32, epsilon));
    return BUILD(builder, "Div", heads, BUILD(builder, "Sqrt", squares));
}

static struct value *activate_decay(const struct spelling *spelling, bool is_bounded)
{
    struct builder *builder = spelling->builder;
    const struct node *node = builder->anchor;
    struct value *rest = build_ints(builder, INTS(-1));
    struct value *speed =
        BUILD(builder, "Exp", BUILD_RESHAPE_TO(builder, node->inputs[DECAY_LOG], spelling->heads, rest));
    struct value *x = BUILD(builder, "Add", split_heads(spelling, node->inputs[DECAY], spelling->heads, NULL),
                            BUILD_RESHAPE_TO(builder, node->inputs[DECAY_BIAS], spelling->heads, rest));

    if (is_bounded)
        return build_scaled(builder, BUILD(builder, "Sigmoid", BUILD(builder, "Mul", speed, x)),
                            node_float(node, "gate_lower_bound", -5));
    return BUILD(builder, "Mul", BUILD(builder, "Neg", speed), BUILD(builder, "Softplus", x));
}

/* Cuts the query, the key and the value out of one tensor. */
static void unpack(const struct spelling *spelling, struct value *packed, struct value **out_inputs)
{
    struct builder *builder = spelling->builder;
    struct value *values = BUILD(builder, "Mul", spelling->heads, spelling->value_size);
    struct value *rest = BUILD(builder, "Sub", build_dims(builder, packed, -1, AXES_END), values);
    struct value *keys = BUILD(builder, "Div", rest, build_ints(builder, INTS(2)));

    build_node(builder, "Split", VALUES(packed, BUILD_ON_AXIS(builder, "Concat", 0, keys, keys, values)), 3);
    build_set_int(builder, "axis", -1);
    for (size_t index = QUERY; index <= VALUE; index++)
        out_inputs[index] = build_output(builder, index);
}

static status *check_inputs(const struct node *node, bool activates_decay)
{
    if (node_input(node, SEQUENCE_STARTS) || !node_input(node, STATE))
        return UNSUPPORTED("cu_seqlens is not supported, and initial_state is required");
    REQUIRE(!node_input(node, CAPTURE_COUNT), "capture_count needs a state_update_capacity");
    REQUIRE(!node_input(node, KEY) == !node_input(node, VALUE), "key and value must be given together");
    REQUIRE(!activates_decay || (node_input(node, DECAY_LOG) && node_input(node, DECAY_BIAS)),
            "gate_activation needs a_log and dt_bias");
    return NULL;
}

static status *expand(struct node *node)
{
    static const char *const gates[] = { "none", "softplus", "qwen", "sigmoid", "kda", NULL };
    struct value *inputs[] = { node->inputs[QUERY], node_input(node, KEY), node_input(node, VALUE) };
    struct value *decay = node_input(node, DECAY);
    struct value *rate = node_input(node, RATE);
    int gate = 0;
    int squashes_rate = 0;

    TRY(node_choice(node, "gate_activation", gates, &gate));
    TRY(node_choice(node, "beta_activation", (const char *[]){ "none", "sigmoid", NULL }, &squashes_rate));
    TRY(check_inputs(node, gate != 0 && decay));

    struct builder builder = builder_at(node);
    struct value *state = node->inputs[STATE];
    struct value *leading = build_dims(&builder, inputs[QUERY], 0, inputs[KEY] ? -2 : -1);
    struct value *batch = build_dims(&builder, state, 0, 1);
    struct value *length = BUILD(&builder, "Div", BUILD(&builder, "ReduceProd", leading), batch);
    struct spelling spelling = { &builder, BUILD_ON_AXIS(&builder, "Concat", 0, batch, length),
                                 build_dims(&builder, state, 1, 2), build_dims(&builder, state, 3, 4),
                                 build_dims(&builder, state, 2, 3) };

    /* ONNX Runtime has a larger epsilon with this gate, which is Kimi's. */
    bool is_bounded = gate > 2;

    if (!inputs[KEY])
        unpack(&spelling, inputs[QUERY], inputs);
    for (size_t index = QUERY; index <= KEY && node_int(node, "qk_l2_norm", 0); index++)
        inputs[index] = to_unit_length(&spelling, inputs[index], is_bounded ? 1e-6 : 1e-12);
    if (decay && gate != 0)
        decay = activate_decay(&spelling, is_bounded);
    if (rate && squashes_rate)
        rate = BUILD(&builder, "Sigmoid", rate);

    struct value *results =
        build_node(&builder, "LinearAttentionByState",
                   VALUES(join_heads(&spelling, inputs[QUERY]), join_heads(&spelling, inputs[KEY]),
                          join_heads(&spelling, inputs[VALUE]), BUILD(&builder, "SwapLastAxes", state),
                          join_heads(&spelling, decay), join_heads(&spelling, rate)),
                   2);
    build_inherit_attributes(&builder);
    state = BUILD(&builder, "SwapLastAxes", build_output(&builder, 1));
    return BUILD_REPLACE(
        &builder, BUILD_RESHAPE_TO(&builder, results, leading, spelling.heads, spelling.value_size), state);
}

OP_ROWS({ DOMAIN_MICROSOFT, "GatedDeltaNet", 1, 1, FORMULA(1, 11, expand, .max_outputs = 3),
          "beta_activation chunk_size gate_activation gate_lower_bound qk_l2_norm scale "
          "state_update_capacity=0 update_rule" });
