#include "engine/ops/control/body.h"

status *body_find(const struct node *node, const char *name, size_t input_count, struct body *out_body)
{
    const struct attribute *attribute = node_attribute(node, name);

    REQUIRE(attribute && attribute->kind == ATTRIBUTE_GRAPH, "it needs a graph as the attribute \"%s\"",
            name);

    const struct graph *graph = node->subgraphs[attribute->subgraph];

    *out_body =
        (struct body){ attribute->subgraph, graph->input_count - node->capture_count, graph->output_count };
    REQUIRE(out_body->input_count == input_count, "its %s has %zu inputs, expected %zu", name,
            out_body->input_count, input_count);
    return NULL;
}

status *body_require_outputs(const struct node *node, const struct body *body, size_t extra)
{
    REQUIRE(body->output_count >= node->output_count + extra, "its subgraph has %zu outputs, expected %zu",
            body->output_count, node->output_count + extra);
    return NULL;
}
