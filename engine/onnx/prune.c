/* Drops the nodes and initializers that no output needs, so that nothing about them can refuse a model. It
 * goes by names alone: a subgraph needs every name that it mentions. */
#include "engine/onnx/file.h"

/* Of one graph or function. The names and nodes that belong to it carry its number. */
struct pruning {
    size_t number;
    struct onnx_node **pending; /* Needed, but what they need is not marked yet. */
    size_t pending_count;
};

static status *prune_graph(struct onnx_file *file, struct onnx_graph *graph);

static void need_name(struct pruning *pruning, struct onnx_name *name)
{
    if (!name)
        return;
    name->needed_by = pruning->number;

    struct onnx_node *producer = name->producer;

    if (producer && producer->part_of == pruning->number && !producer->is_needed) {
        producer->is_needed = true;
        pruning->pending[pruning->pending_count++] = producer;
    }
}

static void need_operands(struct pruning *pruning, const struct onnx_node *node)
{
    for (size_t index = 0; index < node->inputs.count; index++)
        need_name(pruning, node->inputs.items[index]);
    for (size_t index = 0; index < node->attributes.count; index++) {
        const struct onnx_graph *graph = node->attributes.items[index].graph;

        for (size_t inner = 0; graph && inner < graph->nodes.count; inner++)
            need_operands(pruning, graph->nodes.items[inner]);
        for (size_t output = 0; graph && output < graph->outputs.count; output++)
            need_name(pruning, graph->outputs.items[output].name);
    }
}

static status *prune_subgraphs(struct onnx_file *file, const struct onnx_node *node)
{
    for (size_t index = 0; index < node->attributes.count; index++) {
        if (node->attributes.items[index].graph)
            TRY(prune_graph(file, node->attributes.items[index].graph));
    }
    return NULL;
}

static status *begin_pruning(struct onnx_file *file, const struct onnx_nodes *nodes, struct pruning *pruning)
{
    for (size_t index = 0; index < nodes->count; index++)
        TRY(prune_subgraphs(file, nodes->items[index]));
    pruning->number = ++file->pruning_count;
    TRY_ALLOC(pruning->pending = calloc(nodes->count + 1, sizeof(struct onnx_node *)));
    for (size_t index = 0; index < nodes->count; index++) {
        struct onnx_node *node = nodes->items[index];

        node->part_of = pruning->number;
        for (size_t output = 0; output < node->outputs.count; output++) {
            if (node->outputs.items[output])
                node->outputs.items[output]->producer = node;
        }
    }
    return NULL;
}

/* A second node that makes a needed name stays too, so that the lowering refuses the pair. */
static bool makes_needed_name(const struct pruning *pruning, const struct onnx_node *node)
{
    for (size_t index = 0; index < node->outputs.count; index++) {
        if (node->outputs.items[index] && node->outputs.items[index]->needed_by == pruning->number)
            return true;
    }
    return false;
}

static void finish_pruning(struct pruning *pruning, struct onnx_nodes *nodes)
{
    size_t kept = 0;

    while (pruning->pending_count > 0)
        need_operands(pruning, pruning->pending[--pruning->pending_count]);
    for (size_t index = 0; index < nodes->count; index++) {
        if (makes_needed_name(pruning, nodes->items[index]))
            nodes->items[kept++] = nodes->items[index];
    }
    nodes->count = kept;
    free(pruning->pending);
}

static status *prune_graph(struct onnx_file *file, struct onnx_graph *graph)
{
    struct pruning pruning = { 0 };
    size_t kept = 0;

    TRY(begin_pruning(file, &graph->nodes, &pruning));
    for (size_t index = 0; index < graph->outputs.count; index++)
        need_name(&pruning, graph->outputs.items[index].name);
    finish_pruning(&pruning, &graph->nodes);
    for (size_t index = 0; index < graph->initializers.count; index++) {
        struct onnx_tensor *tensor = graph->initializers.items[index];

        tensor->is_unused = tensor->name->needed_by != pruning.number;
        if (!tensor->is_unused)
            graph->initializers.items[kept++] = tensor;
    }
    graph->initializers.count = kept;
    for (size_t index = 0; index < graph->inputs.count + graph->default_count; index++)
        graph->inputs.items[index].is_unused = graph->inputs.items[index].name->needed_by != pruning.number;
    return NULL;
}

static void prune_externals(struct onnx_file *file)
{
    size_t kept_files = 0;

    for (size_t index = 0; index < file->externals.count; index++) {
        struct onnx_external *external = file->externals.items[index];
        size_t kept = 0;

        for (size_t tensor = 0; tensor < external->tensors.count; tensor++) {
            if (!external->tensors.items[tensor]->is_unused)
                external->tensors.items[kept++] = external->tensors.items[tensor];
        }
        external->tensors.count = kept;
        if (kept > 0)
            file->externals.items[kept_files++] = external;
    }
    file->externals.count = kept_files;
}

status *onnx_prune(struct onnx_file *file)
{
    for (size_t index = 0; index < file->functions.count; index++) {
        struct onnx_function *function = file->functions.items[index];
        struct pruning pruning = { 0 };

        TRY(begin_pruning(file, &function->nodes, &pruning));
        for (size_t output = 0; output < function->outputs.count; output++)
            need_name(&pruning, function->outputs.items[output]);
        finish_pruning(&pruning, &function->nodes);
    }
    TRY(prune_graph(file, file->graph));
    prune_externals(file);
    return NULL;
}
