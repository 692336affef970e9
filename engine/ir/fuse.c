#include "engine/ir/assemble.h"
#include "engine/ir/internal.h"
#include "engine/ir/op.h"

static void turn_into_part(struct node *node)
{
    for (size_t index = 0; index < node->input_count; index++) {
        struct value *input = node->inputs[index];

        use_detach(node->graph, &node->uses[index]);
        node->inputs[index] = input;
    }
    node->is_part = true;
    for (size_t index = 0; index < node->input_count; index++)
        use_attach(node->graph, &node->uses[index], node->inputs[index]);
    list_remove(&node->link);
    node->graph->node_count--;
}

/* The fused node's uses are the newest, so it can only be at the end of the list. */
static bool is_newest_reader(const struct node *fused, const struct value *value)
{
    const struct use *last = LIST_LAST(&value->uses, struct use, link);

    return last && last->node == fused;
}

static status *add_outside_inputs(struct node *fused)
{
    for (size_t part = 0; part < fused->part_count; part++) {
        for (size_t index = 0; index < fused->parts[part]->input_count; index++) {
            struct value *input = fused->parts[part]->inputs[index];

            if (!input || input->constant || (input->producer && input->producer->is_part))
                continue;
            if (!is_newest_reader(fused, input))
                TRY(node_set_input(fused, fused->input_count, input));
        }
    }
    return NULL;
}

status *graph_fuse(struct graph *graph, const char *kind, struct node *const *parts, size_t part_count,
                   struct value *const *inputs, size_t input_count, struct node **out_node)
{
    struct node *last = parts[part_count - 1];
    struct node_outline outline = {
        .row = op_table_find(DOMAIN_INTERNAL, kind, OPSET_MAX),
        .opset = OPSET_MAX,
        .name = parts[0]->name,
        .inputs = inputs,
        .input_count = input_count,
        .output_count = last->output_count,
    };
    struct node *fused;

    if (!outline.row)
        return status_new(STATUS_INTERNAL, "there is no fused operator %s", kind);
    TRY(graph_add_node(graph, last, &outline, &fused));
    TRY_ALLOC(fused->parts = arena_copy(&graph->arena, parts, part_count * sizeof(struct node *)));
    fused->part_count = part_count;
    for (size_t index = 0; index < part_count; index++)
        turn_into_part(parts[index]);
    for (size_t index = 0; index < last->output_count; index++) {
        fused->outputs[index] = last->outputs[index];
        if (last->outputs[index])
            last->outputs[index]->producer = fused;
    }
    if (out_node)
        *out_node = fused;
    return add_outside_inputs(fused);
}
