/* x / sqrt(mean(x^2) + epsilon) * scale, as exporters spell T5's and Llama's normalisation. */
#include "engine/ir/attribute.h"
#include "engine/passes/passes.h"

enum {
    MAX_PARTS = 8
};

struct match {
    struct node *parts[MAX_PARTS];
    size_t part_count;
    struct value *x;
    struct value *scale; /* Optional. */
    int64_t axis;
    double epsilon;
    int lowest_rank;
};

static bool is_widening(const struct node *node)
{
    return node_is(node, "Cast") && node_int(node, "to", 0) == DTYPE_F32;
}

/* The fused node takes only f32, on which such a Cast does nothing. */
static struct value *before_widening(struct value *value)
{
    return is_widening(value->producer) ? value->producer->inputs[0] : value;
}

static bool match_scalar(struct match *match, const struct value *value, double *out_number)
{
    if (!value_scalar(value, out_number))
        return false;
    match->lowest_rank = MAX(match->lowest_rank, value->constant->view.shape.rank);
    return true;
}

static bool match_number(struct match *match, const struct value *value, double wanted)
{
    double number;

    return match_scalar(match, value, &number) && number == wanted;
}

static struct value *result_of(const struct match *match)
{
    return match->parts[match->part_count - 1]->outputs[0];
}

static struct node *next_node(const struct match *match)
{
    return value_sole_consumer(result_of(match));
}

static bool take(struct match *match, const char *kind)
{
    struct node *next = next_node(match);

    if (!node_is(next, kind) || node_attribute(next, "broadcast"))
        return false;
    match->parts[match->part_count++] = next;
    return true;
}

static bool match_mean_square(struct match *match, struct node *square)
{
    struct ints axes;

    if (node_is(square, "Pow") ? !match_number(match, square->inputs[1], 2)
                               : !node_is(square, "Mul") || square->inputs[0] != square->inputs[1])
        return false;
    match->x = square->inputs[0];
    match->parts[match->part_count++] = square;

    struct node *mean = next_node(match);
    if (!take(match, "ReduceMean") || !node_int(mean, "keepdims", 1) ||
        !node_constant_ints(mean, "axes", 1, &axes) || axes.count != 1)
        return false;
    match->axis = axes.items[0];
    return match_scalar(match, node_other_input(next_node(match), result_of(match)), &match->epsilon) &&
           take(match, "Add");
}

/* Returns what is divided by the root, or multiplied by its reciprocal. */
static struct value *match_division(struct match *match)
{
    struct node *next = next_node(match);
    struct value *root = result_of(match);

    if (node_is(next, "Div") && next->inputs[1] == root && take(match, "Div")) {
        if (!match_number(match, next->inputs[0], 1))
            return next->inputs[0];
    } else if (!take(match, "Reciprocal")) {
        return NULL;
    }

    struct value *dividend = node_other_input(next_node(match), result_of(match));
    return take(match, "Mul") ? dividend : NULL;
}

static void match_scale(struct match *match)
{
    size_t unscaled = match->part_count;

    if (is_widening(next_node(match)))
        take(match, "Cast");

    struct value *scale = node_other_input(next_node(match), result_of(match));
    if (scale && scale->constant && take(match, "Mul"))
        match->scale = scale;
    else
        match->part_count = unscaled;
}

static bool match_rms_norm(struct node *square, struct match *match)
{
    *match = (struct match){ .lowest_rank = 1 };
    if (!match_mean_square(match, square) || !take(match, "Sqrt"))
        return false;

    struct value *dividend = match_division(match);
    if (!dividend || before_widening(dividend) != before_widening(match->x))
        return false;
    match->x = dividend == match->x ? dividend : before_widening(dividend);
    match_scale(match);
    return true;
}

static status *fuse(struct graph *graph, const struct match *match)
{
    struct value *inputs[] = { match->x, match->scale };
    struct node *fused;

    TRY(graph_fuse(graph, "RmsNorm", match->parts, match->part_count, inputs, 2, &fused));
    TRY(node_set_int(fused, "axis", match->axis));
    TRY(node_set_int(fused, "lowest_rank", match->lowest_rank));
    return node_set_float(fused, "epsilon", (float)match->epsilon);
}

status *pass_fuse_rms_norm(struct graph *graph, const struct op_env *env)
{
    /* A match takes nodes that come later, so the walk holds on to the one before. */
    for (struct list *previous = &graph->nodes; previous->next != &graph->nodes;) {
        struct match match;

        if (match_rms_norm(CONTAINER_OF(previous->next, struct node, link), &match))
            TRY(fuse(graph, &match));
        else
            previous = previous->next;
    }
    return NULL;
}
