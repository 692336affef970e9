/* ONNX's Attention, and the attention operators that ONNX Runtime's optimiser and quantiser write. */
#include "engine/ops/attention/formula.h"
#include "engine/ops/quantized/formulas.h"

#include <float.h>
#include <math.h>
#include <string.h>

static status *check_standard(const struct node *node)
{
    int64_t stage = node_int(node, "qk_matmul_output_mode", 0);

    REQUIRE(stage >= 0 && stage < ATTENTION_STAGE_COUNT, "qk_matmul_output_mode must be 0 to 3");
    REQUIRE(node_int(node, "left_window_size", -1) >= -1 && node_int(node, "right_window_size", -1) >= -1,
            "left_window_size and right_window_size must be -1 or more");
    REQUIRE(node_float(node, "scale", 1) != 0, "scale may not be 0");
    return NULL;
}

/* The attn_mask, and what is_causal, the windows and nonpad_kv_seqlen hide. NULL if there is none of them. */
static struct value *build_standard_bias(struct builder *builder, const struct attention_formula *formula)
{
    const struct node *node = builder->anchor;
    int64_t left = node_int(node, "left_window_size", -1);
    int64_t right = node_int(node, "is_causal", 0) ? 0 : node_int(node, "right_window_size", -1);
    struct value *lengths = node_input(node, 6);
    struct value *mask = NULL;
    struct value *band = NULL;

    if (node_input(node, 3))
        mask = BUILD(builder, "MaskBias", formula->queries, formula->keys, node->inputs[3]);
    if (left >= 0 || right >= 0) {
        band = BUILD(builder, "BandBias", formula->queries, formula->keys, lengths, node_input(node, 4));
        build_set_int(builder, "left", left);
        build_set_int(builder, "right", right);
    } else if (lengths) {
        band = build_padding_bias(builder, formula, lengths, -INFINITY);
    }
    return build_optional_add(builder, mask, band);
}

static status *expand_standard(struct node *node)
{
    TRY(check_standard(node));

    struct builder builder = builder_at(node);
    int64_t key_heads = node_int(node, "kv_num_heads", 0);
    int64_t stage = node_int(node, "qk_matmul_output_mode", 0);
    struct attention_formula formula = {
        .queries = build_split_heads(&builder, node->inputs[0], node_int(node, "q_num_heads", 0)),
        .scale = node_float(node, "scale", 0),
        .softcap = node_float(node, "softcap", 0),
        .zeroes_masked_rows = true,
    };

    formula.keys = build_with_past(&builder, node_input(node, 4),
                                   build_split_heads(&builder, node->inputs[1], key_heads));
    formula.values = build_with_past(&builder, node_input(node, 5),
                                     build_split_heads(&builder, node->inputs[2], key_heads));
    formula.bias = build_standard_bias(&builder, &formula);

    struct value *result = build_merge_heads(&builder, build_attention(&builder, &formula), node->inputs[0]);
    struct value *scores = NULL;
    if (!builder.failure && node_output(node, 3))
        scores = build_merge_heads(&builder, formula.scores[stage], formula.queries);
    return BUILD_REPLACE(&builder, result, formula.keys, formula.values, scores);
}

/* The optional inputs that ONNX Runtime's operators have in common. */
struct extras {
    struct value *padding;
    struct value *bias;
    struct value *past_keys;
    struct value *past_values;
};

/* As on ONNX Runtime's CPU: a later key has the lowest float in place of the padding's bias, and the last
 * query sees every key, also where there are more new keys than queries. */
static struct value *hide_later_keys(struct builder *builder, const struct attention_formula *formula,
                                     struct value *past, struct value *padding)
{
    struct value *causal = BUILD(builder, "BandBias", formula->queries, formula->keys, NULL, past);

    build_set_int(builder, "right", 0);
    build_set_int(builder, "last_sees_all", 1);
    build_set_float(builder, "hidden", -FLT_MAX);
    if (!padding)
        return causal;
    return BUILD(builder, "Where", build_cast(builder, causal, DTYPE_BOOL), causal, padding);
}

