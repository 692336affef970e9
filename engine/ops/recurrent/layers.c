/* RNN, GRU and LSTM: their attributes, and their expansion into one product for all steps and a recurrence.
 */
#include "engine/ops/formula.h"
#include "engine/ops/recurrent/recurrence.h"

#include <math.h>
#include <strings.h>

struct named_function {
    const char *name;
    int parameter_count;
    struct gate_function function;
};

static const struct named_function named_functions[] = {
    { "Sigmoid", 0, { GATE_SIGMOID } },
    { "Tanh", 0, { GATE_TANH } },
    { "Relu", 0, { GATE_RELU } },
    { "Affine", 2, { GATE_AFFINE, 1, 0 } },
    { "LeakyRelu", 1, { GATE_LEAKY_RELU, 0.01F } },
    { "ThresholdedRelu", 1, { GATE_THRESHOLDED_RELU, 1 } },
    { "ScaledTanh", 2, { GATE_SCALED_TANH, 1, 1 } },
    { "HardSigmoid", 2, { GATE_HARD_SIGMOID, 0.2F, 0.5F } },
    { "Elu", 1, { GATE_ELU, 1 } },
    { "Softsign", 0, { GATE_SOFTSIGN } },
    { "Softplus", 0, { GATE_SOFTPLUS } },
};

static void take_parameter(struct floats *list, float *parameter)
{
    if (list->count > 0) {
        *parameter = *list->items++;
        list->count--;
    }
}

/* Only a function that has an alpha or a beta uses one up. */
static status *find_function(const char *name, struct floats *alphas, struct floats *betas,
                             struct gate_function *out_function)
{
    for (size_t index = 0; index < ARRAY_COUNT(named_functions); index++) {
        const struct named_function *named = &named_functions[index];

        if (strcasecmp(name, named->name) != 0)
            continue;
        *out_function = named->function;
        if (named->parameter_count > 0)
            take_parameter(alphas, &out_function->alpha);
        if (named->parameter_count > 1)
            take_parameter(betas, &out_function->beta);
        return NULL;
    }
    return INVALID("\"%s\" is not an activation", name);
}

static status *parse_rules(const struct node *node, struct recurrence_params *params)
{
    struct strings names = node_strings(node, "activations");
    struct floats alphas = node_floats(node, "activation_alpha");
    struct floats betas = node_floats(node, "activation_beta");
    size_t count = params->gates == RNN_GATES ? 1 : (size_t)params->gates - 1;
    struct cell_rule rule = {
        .functions = { { params->gates == RNN_GATES ? GATE_TANH : GATE_SIGMOID },
                       { GATE_TANH },
                       { GATE_TANH } },
        .clip = node_float(node, "clip", INFINITY),
        .couples_gates = node_int(node, "input_forget", 0) != 0,
        .linear_before_reset = node_int(node, "linear_before_reset", 0) != 0,
    };

    REQUIRE(rule.clip > 0, "clip must be positive");
    REQUIRE(names.count == 0 || names.count >= count * (size_t)params->directions,
            "there are %zu activations; expected %zu for each direction", names.count, count);
    for (size_t direction = 0; direction < (size_t)params->directions; direction++) {
        for (size_t index = 0; index < count && names.count > 0; index++)
            TRY(find_function(names.items[direction * count + index], &alphas, &betas,
                              &rule.functions[index]));
        params->rules[direction] = rule;
    }
    return NULL;
}

status *recurrence_parse(const struct node *node, void *storage)
{
    struct recurrence_params *params = storage;
    int direction = 0;

    TRY(node_choice(node, "direction", (const char *[]){ "forward", "reverse", "bidirectional", NULL },
                    &direction));
    params->gates = node_int(node, "gates", RNN_GATES);
    params->directions = direction == 2 ? 2 : 1;
    params->starts_reversed = direction == 1;
    params->hidden_size = node_int(node, "hidden_size", 0);
    return parse_rules(node, params);
}

static struct value *swap_leading_axes(struct builder *builder, struct value *x)
{
    return x ? build_transpose(builder, x, INTS(1, 0, 2)) : NULL;
}

