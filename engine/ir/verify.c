#include "engine/ir/assemble.h"

#define ENSURE(condition, ...)                               \
    do {                                                     \
        if (!(condition))                                    \
            return status_new(STATUS_INTERNAL, __VA_ARGS__); \
    } while (0)

struct verifier {
    const struct graph *graph;
    const struct node **scopes; /* For each value made so far: the fused node that it is inside, or `top`. */
    size_t *use_counts;
};

static const struct node top;

static status *verify_read(const struct verifier *verifier, const struct value *value,
                           const struct node *reader)
{
    const struct graph *graph = verifier->graph;

    ENSURE(value->index < graph->value_count && graph->values[value->index] == value,
           "\"%s\" belongs to another graph", value->name);
    verifier->use_counts[value->index]++;
    if (value->constant)
        return NULL;

    const struct node *scope = verifier->scopes[value->index];

    ENSURE(scope, "\"%s\" is read before it is made", value->name);
    ENSURE(scope == &top || (reader && reader->is_part), "\"%s\" is read outside of its fused node",
           value->name);
    return NULL;
}

static status *verify_node(const struct verifier *verifier, const struct node *node, const struct node *scope)
{
    for (size_t index = 0; index < node->input_count; index++) {
        if (node->inputs[index])
            TRY(verify_read(verifier, node->inputs[index], node));
    }
    for (size_t index = 0; index < node->part_count; index++)
        TRY_CONTEXT(verify_node(verifier, node->parts[index], node), "part \"%s\"", node->parts[index]->name);
    for (size_t index = 0; index < node->subgraph_count; index++)
        ENSURE(node->capture_count <= MIN(node->input_count, node->subgraphs[index]->input_count),
               "its captures do not match those of a subgraph");
    for (size_t index = 0; index < node->output_count; index++) {
        const struct value *output = node->outputs[index];

        if (!output)
            continue;
        ENSURE(node->is_part || output->producer == node, "\"%s\" has another producer", output->name);
        ENSURE(verifier->scopes[output->index] != &top, "\"%s\" is made twice", output->name);
        verifier->scopes[output->index] = scope;
    }
    return NULL;
}

status *graph_verify(const struct graph *graph)
{
    SCOPED(free) const struct node **scopes = calloc(graph->value_count + 1, sizeof(struct node *));
    SCOPED(free) size_t *use_counts = calloc(graph->value_count + 1, sizeof *use_counts);
    struct verifier verifier = { graph, scopes, use_counts };
    size_t node_count = 0;

    TRY_ALLOC(scopes && use_counts);
    for (size_t index = 0; index < graph->input_count; index++)
        scopes[graph->inputs[index]->index] = &top;
    LIST_FOR_EACH(const struct node, node, &graph->nodes, link) {
        TRY(node_context(verify_node(&verifier, node, &top), node));
        node_count++;
    }
    ENSURE(node_count == graph->node_count, "the count of nodes is wrong");
    for (size_t index = 0; index < graph->output_count; index++) {
        ENSURE(graph->outputs[index], "output %zu is missing", index);
        TRY(verify_read(&verifier, graph->outputs[index], NULL));
    }
    for (size_t index = 0; index < graph->value_count; index++) {
        const struct value *value = graph->values[index];

        ENSURE(use_counts[index] == value_use_count(value) + value->part_uses,
               "the uses of \"%s\" are miscounted", value->name);
    }
    return NULL;
}
