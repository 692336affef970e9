#include "engine/ir/assemble.h"
#include "engine/ir/internal.h"
#include "engine/ir/op.h"

struct inlining {
    struct node *anchor;
    struct value **outer; /* What stands for each value of the subgraph. */
};

static status *outer_value(struct inlining *inlining, const struct value *inner, struct value **out_value)
{
    if (inner && inner->constant && !inlining->outer[inner->index])
        TRY(graph_add_constant(inlining->anchor->graph, inner->name, inner->constant,
                               &inlining->outer[inner->index]));
    *out_value = inner ? inlining->outer[inner->index] : NULL;
    return NULL;
}

static status *move_node(struct inlining *inlining, struct node *inner)
{
    struct node_outline outline = {
        .row = &(struct op_row){ .domain = inner->domain, .kind = inner->kind, .op = inner->op },
        .opset = inner->opset,
        .name = inner->name,
        .output_count = inner->output_count,
    };
    struct node *node;

    TRY(graph_add_node(inlining->anchor->graph, inlining->anchor, &outline, &node));
    for (size_t index = 0; index < inner->input_count; index++) {
        struct value *input;

        TRY(outer_value(inlining, inner->inputs[index], &input));
        TRY(node_set_input(node, index, input));
    }
    for (size_t index = 0; index < inner->output_count; index++) {
        if (!inner->outputs[index])
            continue;
        TRY(node_add_output(node, index, inner->outputs[index]->name));
        inlining->outer[inner->outputs[index]->index] = node->outputs[index];
    }
    node->attributes = inner->attributes;
    node->attribute_count = inner->attribute_count;
    node->subgraphs = inner->subgraphs;
    node->subgraph_count = inner->subgraph_count;
    node->capture_count = inner->capture_count;
    inner->subgraph_count = 0;
    return NULL;
}

status *graph_inline_subgraph(struct node *node, size_t subgraph)
{
    struct graph *inner = node->subgraphs[subgraph];
    SCOPED(free) struct value **outer = NULL;

    TRY_ALLOC(outer = calloc(inner->value_count + 1, sizeof(struct value *)));
    /* The moved nodes keep their names and attributes in the subgraph's arena. */
    TRY(graph_hold_subgraph(node->graph, &node->subgraphs[subgraph]));

    struct inlining inlining = { node, outer };

    for (size_t index = 0; index < inner->input_count; index++)
        outer[inner->inputs[index]->index] = node->inputs[node->input_count - inner->input_count + index];
    GRAPH_FOR_EACH_NODE(moved, inner) {
        TRY(move_node(&inlining, moved));
        graph_remove_node(moved);
    }
    for (size_t index = 0; index < node->output_count; index++) {
        struct value *result;

        TRY(outer_value(&inlining, inner->outputs[index], &result));
        if (node->outputs[index])
            graph_replace_uses(node->graph, node->outputs[index], result);
    }
    for (size_t index = 0; index < inner->value_count; index++)
        constant_unref(TAKE(inner->values[index]->constant));
    graph_remove_node(node);
    return NULL;
}
