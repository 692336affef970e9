/* Other spellings of standard operators: forerunners from ONNX's first opsets, and com.microsoft's. */
#include "engine/ops/shape_formula.h"

/* The standard operator that the variant names, or else that of the same name. */
static status *expand_twin(struct node *node)
{
    struct builder builder = builder_at(node);
    const char *kind = node->op->variant ? node->op->variant : node->kind;
    struct value *result = build_node(&builder, kind, node->inputs, node->input_count, 1);

    build_inherit_attributes(&builder);
    return BUILD_REPLACE(&builder, result);
}

static status *expand_reshape(struct node *node)
{
    struct builder builder = builder_at(node);

    REQUIRE(node_attribute(node, "shape"), "the attribute \"shape\" is missing");
    return BUILD_REPLACE(&builder, build_reshape(&builder, node->inputs[0], node_ints(node, "shape")));
}

static status *expand_dims(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *axes = build_reshape(&builder, build_cast(&builder, node->inputs[1], DTYPE_I64), INTS(1));

    return BUILD_REPLACE(&builder, BUILD(&builder, "Unsqueeze", node->inputs[0], axes));
}

static status *expand_gather(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *indices = build_cast(&builder, node->inputs[1], DTYPE_I64);

    return BUILD_REPLACE(&builder, BUILD(&builder, "GatherND", node->inputs[0], indices));
}

/* The pads may be a matrix of one row. */
static status *expand_pad(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *pads = build_reshape(&builder, node->inputs[1], INTS(-1));
    struct value *result = BUILD(&builder, "Pad", node->inputs[0], pads, node_input(node, 2));

    build_inherit_attributes(&builder);
    return BUILD_REPLACE(&builder, result);
}

static status *expand_range(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *step = node_input(node, 2) ?: build_scalar_like(&builder, 1, node->inputs[0]);

    return BUILD_REPLACE(&builder, BUILD(&builder, "Range", node->inputs[0], node->inputs[1], step));
}

static status *expand_unique(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *values = build_node(&builder, "Unique", node->inputs, 1, 4);

    build_set_int(&builder, "sorted", 0);
    return BUILD_REPLACE(&builder, values, build_output(&builder, 2), build_output(&builder, 3));
}

static status *expand_grid_sample(struct node *node)
{
    static const char *const standard_modes[] = { "linear", "nearest", "cubic" };
    int mode = 0;

    TRY(node_choice(node, "mode", (const char *[]){ "bilinear", "nearest", "bicubic", NULL }, &mode));

    struct builder builder = builder_at(node);
    struct value *result = BUILD(&builder, "GridSample", node->inputs[0], node->inputs[1]);
    build_inherit_attributes(&builder);
    build_set_string(&builder, "mode", standard_modes[mode]);
    return BUILD_REPLACE(&builder, result);
}

static status *expand_matmul_16(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *a = build_cast(&builder, node->inputs[0], DTYPE_I32);
    struct value *b = build_cast(&builder, node->inputs[1], DTYPE_I32);

    return BUILD_REPLACE(&builder, BUILD(&builder, "MatMul", a, b));
}

/* clang-format off */
OP_ROWS(
    { "", "DynamicSlice", 1, 29, FORMULA(3, 4, expand_twin, .variant = "Slice") },
    { "", "MemcpyFromHost", 1, 29, FORMULA(1, 1, expand_twin, .variant = "Identity") },
    { "", "MemcpyToHost", 1, 29, FORMULA(1, 1, expand_twin, .variant = "Identity") },
    { "", "Reshape", 1, 4, FORMULA(1, 1, expand_reshape), "consumed_inputs shape" },
    { DOMAIN_MICROSOFT, "DequantizeLinear", 1, 1, FORMULA(2, 3, expand_twin), "axis" },
    { DOMAIN_MICROSOFT, "ExpandDims", 1, 1, FORMULA(2, 2, expand_dims) },
    { DOMAIN_MICROSOFT, "GatherND", 1, 1, FORMULA(2, 2, expand_gather) },
    { DOMAIN_MICROSOFT, "GridSample", 1, 1, FORMULA(2, 2, expand_grid_sample), "align_corners mode padding_mode" },
    { DOMAIN_MICROSOFT, "MatMulInteger16", 1, 1, FORMULA(2, 2, expand_matmul_16) },
    { DOMAIN_MICROSOFT, "Pad", 1, 1, FORMULA(2, 3, expand_pad), "mode" },
    { DOMAIN_MICROSOFT, "QuantizeLinear", 1, 1, FORMULA(2, 3, expand_twin), "axis" },
    { DOMAIN_MICROSOFT, "Range", 1, 1, FORMULA(2, 3, expand_range) },
    { DOMAIN_MICROSOFT, "Trilu", 1, 1, FORMULA(1, 2, expand_twin), "upper" },
    { DOMAIN_MICROSOFT, "Unique", 1, 1, FORMULA(1, 1, expand_unique, .max_outputs = 3) });
/* clang-format on */
