/* MatMul, any scaling and masking of the scores, Softmax and MatMul become Attend. */
#include "engine/ir/builder.h"
#include "engine/ops/attention/attend.h"
#include "engine/passes/passes.h"

enum {
    MAX_PARTS = 20
};

struct attention_match {
    struct node *parts[MAX_PARTS];
    size_t part_count;
    struct value *inputs[ATTEND_INPUT_COUNT];
    int64_t edits[ATTENTION_MAX_EDITS];
    size_t edit_count;
    bool zeroes_nan;
    bool zeroes_masked_rows;
};

static struct value *latest(const struct attention_match *match)
{
    return match->parts[match->part_count - 1]->outputs[0];
}

/* Room is kept for the parts that must follow. */
static struct node *next_after_casts(struct attention_match *match)
{
    struct node *next = value_sole_consumer(latest(match));

    while (node_is(next, "Cast") && node_int(next, "to", 0) == DTYPE_F32 &&
           match->part_count < MAX_PARTS / 2) {
        match->parts[match->part_count++] = next;
        next = value_sole_consumer(latest(match));
    }
    return next;
}

/* Shapes are unknown here, so this goes by how exporters compute a scale. Each plan checks it. */
static bool looks_like_scale(const struct value *value)
{
    double number;

    return value_scalar(value, &number) || value_producer(value, "Sqrt") ||
           value_producer(value_producer(value, "Cast") ? value->producer->inputs[0] : NULL, "Sqrt");
}

static void match_scaled_operand(struct attention_match *match, struct value *operand,
                                 enum attend_input input, enum attend_input scale)
{
    struct node *mul = value_sole_consumer(operand) ? value_producer(operand, "Mul") : NULL;

    match->inputs[input] = operand;
    if (!mul || !looks_like_scale(mul->inputs[1]))
        return;
    match->inputs[input] = mul->inputs[0];
    match->inputs[scale] = mul->inputs[1];
    match->parts[match->part_count++] = mul;
}

static struct node *next_after_reshapes(struct attention_match *match)
{
    struct node *next = next_after_casts(match);

    while (node_is(next, "Reshape") && next->inputs[0] == latest(match) &&
           match->part_count < MAX_PARTS / 2) {
        match->inputs[ATTEND_SOFTMAX_SHAPE] = next->inputs[1];
        match->parts[match->part_count++] = next;
        next = next_after_casts(match);
    }
    return next;
}

static bool match_edit(struct attention_match *match, struct node *node)
{
    const struct value *scores = latest(match);
    struct value **inputs = &match->inputs[ATTEND_EDITS + 2 * match->edit_count];
    enum score_edit_kind kind;

    if (match->edit_count == ATTENTION_MAX_EDITS)
        return false;
    if (node_is(node, "Add") || node_is(node, "Mul") || (node_is(node, "Div") && node->inputs[0] == scores)) {
        kind = node_is(node, "Add") ? SCORES_ADD : node_is(node, "Mul") ? SCORES_MULTIPLY : SCORES_DIVIDE;
        inputs[0] = node_other_input(node, scores);
    } else if (node_is(node, "Where") && node->inputs[0] != scores) {
        kind = node->inputs[1] == scores ? SCORES_FILL_WHERE_FALSE : SCORES_FILL_WHERE_TRUE;
        inputs[0] = node->inputs[0];
        inputs[1] = node->inputs[kind == SCORES_FILL_WHERE_FALSE ? 2 : 1];
    } else {
        return false;
    }
    match->inputs[ATTEND_EDIT_SHAPES + match->edit_count] = match->inputs[ATTEND_SOFTMAX_SHAPE];
    match->edits[match->edit_count++] = kind;
    match->parts[match->part_count++] = node;
    return node->opset >= 7;
}

/* Where(IsNaN(weights), 0, weights), which PyTorch adds for queries that see no key. */
static void match_nan_guard(struct attention_match *match)
{
    const struct value *weights = latest(match);
    double fill = 1;

    if (weights->node_uses != 2 || weights->output_uses > 0)
        return;
    LIST_FOR_EACH(struct use, use, &weights->uses, link) {
        struct node *where = node_is(use->node, "IsNaN") ? value_sole_consumer(use->node->outputs[0]) : NULL;

        if (!node_is(where, "Where") || where->inputs[2] != weights ||
            !value_scalar(where->inputs[1], &fill) || fill != 0 ||
            where->inputs[1]->constant->view.shape.rank > 2)
            continue;
        match->parts[match->part_count++] = use->node;
        match->parts[match->part_count++] = where;
        match->zeroes_nan = true;
    }
}

