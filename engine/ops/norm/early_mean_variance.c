/* MeanVarianceNormalization before opset 9, which only ONNX Runtime still defines. */
#include "engine/ops/formula.h"

static status *expand(struct node *node)
{
    struct builder builder = builder_at(node);
    struct ints axes = node_int(node, "across_channels", 0) ? INTS(0, 1, 2, 3) : INTS(0, 2, 3);
    struct value *x = node->inputs[0];

    if (!node_int(node, "normalize_variance", 1))
        return BUILD_REPLACE(&builder, BUILD(&builder, "Sub", x,
                                             BUILD(&builder, "ReduceMean", x, build_ints(&builder, axes))));
    x = BUILD(&builder, "MeanVarianceNormalization", x);
    build_set_ints(&builder, "axes", axes);
    return BUILD_REPLACE(&builder, x);
}

OP_ROWS({ "", "MeanVarianceNormalization", 1, 8, FORMULA(1, 1, expand),
          "across_channels normalize_variance" });
