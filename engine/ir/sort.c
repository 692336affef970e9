/* A depth-first topological sort. Nodes that are in order stay as they are. */
#include "engine/ir/assemble.h"

enum progress {
    UNSEEN,
    OPEN,
    PLACED,
};

struct visit {
    struct node *node;
    size_t input;
};

struct sorter {
    uint8_t *progress; /* Of each value's producer. */
    struct visit *stack;
    size_t depth;
    struct list sorted;
};

static void mark(struct sorter *sorter, const struct node *node, enum progress progress)
{
    for (size_t index = 0; index < node->output_count; index++) {
        if (node->outputs[index])
            sorter->progress[node->outputs[index]->index] = progress;
    }
}

static void open_node(struct sorter *sorter, struct node *node)
{
    mark(sorter, node, OPEN);
    sorter->stack[sorter->depth++] = (struct visit){ node, 0 };
}

static status *place(struct sorter *sorter, struct node *start)
{
    open_node(sorter, start);
    while (sorter->depth > 0) {
        struct visit *visit = &sorter->stack[sorter->depth - 1];
        struct node *node = visit->node;

        if (visit->input == node->input_count) {
            mark(sorter, node, PLACED);
            list_remove(&node->link);
            list_append(&sorter->sorted, &node->link);
            sorter->depth--;
            continue;
        }

        const struct value *input = node->inputs[visit->input++];

        if (!input || !input->producer || sorter->progress[input->index] == PLACED)
            continue;
        if (sorter->progress[input->index] == OPEN)
            return node_context(INVALID("the graph has a cycle through \"%s\"", input->name), node);
        open_node(sorter, input->producer);
    }
    return NULL;
}

status *graph_sort(struct graph *graph)
{
    SCOPED(free) uint8_t *progress = calloc(graph->value_count + 1, 1);
    SCOPED(free) struct visit *stack = calloc(graph->node_count + 1, sizeof *stack);
    struct sorter sorter = { .progress = progress, .stack = stack };
    status *failure = NULL;

    TRY_ALLOC(progress && stack);
    list_init(&sorter.sorted);
    while (!failure && !list_is_empty(&graph->nodes))
        failure = place(&sorter, LIST_FIRST(&graph->nodes, struct node, link));
    LIST_FOR_EACH_SAFE(struct node, node, &sorter.sorted, link) {
        list_remove(&node->link);
        list_append(&graph->nodes, &node->link);
    }
    return failure;
}
