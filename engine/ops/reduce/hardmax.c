/* Hardmax marks the position that ArgMax finds. */
#include "engine/ops/formula.h"

static struct value *mark_highest(struct builder *builder, struct value *x, int64_t axis)
{
    struct value *size =
        BUILD(builder, "Gather", BUILD(builder, "Shape", x), build_scalar(builder, DTYPE_I64, (double)axis));
    struct value *levels = BUILD(builder, "CastLike", build_ints(builder, INTS(0, 1)), x);
    struct value *highest = BUILD_ON_AXIS(builder, "ArgMax", axis, x);

    build_set_int(builder, "keepdims", 0);
    return BUILD_ON_AXIS(builder, "OneHot", axis, highest, size, levels);
}

static status *expand(struct node *node)
{
    struct builder builder = builder_at(node);

    return BUILD_REPLACE(&builder, mark_highest(&builder, node->inputs[0], node_int(node, "axis", -1)));
}

/* Before opset 13, all axes from the named one on count as one. */
static status *expand_flattened(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *x = node->inputs[0];
    struct value *marks =
        mark_highest(&builder, BUILD_ON_AXIS(&builder, "Flatten", node_int(node, "axis", 1), x), 1);
    struct value *shape = BUILD(&builder, "Shape", x);

    return BUILD_REPLACE(&builder, build_with_int(&builder, "Reshape", "allowzero", 1, VALUES(marks, shape)));
}

OP_ROWS({ "", "Hardmax", 1, 12, FORMULA(1, 1, expand_flattened), "axis" },
        { "", "Hardmax", 13, 29, FORMULA(1, 1, expand), "axis" });
