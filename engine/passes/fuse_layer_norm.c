/* (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon) * scale + bias, as exporters write it for opsets
 * that have no LayerNormalization. */
#include "engine/ir/attribute.h"
#include "engine/passes/passes.h"

struct spelled_norm {
    struct node *parts[10];
    size_t count;
    struct value *inputs[3];
    int64_t axis;
    double epsilon;
};

static bool is_mean_along(const struct node *node, int64_t *out_axis)
{
    struct ints axes;

    if (!node_is(node, "ReduceMean") || node_int(node, "keepdims", 1) == 0 ||
        !node_constant_ints(node, "axes", 1, &axes) || axes.count != 1)
        return false;
    *out_axis = axes.items[0];
    return true;
}

static bool is_number(const struct value *value, double *out_number)
{
    return value_scalar(value, out_number) && value->constant->view.shape.rank <= 1;
}

/* Takes the only reader of the last part, if it is of this kind. */
static struct node *follow(struct spelled_norm *norm, const char *kind)
{
    struct node *next = value_sole_consumer(norm->parts[norm->count - 1]->outputs[0]);

    return node_is(next, kind) ? norm->parts[norm->count++] = next : NULL;
}

static struct node *find_square(const struct value *centred)
{
    double power = 0;

    if (centred->output_uses > 0 || centred->node_uses > 3)
        return NULL;
    LIST_FOR_EACH(struct use, use, &centred->uses, link) {
        if (node_is(use->node, "Pow") && is_number(use->node->inputs[1], &power) && power == 2 &&
            centred->node_uses == 2)
            return use->node;
        if (node_is(use->node, "Mul") && use->node->inputs[0] == use->node->inputs[1])
            return use->node;
    }
    return NULL;
}

static void follow_term(struct spelled_norm *norm, const char *kind, size_t input)
{
    struct value *so_far = norm->parts[norm->count - 1]->outputs[0];
    struct node *next = value_sole_consumer(so_far);
    /* Before opset 7, an attribute can put the term along another axis. */
    bool fits = node_is(next, kind) && !node_attribute(next, "axis");
    struct value *term = fits ? node_other_input(next, so_far) : NULL;

    if (term && term->constant && term->constant->view.dtype == DTYPE_F32 &&
        term->constant->view.shape.rank > 0 &&
        shape_count(&term->constant->view.shape) ==
            term->constant->view.shape.dims[term->constant->view.shape.rank - 1]) {
        norm->parts[norm->count++] = next;
        norm->inputs[input] = term;
    }
}

static bool match_norm(struct node *mean, struct spelled_norm *norm)
{
    int64_t second_axis = 0;

    *norm = (struct spelled_norm){ { mean }, 1, { node_input(mean, 0) } };
    struct node *sub = is_mean_along(mean, &norm->axis) ? follow(norm, "Sub") : NULL;
    if (!sub || sub->inputs[0] != norm->inputs[0] ||
        !(norm->parts[norm->count++] = find_square(sub->outputs[0])))
        return false;

    struct node *variance = follow(norm, "ReduceMean");
    struct node *add =
        is_mean_along(variance, &second_axis) && second_axis == norm->axis ? follow(norm, "Add") : NULL;
    if (!add || !is_number(node_other_input(add, variance->outputs[0]), &norm->epsilon) ||
        !follow(norm, "Sqrt"))
        return false;

    struct node *reciprocal = follow(norm, "Reciprocal");
    struct node *ratio = follow(norm, reciprocal ? "Mul" : "Div");
    if (!ratio ||
        (reciprocal ? node_other_input(ratio, reciprocal->outputs[0]) : ratio->inputs[0]) != sub->outputs[0])
        return false;
    follow_term(norm, "Mul", 1);
    follow_term(norm, "Add", 2);
    return true;
}

status *pass_fuse_layer_norm(struct graph *graph, const struct op_env *env)
{
    struct node *node = LIST_FIRST(&graph->nodes, struct node, link);

    while (node) {
        struct spelled_norm norm;
        struct list *before = node->link.previous;
        struct node *fused;

        if (!match_norm(node, &norm)) {
            node = LIST_NEXT(&graph->nodes, node, link);
            continue;
        }
        TRY(graph_fuse(graph, "LayerNorm", norm.parts, norm.count, norm.inputs, ARRAY_COUNT(norm.inputs),
                       &fused));
        TRY(node_set_int(fused, "axis", norm.axis));
        TRY(node_set_float(fused, "epsilon", (float)norm.epsilon));
        node = CONTAINER_OF(before->next, struct node, link);
    }
    return NULL;
}
