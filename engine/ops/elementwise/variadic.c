/* Sum, Mean, Max and Min of any number of tensors. They become chains of two-input nodes, which are fused
 * again like any other chain. */
#include "engine/ir/builder.h"
#include "engine/ops/elementwise/elementwise.h"

static struct value *build_chain(struct builder *builder, const char *kind)
{
    const struct node *node = builder->anchor;
    struct value *result = node->inputs[0];

    for (size_t index = 1; index < node->input_count; index++)
        result = BUILD(builder, kind, result, node->inputs[index]);
    return result;
}

static status *expand_sum(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *sum = build_chain(&builder, "Add");

    return BUILD_REPLACE(&builder, sum);
}

static status *expand_mean(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *sum = build_chain(&builder, "Add");
    struct value *count = build_scalar(&builder, DTYPE_F64, (double)node->input_count);
    struct value *divisor = BUILD(&builder, "CastLike", count, node->inputs[0]);
    struct value *mean = BUILD(&builder, "Div", sum, divisor);

    return BUILD_REPLACE(&builder, mean);
}

static status *expand_extreme(struct node *node)
{
    if (node->input_count == 2) {
        REQUIRE(node->inputs[1], "input 1 is missing");
        return NULL;
    }

    struct builder builder = builder_at(node);
    struct value *extreme = build_chain(&builder, node->kind);
    return BUILD_REPLACE(&builder, extreme);
}

static const struct op op_sum = { .min_inputs = 1, .max_inputs = OP_ANY_COUNT, .expand = expand_sum };
static const struct op op_mean = { .min_inputs = 1, .max_inputs = OP_ANY_COUNT, .expand = expand_mean };

static const struct op op_max = {
    ELEMENT_MEMBERS(1, OP_ANY_COUNT, element_parse, MAP_MAX, TYPES_NUMBER, element_emit_function),
    .expand = expand_extreme,
};

static const struct op op_min = {
    ELEMENT_MEMBERS(1, OP_ANY_COUNT, element_parse, MAP_MIN, TYPES_NUMBER, element_emit_function),
    .expand = expand_extreme,
};

OP_ROWS({ "", "Sum", 1, 29, &op_sum, "consumed_inputs" }, { "", "Mean", 1, 29, &op_mean, "consumed_inputs" },
        { "", "Max", 1, 29, &op_max, "consumed_inputs" }, { "", "Min", 1, 29, &op_min, "consumed_inputs" });
