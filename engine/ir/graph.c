/* The life of a graph and of its values. */
#include "base/array.h"
#include "engine/ir/assemble.h"
#include "engine/ir/internal.h"

struct held {
    struct list link;
    struct constant *constant;
    struct graph *graph;
};

status *graph_new(struct graph **out_graph)
{
    struct graph *graph;

    TRY_ALLOC(graph = calloc(1, sizeof *graph));
    graph->name = "";
    list_init(&graph->nodes);
    list_init(&graph->unused_constants);
    list_init(&graph->held);
    *out_graph = graph;
    return NULL;
}

void graph_free(struct graph *graph)
{
    if (!graph)
        return;
    GRAPH_FOR_EACH_NODE(node, graph)
        graph_remove_node(node);
    for (size_t index = 0; index < graph->value_count; index++)
        constant_unref(graph->values[index]->constant);
    LIST_FOR_EACH(struct held, held, &graph->held, link) {
        constant_unref(held->constant);
        graph_free(held->graph);
    }
    budget_release(MEMORY_MODEL, graph->charged_bytes);
    arena_fini(&graph->arena);
    free(graph->values);
    free(graph);
}

status *graph_charge(struct graph *graph)
{
    size_t bytes = sizeof *graph + graph->arena.bytes + graph->value_capacity * sizeof(struct value *);

    if (bytes > graph->charged_bytes) {
        TRY(budget_charge(MEMORY_MODEL, bytes - graph->charged_bytes));
        graph->charged_bytes = bytes;
    }
    return NULL;
}

status *graph_add_value(struct graph *graph, const char *name, struct value **out_value)
{
    struct value *value;

    TRY(ARRAY_RESERVE(graph->values, graph->value_capacity, graph->value_count + 1));
    TRY_ALLOC(value = ARENA_NEW(&graph->arena, struct value, 1));
    TRY(graph_charge(graph));
    value->name = name;
    value->index = graph->value_count;
    list_init(&value->uses);
    list_init(&value->other_uses);
    list_init(&value->unused_link);
    graph->values[graph->value_count++] = value;
    *out_value = value;
    return NULL;
}

status *graph_add_constant(struct graph *graph, const char *name, struct constant *constant,
                           struct value **out_value)
{
    TRY(graph_add_value(graph, name, out_value));
    (*out_value)->constant = constant_ref(constant);
    list_append(&graph->unused_constants, &(*out_value)->unused_link);
    return NULL;
}

void graph_release_constants(struct graph *graph)
{
    LIST_FOR_EACH_SAFE(struct value, value, &graph->unused_constants, unused_link) {
        list_remove(&value->unused_link);
        if (!value_is_read(value))
            constant_unref(TAKE(value->constant));
    }
}

status *graph_set_inputs(struct graph *graph, struct value *const *inputs, size_t count)
{
    struct value **copy;

    TRY_ALLOC(copy = ARENA_NEW(&graph->arena, struct value *, count));
    for (size_t index = 0; index < count; index++)
        copy[index] = inputs[index];
    graph->inputs = copy;
    graph->input_count = count;
    return NULL;
}

status *graph_set_outputs(struct graph *graph, struct value *const *outputs, size_t count)
{
    struct use *uses;

    TRY_ALLOC(uses = ARENA_NEW(&graph->arena, struct use, count));
    TRY_ALLOC(graph->outputs = ARENA_NEW(&graph->arena, struct value *, count));
    graph->output_count = count;
    for (size_t index = 0; index < count; index++) {
        uses[index].input = index;
        use_attach(graph, &uses[index], outputs[index]);
    }
    return NULL;
}

static status *add_held(struct graph *graph, struct held **out_held)
{
    TRY_ALLOC(*out_held = ARENA_NEW(&graph->arena, struct held, 1));
    list_append(&graph->held, &(*out_held)->link);
    return NULL;
}

status *graph_hold_constant(struct graph *graph, struct constant *constant)
{
    struct held *held;

    TRY(add_held(graph, &held));
    held->constant = constant_ref(constant);
    return NULL;
}

status *graph_hold_subgraph(struct graph *graph, struct graph **subgraph)
{
    struct held *held;

    TRY(add_held(graph, &held));
    held->graph = TAKE(*subgraph);
    return NULL;
}