/* `projections` are the queries, keys and values before they are split into heads. */
static struct value *attend(struct builder *builder, struct value *const *projections, struct extras extras,
                            struct attention_formula *out_formula)
{
    const struct node *node = builder->anchor;
    int64_t heads = node_int(node, "num_heads", 0);
    struct value *mask = NULL;

    *out_formula = (struct attention_formula){ .scale = node_float(node, "scale", 0) };
    out_formula->queries = build_split_heads(builder, projections[0], heads);
    out_formula->keys =
        build_with_past(builder, extras.past_keys, build_split_heads(builder, projections[1], heads));
    out_formula->values =
        build_with_past(builder, extras.past_values, build_split_heads(builder, projections[2], heads));
    if (extras.padding)
        mask = build_padding_bias(builder, out_formula, extras.padding,
                                  node_float(node, "mask_filter_value", -10000));
    if (node_int(node, "unidirectional", 0))
        mask = hide_later_keys(builder, out_formula, extras.past_keys, mask);
    out_formula->bias = build_optional_add(builder, extras.bias, mask);
    return build_merge_heads(builder, build_attention(builder, out_formula), projections[0]);
}

/* Into three along the last axis: equally, unless there are `sizes`. */
static void split_projections(struct builder *builder, struct value *packed, struct value *sizes,
                              struct value **out_parts)
{
    build_node(builder, "Split", VALUES(packed, sizes), 3);
    build_set_int(builder, "axis", -1);
    if (!sizes)
        build_set_int(builder, "num_outputs", 3);
    for (size_t part = 0; part < 3; part++)
        out_parts[part] = build_output(builder, part);
}

/* Finishes an operator that projects its own input, and whose past stacks the keys on the values. */
static status *replace_packed(struct builder *builder, struct value *packed, struct extras extras,
                              struct value *past)
{
    const struct node *node = builder->anchor;
    struct ints sizes = node_ints(node, "qkv_hidden_sizes");
    struct attention_formula formula;
    struct value *projections[3];
    struct value *present = NULL;

    split_projections(builder, packed, sizes.count ? build_ints(builder, sizes) : NULL, projections);
    if (past) {
        extras.past_keys = BUILD(builder, "Gather", past, build_scalar(builder, DTYPE_I64, 0));
        extras.past_values = BUILD(builder, "Gather", past, build_scalar(builder, DTYPE_I64, 1));
    }

    struct value *result = attend(builder, projections, extras, &formula);
    if (node_output(node, 1)) {
        struct value *front = build_ints(builder, INTS(0));
        struct value *keys = BUILD(builder, "Unsqueeze", formula.keys, front);

        present =
            BUILD_ON_AXIS(builder, "Concat", 0, keys, BUILD(builder, "Unsqueeze", formula.values, front));
    }
    return BUILD_REPLACE(builder, result, present);
}

static status *refuse_gpu_features(const struct node *node)
{
    if (node_int(node, "do_rotary", 0) || node_int(node, "past_present_share_buffer", 0))
        return UNSUPPORTED("do_rotary and past_present_share_buffer are not supported");
    return NULL;
}

static status *expand_packed(struct node *node)
{
    TRY(refuse_gpu_features(node));

    struct builder builder = builder_at(node);
    struct value *product = BUILD(&builder, "MatMul", node->inputs[0], node->inputs[1]);
    struct extras extras = { .padding = node_input(node, 3), .bias = node_input(node, 5) };

    return replace_packed(&builder, build_optional_add(&builder, product, node_input(node, 2)), extras,
                          node_input(node, 4));
}

static status *expand_quantized(struct node *node)
{
    TRY(refuse_gpu_features(node));

    struct builder builder = builder_at(node);
    struct value *product = build_integer_product(&builder, node_quantized_input(node, 0, 3, 6),
                                                  node_quantized_input(node, 1, 4, 7));

    return replace_packed(&builder, BUILD(&builder, "Add", product, node->inputs[2]),
                          (struct extras){ .padding = node_input(node, 5) }, node_input(node, 8));
}

/* The bias is as long as the three projections together. Those that come as heads already have theirs. */
static void add_projection_bias(struct builder *builder, struct value *bias, struct value **projections)
{
    struct value *queries = projections[0];

    for (int part = 0; part < 3; part++) {
        struct value *piece = BUILD(builder, "ProjectionBias", bias, queries, projections[part]);

        build_set_int(builder, "part", part);
        projections[part] = BUILD(builder, "Add", projections[part], piece);
    }
}

