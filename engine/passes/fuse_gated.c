/* Activations of the form x * gate(x), which exporters spell out in any order and grouping: GELU by erf or
 * by tanh, Swish and HardSwish. */
#include "base/half.h"
#include "engine/ir/builder.h"
#include "engine/passes/activation.h"
#include "engine/passes/passes.h"

#include <math.h>

enum {
    MAX_DEGREE = 3,
    MAX_NODES = 24,
};

/* The nodes of a formula, for `explain`. Their limit also bounds the search. */
struct formula {
    const struct node *nodes[MAX_NODES];
    size_t count;
    bool may_be_gelu;
};

struct polynomial {
    double of[MAX_DEGREE + 1]; /* By power. */
};

struct product {
    struct value *factors[2];
    size_t count;
    double constant;
};

static bool note(struct formula *formula, const struct node *node)
{
    if (!node || formula->count == MAX_NODES)
        return false;
    formula->nodes[formula->count++] = node;
    return true;
}

/* With an axis, it could change the result's shape. */
static bool plain_number(const struct value *value, double *out_number)
{
    return value_scalar(value, out_number) && value->constant->view.shape.rank == 0;
}

/* In what may be a GELU, its constants count with the digits that a 16-bit model has lost. */
static bool read_number(const struct value *value, const struct formula *formula, double *out_number)
{
    static const float known[] = { M_SQRT2, M_SQRT1_2, M_2_SQRTPI * M_SQRT1_2, 0.044715F };

    if (!plain_number(value, out_number))
        return false;
    if (!formula->may_be_gelu || !value->constant->was_half)
        return true;
    for (size_t index = 0; index < ARRAY_COUNT(known); index++) {
        float exact = known[index];

        if (*out_number == f16_to_f32(f32_to_f16(exact)) || *out_number == bf16_to_f32(f32_to_bf16(exact)))
            *out_number = exact;
    }
    return true;
}

static bool multiply(const struct polynomial *a, const struct polynomial *b, struct polynomial *out_product)
{
    struct polynomial product = { 0 };

    for (int left = 0; left <= MAX_DEGREE; left++) {
        for (int right = 0; right <= MAX_DEGREE; right++) {
            if (left + right <= MAX_DEGREE)
                product.of[left + right] += a->of[left] * b->of[right];
            else if (a->of[left] * b->of[right] != 0)
                return false;
        }
    }
    *out_product = product;
    return true;
}

static bool read_polynomial(const struct value *value, const struct value *x, struct formula *formula,
                            struct polynomial *out)
{
    const struct node *node = value->producer;
    struct polynomial left;
    struct polynomial right;
    double number;

    *out = (struct polynomial){ { 0, value == x } };
    if (value == x || read_number(value, formula, &out->of[0]))
        return true;
    if (!(node_is(node, "Add") || node_is(node, "Mul") || node_is(node, "Div") || node_is(node, "Pow")) ||
        !note(formula, node) || !read_polynomial(node->inputs[0], x, formula, &left) ||
        !read_polynomial(node->inputs[1], x, formula, &right))
        return false;
    if (node_is(node, "Add")) {
        for (int power = 0; power <= MAX_DEGREE; power++)
            out->of[power] = left.of[power] + right.of[power];
        return true;
    }
    if (node_is(node, "Mul"))
        return multiply(&left, &right, out);
    if (!read_number(node->inputs[1], formula, &number))
        return false;
    if (node_is(node, "Div"))
        return multiply(&left, &(struct polynomial){ { 1 / number } }, out);
    return number == 3 && multiply(&left, &left, &right) && multiply(&left, &right, out);
}

/* Exporters round these constants, some to five digits. */
static bool is_close(double number, double wanted)
{
    return fabs(number - wanted) <= 2e-5 * fabs(wanted);
}

static bool is_polynomial(const struct polynomial *polynomial, double constant, double linear, double cubic)
{
    return is_close(polynomial->of[0], constant) && is_close(polynomial->of[1], linear) &&
           polynomial->of[2] == 0 && is_close(polynomial->of[3], cubic);
}

/* A value with several readers ends the search, as x does. */
static bool collect_factors(const struct node *node, struct formula *formula, struct product *product)
{
    for (size_t side = 0; side < 2; side++) {
        struct value *factor = node->inputs[side];
        const struct node *inner = value_sole_consumer(factor) ? factor->producer : NULL;
        bool divides = side == 1 && node_is(node, "Div");
        double number;

        if (plain_number(factor, &number) && factor->constant->view.dtype == DTYPE_F32) {
            product->constant *= divides ? 1 / number : number;
        } else if (divides) {
            return false;
        } else if (node_is(inner, "Mul") || node_is(inner, "Div")) {
            if (!note(formula, inner) || !collect_factors(inner, formula, product))
                return false;
        } else {
            if (product->count == ARRAY_COUNT(product->factors))
                return false;
            product->factors[product->count++] = factor;
        }
    }
    return true;
}

