/* The spellings of quantised arithmetic that the passes recognise. Zero points may be NULL. */
#pragma once

#include "engine/ops/formula.h"

struct quantized_value {
    struct value *data;
    struct value *scale;
    struct value *zero_point;
};

/* `axis` matters only where there is a scale for each position along it. */
static inline struct value *build_dequantize(struct builder *builder, struct quantized_value x, int64_t axis)
{
    return BUILD_ON_AXIS(builder, "DequantizeLinear", axis, x.data, x.scale, x.zero_point);
}

/* The f32 product, by way of MatMulInteger. */
static inline struct value *build_integer_product(struct builder *builder, struct quantized_value a,
                                                  struct quantized_value b)
{
    struct value *scale = BUILD(builder, "Mul", a.scale, b.scale);
    struct value *sums = BUILD(builder, "MatMulInteger", a.data, b.data, a.zero_point, b.zero_point);

    return BUILD(builder, "Mul", build_cast(builder, sums, DTYPE_F32), scale);
}

static inline struct quantized_value node_quantized_input(const struct node *node, size_t data, size_t scale,
                                                          size_t zero_point)
{
    return (struct quantized_value){ node_input(node, data), node_input(node, scale),
                                     node_input(node, zero_point) };
}
