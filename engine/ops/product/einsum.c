/* Einsum becomes views, sums and matrix products, taking the operands from left to right. */
#include "engine/ops/formula.h"
#include "engine/ops/product/subscripts.h"

#include <string.h>

struct operand {
    struct value *value;
    struct subscripts subscripts;
};

static struct operand arrange(struct builder *builder, struct operand x, struct subscripts wanted)
{
    struct value *view = BUILD(builder, "ArrangeAxes", x.value);

    build_set_string(builder, "from", x.subscripts.text);
    build_set_string(builder, "to", wanted.text);
    return (struct operand){ view, wanted };
}

/* Appends the labels of `from` that are `wanted`, once each. Those that are not `present` become new axes. */
static void append_labels(struct subscripts *to, const struct subscripts *from, label_set wanted,
                          label_set present)
{
    for (const char *label = from->text; *label; label++) {
        if (wanted & label_bit(*label))
            subscripts_append(to, present & label_bit(*label) ? *label : SUBSCRIPT_UNIT);
        wanted &= ~label_bit(*label);
    }
}

/* The ellipsis comes first in every intermediate result, where broadcasting aligns it. */
static struct subscripts leading_ellipsis(void)
{
    return (struct subscripts){ { SUBSCRIPT_ELLIPSIS } };
}

static struct operand sum_unneeded(struct builder *builder, struct operand x, label_set needed)
{
    label_set summed = subscripts_labels(&x.subscripts) & ~needed;
    struct subscripts kept = leading_ellipsis();
    int64_t axes[LABEL_COUNT];
    int count = __builtin_popcountll(summed);

    if (!summed)
        return x;
    append_labels(&kept, &x.subscripts, needed, ALL_LABELS);

    struct subscripts all = kept;
    append_labels(&all, &x.subscripts, summed, ALL_LABELS);
    for (int index = 0; index < count; index++)
        axes[index] = index - count;

    struct value *view = arrange(builder, x, all).value;
    struct value *sum =
        BUILD(builder, "ReduceSum", view, build_ints(builder, (struct ints){ axes, (size_t)count }));
    build_set_int(builder, "keepdims", 0);
    return (struct operand){ sum, kept };
}

static char last_label(const struct subscripts *subscripts, label_set among)
{
    char last = SUBSCRIPT_UNIT;

    for (const char *label = subscripts->text; *label; label++) {
        if (among & label_bit(*label))
            last = *label;
    }
    return last;
}

/* The axes that a product of `a` and `b` broadcasts over, as an operand with the `present` labels has them.
 */
static struct subscripts batch_axes(const struct operand *a, const struct operand *b, label_set batch,
                                    label_set present)
{
    struct subscripts axes = leading_ellipsis();

    append_labels(&axes, &a->subscripts, batch, present);
    append_labels(&axes, &b->subscripts, batch & ~subscripts_labels(&a->subscripts), present);
    return axes;
}

/* A summed label of size 1 broadcasts. Only the first factor adapts, so that a constant second one stays one:
 * it is repeated where it has the 1, and summed where the other has it. */
static struct value *match_inner_axes(struct builder *builder, struct value *first, struct value *second,
                                      int64_t count)
{
    struct value *own = build_with_int(builder, "Shape", "start", -count, VALUES(first));
    struct value *wanted = build_with_int(builder, "Shape", "start", -count, VALUES(second));
    struct value *axes = BUILD(builder, "CollapsedAxes", own, wanted);
    struct value *sum = build_with_int(builder, "ReduceSum", "noop_with_empty_axes", 1, VALUES(first, axes));

    return BUILD(builder, "Expand", sum, wanted);
}

/* One label of each operand makes the rows and the columns; all others that remain are batch axes. */
static struct operand multiply(struct builder *builder, struct operand a, struct operand b, label_set needed)
{
    label_set in_a = subscripts_labels(&a.subscripts);
    label_set in_b = subscripts_labels(&b.subscripts);
    label_set inner = in_a & in_b & ~needed;
    char rows = last_label(&a.subscripts, inner ? in_a & ~in_b : 0);
    char columns = last_label(&b.subscripts, inner ? in_b & ~in_a : 0);
    label_set batch = needed & ~label_bit(rows) & ~label_bit(columns);
    struct subscripts left = batch_axes(&a, &b, batch, in_a);
    struct subscripts right = batch_axes(&a, &b, batch, in_b);
    struct subscripts result = batch_axes(&a, &b, batch, ALL_LABELS);

    /* Without its leading new axes, a constant matrix stays one, and is packed like any weight. */
    if (!strchr(b.subscripts.text, SUBSCRIPT_ELLIPSIS)) {
        const char *first = right.text + 1 + strspn(right.text + 1, (char[]){ SUBSCRIPT_UNIT, 0 });

        memmove(right.text, first, strlen(first) + 1);
    }
    if (!inner) {
        struct value *first = arrange(builder, a, left).value;

        return (struct operand){ BUILD(builder, "Mul", first, arrange(builder, b, right).value), result };
    }
    subscripts_append(&left, rows);
    subscripts_append(&right, columns);
    subscripts_append(&result, rows);
    subscripts_append(&result, columns);
    append_labels(&left, &a.subscripts, inner, ALL_LABELS);
    append_labels(&right, &a.subscripts, inner, ALL_LABELS);

    int64_t count = __builtin_popcountll(inner);
    struct value *first = arrange(builder, a, left).value;
    struct value *second = arrange(builder, b, right).value;
    first = match_inner_axes(builder, first, second, count);
    if (count > 1) {
        first = build_with_int(builder, "MergeLastAxes", "count", count, VALUES(first));
        second = build_with_int(builder, "MergeLastAxes", "count", count, VALUES(second));
    }
    second = arrange(builder, (struct operand){ second, { ".nk" } }, (struct subscripts){ ".kn" }).value;
    return (struct operand){ BUILD(builder, "MatMul", first, second), result };
}

static status *expand(struct node *node)
{
    const char *text = node_string(node, "equation", "");
    struct equation equation;

    TRY_CONTEXT(equation_parse(text, &equation), "equation \"%s\"", text);
    REQUIRE(equation.input_count == node->input_count,
            "equation \"%s\" has %zu operands, but there are %zu inputs", text, equation.input_count,
            node->input_count);

    struct builder builder = builder_at(node);
    struct operand result = { 0 };
    for (size_t index = 0; index < node->input_count; index++) {
        struct operand next = { node->inputs[index], equation.inputs[index] };
        label_set needed = subscripts_labels(&equation.output);

        for (size_t later = index + 1; later < node->input_count; later++)
            needed |= subscripts_labels(&equation.inputs[later]);
        next = sum_unneeded(&builder, next, needed | subscripts_labels(&result.subscripts));
        result = index == 0 ? next : multiply(&builder, result, next, needed);
    }
    return BUILD_REPLACE(&builder, arrange(&builder, result, equation.output).value);
}

OP_ROWS({ "", "Einsum", 12, 29, FORMULA(1, EQUATION_MAX_INPUTS, expand), "equation" });