/* The last projection that is given holds the later ones too, as [batch, length, heads, which, size]. */
static void unpack_projections(struct builder *builder, struct value **projections)
{
    int first = projections[1] ? 1 : 0;
    struct value *packed = projections[first];

    for (int part = first; part < 3; part++) {
        struct value *which = build_scalar(builder, DTYPE_I64, part - first);

        projections[part] =
            build_reshape(builder, BUILD_ON_AXIS(builder, "Gather", 3, packed, which), INTS(0, 0, -1));
    }
}

static status *expand_multi_head(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *projections[3] = { node_input(node, 0), node_input(node, 1), node_input(node, 2) };
    struct extras extras = { node_input(node, 4), node_input(node, 5), node_input(node, 6),
                             node_input(node, 7) };
    struct attention_formula formula;
    struct value *scores = NULL;

    REQUIRE(projections[1] || !projections[2], "there are values but no keys");
    if (node_input(node, 8) || node_input(node, 9))
        return UNSUPPORTED("past_sequence_length and cache_indirection are not supported");
    if (!projections[2])
        unpack_projections(&builder, projections);
    if (node_input(node, 3))
        add_projection_bias(&builder, node->inputs[3], projections);

    struct value *result = attend(&builder, projections, extras, &formula);
    if (node_output(node, 3))
        scores = build_merge_heads(&builder, formula.scores[ATTENTION_BIASED], formula.queries);
    return BUILD_REPLACE(&builder, result, formula.keys, formula.values, scores);
}

/* ProjectionBias(bias, queries, projection): one projection's part of MultiHeadAttention's bias. */
static status *infer_projection_bias(struct op_call *call)
{
    const struct tensor *bias = &call->inputs[0];
    const struct tensor *projection = &call->inputs[2];
    int64_t size = tensor_dim_from_end(projection, 1);
    int64_t start = node_int(call->node, "part", 0) * tensor_dim_from_end(&call->inputs[1], 1);

    REQUIRE(projection->shape.rank == 4 || start + size <= tensor_count(bias),
            "the bias of shape %s is too short", shape_text(&bias->shape).text);
    op_set_output(call, 0, bias->dtype, &SHAPE(size));
    return NULL;
}

static status *run_projection_bias(const struct op_call *call, const struct op_work *work)
{
    const struct tensor *piece = &call->outputs[0];
    int64_t start = node_int(call->node, "part", 0) * tensor_dim_from_end(&call->inputs[1], 1);
    size_t bytes = shape_bytes(&piece->shape, piece->dtype);

    if (call->inputs[2].shape.rank == 4)
        memset(piece->data, 0, bytes);
    else
        memcpy(piece->data, tensor_at(&call->inputs[0], start), bytes);
    return NULL;
}

static const struct op op_projection_bias = {
    .min_inputs = 3,
    .max_inputs = 3,
    .shape_inputs = OP_INPUTS_FROM(1),
    .strided_inputs = OP_INPUTS_FROM(1),
    .bf16_inputs = OP_INPUTS_FROM(1),
    .infer = infer_projection_bias,
    .run = run_projection_bias,
};

OP_ROWS({ "", "Attention", 23, 29, FORMULA(3, 7, expand_standard, .max_outputs = 4),
          "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
          "scale softcap softmax_precision" },
        { DOMAIN_MICROSOFT, "Attention", 1, 1, FORMULA(2, 7, expand_packed, .max_outputs = 2),
          "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
          "rotary_embedding_dim scale unidirectional" },
        { DOMAIN_MICROSOFT, "QAttention", 1, 1, FORMULA(5, 9, expand_quantized, .max_outputs = 2),
          "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional" },
        { DOMAIN_MICROSOFT, "MultiHeadAttention", 1, 1, FORMULA(1, 10, expand_multi_head, .max_outputs = 4),
          "mask_filter_value num_heads scale unidirectional" },
        { DOMAIN_INTERNAL, "ProjectionBias", 1, OPSET_MAX, &op_projection_bias });