/* The node whose result is added to 1 in `gate`. */
static const struct node *added_to_one(const struct node *gate)
{
    double number;

    for (size_t side = 0; node_is(gate, "Add") && side < 2; side++) {
        if (plain_number(gate->inputs[side], &number) && number == 1)
            return gate->inputs[1 - side]->producer;
    }
    return NULL;
}

static struct activation match_gate(const struct value *x, const struct node *gate, double constant,
                                    struct formula *formula)
{
    const struct node *curve = added_to_one(gate) ?: gate;
    struct activation applied = { ACTIVATION_NONE };
    struct polynomial argument;

    formula->may_be_gelu = node_is(curve, "Erf") || node_is(curve, "Tanh");
    if (!node_input(curve, 0) || !note(formula, gate) || (curve != gate && !note(formula, curve)) ||
        !read_polynomial(curve->inputs[0], x, formula, &argument))
        return applied;
    activation_of_node(gate, &applied);
    if (curve != gate && constant == 0.5) {
        if (node_is(curve, "Erf") && is_polynomial(&argument, 0, M_SQRT1_2, 0))
            return (struct activation){ ACTIVATION_GELU };
        if (node_is(curve, "Tanh") && is_polynomial(&argument, 0, sqrt(M_2_PI), 0.044715 * sqrt(M_2_PI)))
            return (struct activation){ ACTIVATION_GELU_TANH };
    }
    if (applied.kind == ACTIVATION_SIGMOID && constant == 1 && is_polynomial(&argument, 0, argument.of[1], 0))
        return (struct activation){ ACTIVATION_SWISH, (float)argument.of[1] };

    bool hard_sigmoid = applied.kind == ACTIVATION_HARD_SIGMOID && constant == 1 &&
                        is_close(applied.alpha, 1.0 / 6) && applied.beta == 0.5F &&
                        is_polynomial(&argument, 0, 1, 0);
    bool shifted_relu6 = applied.kind == ACTIVATION_CLIP && is_close(constant, 1.0 / 6) &&
                         applied.alpha == 0 && applied.beta == 6 && is_polynomial(&argument, 3, 1, 0);
    return (struct activation){ hard_sigmoid || shifted_relu6 ? ACTIVATION_HARD_SWISH : ACTIVATION_NONE };
}

static status *replace(struct node *root, struct value *x, struct activation activation,
                       const struct formula *formula)
{
    struct builder builder = builder_at(root);
    bool is_gelu = activation.kind == ACTIVATION_GELU || activation.kind == ACTIVATION_GELU_TANH;
    struct value *result = BUILD(&builder,
                                 is_gelu                               ? "Gelu"
                                 : activation.kind == ACTIVATION_SWISH ? "Swish"
                                                                       : "HardSwish",
                                 x);

    if (activation.kind == ACTIVATION_GELU_TANH)
        build_set_string(&builder, "approximate", "tanh");
    if (activation.kind == ACTIVATION_SWISH)
        build_set_float(&builder, "alpha", activation.alpha);
    TRY(builder_finish(&builder));
    for (size_t index = 0; index < formula->count; index++)
        TRY(node_absorb(builder.last, formula->nodes[index]));
    return BUILD_REPLACE(&builder, result);
}

static status *fuse_at(struct node *root)
{
    struct product product = { .constant = 1 };
    struct formula outer = { .count = 0 };

    if (!collect_factors(root, &outer, &product) || product.count != 2)
        return NULL;
    for (size_t side = 0; side < 2; side++) {
        struct formula formula = outer;
        struct value *x = product.factors[side];
        struct activation activation =
            match_gate(x, product.factors[1 - side]->producer, product.constant, &formula);

        if (activation.kind != ACTIVATION_NONE)
            return replace(root, x, activation, &formula);
    }
    return NULL;
}

status *pass_fuse_gated(struct graph *graph, const struct op_env *env)
{
    GRAPH_FOR_EACH_NODE(node, graph) {
        if (node_is(node, "Mul") || node_is(node, "Div"))
            TRY(fuse_at(node));
    }
    return NULL;
}
