/* Nodes and their uses. Each edit costs time in proportion to what it touches. */
#include "engine/ir/assemble.h"
#include "engine/ir/internal.h"
#include "engine/ir/op.h"

enum {
    /* Enough for any real fusion. Without a bound, a long chain would copy its names again and again. */
    MAX_FOLDED_NAMES = 64
};

static struct value **use_place(struct graph *graph, const struct use *use)
{
    return use->node ? &use->node->inputs[use->input] : &graph->outputs[use->input];
}

static size_t *use_counter(const struct use *use, struct value *value)
{
    if (!use->node)
        return &value->output_uses;
    return use->node->is_part ? &value->part_uses : &value->node_uses;
}

void use_attach(struct graph *graph, struct use *use, struct value *value)
{
    *use_place(graph, use) = value;
    list_init(&use->link);
    if (!value)
        return;
    list_append(use->node && !use->node->is_part ? &value->uses : &value->other_uses, &use->link);
    ++*use_counter(use, value);
}

struct value *use_detach(struct graph *graph, struct use *use)
{
    struct value *value = TAKE(*use_place(graph, use));

    if (!value)
        return NULL;
    list_remove(&use->link);
    --*use_counter(use, value);
    if (value->constant && !value_is_read(value) && list_is_empty(&value->unused_link))
        list_append(&graph->unused_constants, &value->unused_link);
    return value;
}

static status *reserve_inputs(struct node *node, size_t count)
{
    if (node->inputs && count <= node->input_capacity)
        return NULL;

    struct arena *arena = &node->graph->arena;
    size_t capacity = MAX(count, 2 * node->input_capacity);
    struct value **inputs;
    struct use *uses;

    TRY_ALLOC(inputs = ARENA_NEW(arena, struct value *, capacity));
    TRY_ALLOC(uses = ARENA_NEW(arena, struct use, capacity));
    for (size_t index = 0; index < capacity; index++) {
        uses[index] = (struct use){ .node = node, .input = index };
        list_init(&uses[index].link);
    }
    for (size_t index = 0; node->inputs && index < node->input_count; index++) {
        inputs[index] = node->inputs[index];
        list_insert_before(&node->uses[index].link, &uses[index].link);
        list_remove(&node->uses[index].link);
    }
    node->inputs = inputs;
    node->uses = uses;
    node->input_capacity = capacity;
    return NULL;
}

status *node_set_input(struct node *node, size_t index, struct value *value)
{
    TRY(reserve_inputs(node, index + 1));
    node->input_count = MAX(node->input_count, index + 1);
    use_detach(node->graph, &node->uses[index]);
    use_attach(node->graph, &node->uses[index], value);
    node->changed = true;
    return NULL;
}

status *graph_add_node(struct graph *graph, struct node *before, const struct node_outline *outline,
                       struct node **out_node)
{
    struct node *node;

    if (graph->node_count >= GRAPH_MAX_NODES)
        return TOO_LARGE("the graph grows past the limit of %d nodes", GRAPH_MAX_NODES);
    TRY_ALLOC(node = ARENA_NEW(&graph->arena, struct node, 1));
    *node = (struct node){
        .graph = graph,
        .name = outline->name,
        .domain = outline->row->domain,
        .kind = outline->row->kind,
        .opset = outline->opset,
        .op = outline->row->op,
        .changed = true,
        .output_count = outline->output_count,
    };
    TRY_ALLOC(node->params = arena_alloc(&graph->arena, 1, node->op->params_bytes));
    TRY_ALLOC(node->outputs = ARENA_NEW(&graph->arena, struct value *, outline->output_count));
    TRY(reserve_inputs(node, outline->input_count));
    TRY(graph_charge(graph));

    node->input_count = outline->input_count;
    for (size_t index = 0; index < node->input_count; index++)
        use_attach(graph, &node->uses[index], outline->inputs[index]);
    list_insert_before(before ? &before->link : &graph->nodes, &node->link);
    graph->node_count++;
    *out_node = node;
    return NULL;
}

status *node_add_output(struct node *node, size_t index, const char *name)
{
    TRY(graph_add_value(node->graph, name, &node->outputs[index]));
    node->outputs[index]->producer = node;
    return NULL;
}

void graph_replace_uses(struct graph *graph, struct value *from, struct value *to)
{
    if (from == to)
        return;
    LIST_FOR_EACH_SAFE(struct use, use, &from->uses, link) {
        use_detach(graph, use);
        use_attach(graph, use, to);
    }
    LIST_FOR_EACH_SAFE(struct use, use, &from->other_uses, link) {
        use_detach(graph, use);
        use_attach(graph, use, to);
    }
}

void node_release_params(struct node *node)
{
    if (node->parsed && node->op->release)
        node->op->release(node->params);
    node->parsed = false;
}

static void dismantle(struct node *node)
{
    /* A fused node may point into its parts, so it goes first. */
    node_release_params(node);
    for (size_t index = 0; index < node->part_count; index++)
        dismantle(node->parts[index]);
    for (size_t index = 0; index < node->subgraph_count; index++)
        graph_free(TAKE(node->subgraphs[index]));
    for (size_t index = 0; index < node->input_count; index++) {
        struct value *input = node->inputs[index];

        /* The pointer stays, since a rewrite may still look at what it has just removed. */
        use_detach(node->graph, &node->uses[index]);
        node->inputs[index] = input;
    }
}

void graph_remove_node(struct node *node)
{
    if (list_is_empty(&node->link))
        return;
    list_remove(&node->link);
    node->graph->node_count--;
    dismantle(node);
}

status *node_absorb(struct node *node, const struct node *gone)
{
    size_t count = MIN(node->folded_count + 1 + gone->folded_count, (size_t)MAX_FOLDED_NAMES);
    const char **names;

    if (count == node->folded_count)
        return NULL;
    TRY_ALLOC(names = ARENA_NEW(&node->graph->arena, const char *, count));
    for (size_t index = 0; index < count; index++) {
        size_t own = node->folded_count;

        if (index < own)
            names[index] = node->folded[index];
        else
            names[index] = index == own ? gone->name : gone->folded[index - own - 1];
    }
    node->folded = names;
    node->folded_count = count;
    return NULL;
}

status *node_context(status *failure, const struct node *node)
{
    return status_context(failure, "node \"%s\" (%s)", node->name, node->kind);
}