static void match_masked_row_guard(struct attention_match *match)
{
    struct node *guard = value_sole_consumer(latest(match));
    size_t edits = match->edit_count;

    if (!node_is(guard, "ZeroMaskedRows") || edits == 0 || match->edits[edits - 1] != SCORES_ADD ||
        guard->inputs[1] != match->inputs[ATTEND_EDITS + 2 * (edits - 1)])
        return;
    match->parts[match->part_count++] = guard;
    match->zeroes_masked_rows = true;
}

static bool match_attention(struct node *product, struct attention_match *match)
{
    struct node *next;

    *match = (struct attention_match){ 0 };
    match_scaled_operand(match, product->inputs[0], ATTEND_QUERIES, ATTEND_QUERY_SCALE);
    match_scaled_operand(match, product->inputs[1], ATTEND_KEYS, ATTEND_KEY_SCALE);
    match->parts[match->part_count++] = product;
    while (!node_is(next = next_after_reshapes(match), "Softmax")) {
        if (!match_edit(match, next))
            return false;
    }
    match->parts[match->part_count++] = next;
    match_nan_guard(match);
    match_masked_row_guard(match);
    next = next_after_casts(match);
    if (!node_is(next, "MatMul") || next->inputs[0] != latest(match))
        return false;
    match->parts[match->part_count++] = next;
    match->inputs[ATTEND_VALUES] = next->inputs[1];
    return true;
}

static bool scales_by_number(const struct node *node)
{
    const struct constant *factor = node_constant(node, 1);

    return (node_is(node, "Mul") || node_is(node, "Div")) && factor && factor->view.dtype == DTYPE_F32 &&
           factor->view.shape.rank == 0;
}

/* A mask that is expanded to the scores' shape would otherwise keep them from vanishing into the kernel. */
static status *detach_shape(const struct node *product)
{
    const struct value *scores = product->outputs[0];
    struct value *queries = product->inputs[0];

    if (scores->node_uses != 2)
        return NULL;
    if (scales_by_number(queries->producer))
        queries = queries->producer->inputs[0];
    LIST_FOR_EACH(struct use, use, &scores->uses, link) {
        if (!node_is(use->node, "Shape") || node_int(use->node, "start", 0) != 0 ||
            node_attribute(use->node, "end"))
            continue;

        struct builder builder = builder_at(use->node);
        return BUILD_REPLACE(&builder, BUILD(&builder, "ScoresShape", queries, product->inputs[1]));
    }
    return NULL;
}

/* One from which only views lead to the queries. */
static struct node *find_query_scaling(const struct value *queries)
{
    for (; value_sole_consumer(queries); queries = queries->producer->inputs[0]) {
        struct node *node = queries->producer;

        if (scales_by_number(node))
            return node;
        if (!node_is(node, "Reshape") && !node_is(node, "Transpose"))
            break;
    }
    return NULL;
}

/* Moves that scaling to the scores, where the kernel applies it at no cost, and matches anew. */
static status *absorb_query_scaling(struct node *product, struct attention_match *match)
{
    struct node *scaling = find_query_scaling(match->inputs[ATTEND_QUERIES]);

    if (!scaling || match->edit_count == ATTENTION_MAX_EDITS || match->part_count >= MAX_PARTS / 2)
        return NULL;

    struct use *use = LIST_FIRST(&product->outputs[0]->uses, struct use, link);
    struct builder builder = builder_at(use->node);
    struct value *scaled = BUILD(&builder, scaling->kind, product->outputs[0], scaling->inputs[1]);
    TRY(builder_finish(&builder));
    TRY(node_set_input(use->node, use->input, scaled));
    graph_replace_uses(product->graph, scaling->outputs[0], scaling->inputs[0]);
    match_attention(product, match);
    return NULL;
}

status *pass_fuse_attention(struct graph *graph, const struct op_env *env)
{
    for (struct list *link = graph->nodes.next; link != &graph->nodes; link = link->next) {
        struct node *node = CONTAINER_OF(link, struct node, link);
        struct attention_match match;
        struct node *fused;

        if (!node_is(node, "MatMul") || node_constant(node, 1))
            continue;
        TRY(detach_shape(node));
        if (!match_attention(node, &match))
            continue;
        TRY(absorb_query_scaling(node, &match));
        /* The walk resumes from a node that stays in the graph. */
        do
            link = link->previous;
        while (link == &match.parts[0]->link || link == &match.parts[1]->link);
        TRY(graph_fuse(graph, "Attend", match.parts, match.part_count, match.inputs, ATTEND_INPUT_COUNT,
                       &fused));
        TRY(node_set_ints(fused, "edits", (struct ints){ match.edits, match.edit_count }));
        TRY(node_set_int(fused, "zeroes_nan", match.zeroes_nan));
        TRY(node_set_int(fused, "zeroes_masked_rows", match.zeroes_masked_rows));
    }
    return NULL;
}
