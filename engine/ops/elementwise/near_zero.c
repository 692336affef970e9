/* Expm1 and Log1p, which keep the digits that Exp and Log lose beside 1. */
#include "engine/ops/formula.h"

/* Elu is expm1 below zero, and above it expm1(x) = -exp(x) * expm1(-x). */
static status *expand_expm1(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *x = node->inputs[0];
    struct value *mirrored = BUILD(&builder, "Neg", BUILD(&builder, "Elu", BUILD(&builder, "Neg", x)));
    struct value *above = BUILD(&builder, "Mul", BUILD(&builder, "Exp", x), mirrored);
    struct value *zero = build_scalar_like(&builder, 0, x);
    struct value *rest = BUILD(&builder, "Where", BUILD(&builder, "Greater", x, zero), above, x);

    return BUILD_REPLACE(&builder, BUILD(&builder, "Where", BUILD(&builder, "Less", x, zero),
                                         BUILD(&builder, "Elu", x), rest));
}

/* log(1 + x), corrected by the ratio of x to what survived of it in the sum. */
static status *expand_log1p(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *x = node->inputs[0];
    struct value *one = build_scalar_like(&builder, 1, x);
    struct value *sum = BUILD(&builder, "Add", x, one);
    struct value *survived = BUILD(&builder, "Sub", sum, one);
    struct value *ratio = BUILD(&builder, "Where", BUILD(&builder, "Equal", survived, x), one,
                                BUILD(&builder, "Div", x, survived));
    struct value *corrected = BUILD(&builder, "Mul", BUILD(&builder, "Log", sum), ratio);

    return BUILD_REPLACE(&builder,
                         BUILD(&builder, "Where", BUILD(&builder, "Equal", sum, one), x, corrected));
}

OP_ROWS({ "", "Expm1", 29, 29, FORMULA(1, 1, expand_expm1) },
        { "", "Log1p", 29, 29, FORMULA(1, 1, expand_log1p) });