static status *replace_layer(struct builder *builder, struct value **inputs, int64_t gates)
{
    const struct node *node = builder->anchor;
    bool batch_first = node_int(node, "layout", 0) != 0;
    struct value *results[3];

    if (batch_first) {
        inputs[RECURRENT_INPUT] = swap_leading_axes(builder, inputs[RECURRENT_INPUT]);
        inputs[RECURRENT_STATE] = swap_leading_axes(builder, inputs[RECURRENT_STATE]);
        inputs[RECURRENT_MEMORY] = swap_leading_axes(builder, inputs[RECURRENT_MEMORY]);
    }

    struct value *rows = BUILD_ON_AXIS(builder, "Flatten", -1, inputs[RECURRENT_INPUT_WEIGHTS]);
    inputs[RECURRENT_INPUT] =
        BUILD(builder, "MatMul", inputs[RECURRENT_INPUT], build_transpose(builder, rows, INTS(1, 0)));
    inputs[RECURRENT_INPUT_WEIGHTS] = NULL;
    build_node(builder, "Recurrence", inputs, RECURRENT_INPUT_COUNT, gates == LSTM_GATES ? 3 : 2);
    build_inherit_attributes(builder);
    build_set_int(builder, "gates", gates);
    for (size_t index = 0; index < ARRAY_COUNT(results); index++)
        results[index] = build_output(builder, index);
    if (batch_first) {
        results[0] = build_transpose(builder, results[0], INTS(2, 0, 1, 3));
        results[1] = swap_leading_axes(builder, results[1]);
        results[2] = swap_leading_axes(builder, results[2]);
    }
    return builder_replace(builder, results, ARRAY_COUNT(results));
}

static void copy_inputs(const struct node *node, struct value **out_inputs)
{
    for (size_t index = 0; index < RECURRENT_INPUT_COUNT; index++)
        out_inputs[index] = node_input(node, index);
}

static status *expand_layer(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *inputs[RECURRENT_INPUT_COUNT];

    copy_inputs(node, inputs);
    return replace_layer(&builder, inputs, *(const int64_t *)node->op->variant);
}

/* ONNX Runtime's quantiser transposes the weights, and gives them a scale for each direction or column. */
static status *expand_quantized_lstm(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *inputs[RECURRENT_INPUT_COUNT];

    copy_inputs(node, inputs);
    for (size_t index = RECURRENT_INPUT_WEIGHTS; index <= RECURRENT_WEIGHTS; index++) {
        size_t scale_input = RECURRENT_INPUT_COUNT + 2 * (index - RECURRENT_INPUT_WEIGHTS);
        struct value *scale = build_reshape(&builder, node_input(node, scale_input), INTS(0, 1, -1));
        struct value *zero_point = build_reshape(&builder, node_input(node, scale_input + 1), INTS(0, 1, -1));
        struct value *levels = build_cast(&builder, inputs[index], DTYPE_F32);

        levels = BUILD(&builder, "Sub", levels, build_cast(&builder, zero_point, DTYPE_F32));
        inputs[index] = build_transpose(&builder, BUILD(&builder, "Mul", levels, scale), INTS(0, 2, 1));
    }
    return replace_layer(&builder, inputs, LSTM_GATES);
}

#define LAYER(gates, inputs, outputs)                                                    \
    FORMULA(3, inputs, expand_layer, .max_outputs = (outputs), .optional_outputs = true, \
            .variant = &(const int64_t){ gates })

OP_ROWS({ "", "RNN", 1, 29, LAYER(RNN_GATES, 6, 2),
          "activation_alpha activation_beta activations clip direction hidden_size layout output_sequence" },
        { "", "GRU", 1, 29, LAYER(GRU_GATES, 6, 2),
          "activation_alpha activation_beta activations clip direction hidden_size layout "
          "linear_before_reset output_sequence" },
        { "", "LSTM", 1, 29, LAYER(LSTM_GATES, 8, 3),
          "activation_alpha activation_beta activations clip direction hidden_size input_forget layout "
          "output_sequence" },
        { DOMAIN_MICROSOFT, "DynamicQuantizeLSTM", 1, 1,
          FORMULA(3, 12, expand_quantized_lstm, .max_outputs = 3, .optional_outputs = true),
          "activation_alpha activation_beta activations clip direction hidden_size input_forget" });
