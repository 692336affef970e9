/* Dropout passes its input on, unless the model asks for training mode. */
#include "engine/ir/builder.h"
#include "engine/ir/op.h"

enum {
    DATA,
    RATIO,
    TRAINING_MODE,
};

static status *expand_inference(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *data = node->inputs[DATA];
    struct value *mask = NULL;

    if (value_is_read(node_output(node, 1))) {
        struct value *kept = build_scalar(&builder, DTYPE_BOOL, 1);

        mask = BUILD(&builder, "Expand", kept, BUILD(&builder, "Shape", data));
        if (node->opset < 10)
            mask = BUILD(&builder, "CastLike", mask, data);
    }
    return BUILD_REPLACE(&builder, data, mask);
}

/* Outside training mode the ratio is 0, which keeps every element as it is. */
static status *expand_training(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *data = node->inputs[DATA];
    struct value *given = node_input(node, RATIO) ?: build_scalar(&builder, DTYPE_F32, 0.5);
    struct value *training = BUILD(&builder, "CastLike", node->inputs[TRAINING_MODE], data);
    struct value *ratio = BUILD(&builder, "Mul", BUILD(&builder, "CastLike", given, data), training);
    struct value *one = BUILD(&builder, "CastLike", build_scalar(&builder, DTYPE_F32, 1), data);
    struct value *draws = BUILD(&builder, "RandomUniformLike", data);

    if (node_attribute(node, "seed"))
        build_set_float(&builder, "seed", (float)node_int(node, "seed", 0));

    struct value *mask = BUILD(&builder, "GreaterOrEqual", draws, ratio);
    struct value *kept = BUILD(&builder, "Mul", data, BUILD(&builder, "CastLike", mask, data));

    return BUILD_REPLACE(&builder, BUILD(&builder, "Div", kept, BUILD(&builder, "Sub", one, ratio)), mask);
}

static status *expand_dropout(struct node *node)
{
    const struct value *mode = node_input(node, TRAINING_MODE);
    double training = 0;

    if (!mode || (value_scalar(mode, &training) && training == 0))
        return expand_inference(node);
    return expand_training(node);
}

static const struct op op_dropout = {
    .min_inputs = 1, .max_inputs = 3, .max_outputs = 2, .expand = expand_dropout
};

OP_ROWS({ "", "Dropout", 1, 29, &op_dropout, "consumed_inputs is_test ratio seed" });
