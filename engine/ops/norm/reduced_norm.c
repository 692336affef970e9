/* The normalisations that are a reduction and a division. */
#include "engine/ops/formula.h"

static status *expand_lp(struct node *node)
{
    int64_t power = node_int(node, "p", 2);

    REQUIRE(power == 1 || power == 2, "p must be 1 or 2");

    struct builder builder = builder_at(node);
    struct value *x = node->inputs[0];
    struct value *axes = build_ints(&builder, INTS(node_int(node, "axis", -1)));
    struct value *norm = BUILD(&builder, power == 1 ? "ReduceL1" : "ReduceL2", x, axes);
    struct value *vanishes = BUILD(&builder, "Equal", norm, build_scalar_like(&builder, 0, x));
    struct value *divisor = BUILD(&builder, "Where", vanishes, build_scalar_like(&builder, 1, x), norm);

    return BUILD_REPLACE(&builder, BUILD(&builder, "Div", x, divisor));
}

static status *expand_mean_variance(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *x = node->inputs[0];
    struct value *axes =
        build_ints(&builder, node_attribute(node, "axes") ? node_ints(node, "axes") : INTS(0, 2, 3));
    struct value *centred = BUILD(&builder, "Sub", x, BUILD(&builder, "ReduceMean", x, axes));
    struct value *variance = BUILD(&builder, "ReduceMean", BUILD(&builder, "Mul", centred, centred), axes);
    struct value *deviation = BUILD(&builder, "Sqrt", variance);
    struct value *divisor =
        BUILD(&builder, "Add", deviation, build_scalar_like(&builder, node_float(node, "epsilon", 1e-9F), x));

    return BUILD_REPLACE(&builder, BUILD(&builder, "Div", centred, divisor));
}

OP_ROWS({ "", "LpNormalization", 1, 29, FORMULA(1, 1, expand_lp), "axis p" },
        { "", "MeanVarianceNormalization", 9, 29, FORMULA(1, 1, expand_mean_variance), "axes epsilon" });
