#include "engine/passes/settle.h"

#include "engine/ir/assemble.h"

#include <string.h>

static status *check_counts(const struct node *node)
{
    const struct op *op = node->op;
    size_t inputs = node->input_count - node->capture_count;
    size_t max_outputs = MAX(op->max_outputs, 1);

    /* A fused node has as many inputs and outputs as its parts need. */
    if (node->part_count > 0)
        return NULL;
    REQUIRE(inputs >= op->min_inputs, "it has %zu inputs, expected at least %zu", inputs, op->min_inputs);
    REQUIRE(inputs <= op->max_inputs, "it has %zu inputs, expected at most %zu", inputs, op->max_inputs);
    for (size_t index = 0; index < op->min_inputs; index++)
        REQUIRE(node->inputs[index], "input %zu is required", index);
    REQUIRE(node->output_count <= max_outputs, "it has %zu outputs, expected at most %zu", node->output_count,
            max_outputs);
    REQUIRE(op->optional_outputs || node_output(node, 0), "its first output is required");
    REQUIRE(op->eval || node->subgraph_count == 0, "it takes no graph as an attribute");
    return NULL;
}

/* Consumes `outcome`. An attribute of the wrong kind explains more than whatever failed for want of it. */
static status *blame_attributes(const struct node *node, status *outcome)
{
    for (size_t index = 0; index < node->attribute_count; index++) {
        if (node->attributes[index].misread) {
            status_free(outcome);
            return INVALID("attribute \"%s\" has the wrong type", node->attributes[index].name);
        }
    }
    return outcome;
}

static status *parse_node(struct node *node)
{
    TRY(check_counts(node));
    node->changed = false;
    if (!node->op->parse) {
        node->parsed = true;
        return NULL;
    }
    node_release_params(node);
    memset(node->params, 0, node->op->params_bytes);
    node->parsed = true;
    TRY(blame_attributes(node, node->op->parse(node, node->params)));
    return graph_charge(node->graph); /* An operator may build tables there. */
}

static status *parse_parts(struct node *node)
{
    for (size_t index = 0; index < node->part_count; index++) {
        struct node *part = node->parts[index];

        TRY(parse_parts(part));
        if (part->changed) {
            TRY(node_context(parse_node(part), part));
            node->changed = true;
        }
    }
    return NULL;
}

static status *parse_and_expand(struct node *node)
{
    TRY(parse_node(node));
    if (!node->op->expand)
        return NULL;
    TRY(blame_attributes(node, node->op->expand(node)));
    if (list_is_empty(&node->link))
        return NULL;
    if (!node->op->infer && !node->op->eval)
        return status_new(STATUS_INTERNAL, "it was not expanded");
    /* An operator that edited its own node is not asked again, which could go on for ever. */
    return node->changed ? parse_node(node) : NULL;
}

status *settle_range(struct graph *graph, struct node *first, const struct node *end)
{
    const struct list *stop = end ? &end->link : &graph->nodes;
    struct list *link = first ? &first->link : &graph->nodes;

    while (link != stop) {
        struct node *node = CONTAINER_OF(link, struct node, link);
        struct list *previous = link->previous;

        TRY(parse_parts(node));
        if (!node->changed) {
            link = link->next;
            continue;
        }
        TRY(node_context(parse_and_expand(node), node));
        /* What it expanded into stands where it stood. */
        link = previous->next;
    }
    return NULL;
}

static bool is_needed(const struct node *node)
{
    for (size_t index = 0; index < node->output_count; index++) {
        if (value_is_read(node->outputs[index]))
            return true;
    }
    return false;
}

void settle_drop_dead(struct graph *graph)
{
    struct list *link = graph->nodes.previous;

    while (link != &graph->nodes) {
        struct node *node = CONTAINER_OF(link, struct node, link);

        link = link->previous;
        if (!is_needed(node))
            graph_remove_node(node);
    }
    graph_release_constants(graph);
}

status *settle_graph(struct graph *graph)
{
    TRY(settle_range(graph, LIST_FIRST(&graph->nodes, struct node, link), NULL));
    settle_drop_dead(graph);
    return graph_verify(graph);
}
