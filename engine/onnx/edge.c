#include "engine/onnx/edge.h"

#include "engine/ir/assemble.h"
#include "engine/onnx/half.h"

static bool is_always_plain(const struct port *port)
{
    return port_is_plain(port) && !port_may_be_omitted(port);
}

static status *add_node(struct graph *graph, const char *kind, size_t index, struct value *fallback,
                        struct value **value)
{
    struct value *inputs[] = { *value, fallback };
    struct node_outline outline = {
        op_table_find(DOMAIN_INTERNAL, kind, OPSET_MAX),
        OPSET_MAX,
        (*value)->name,
        inputs,
        fallback ? 2 : 1,
        1,
    };
    struct node *node;

    TRY(graph_add_node(graph, NULL, &outline, &node));
    TRY(node_add_output(node, 0, (*value)->name));
    *value = node->outputs[0];
    return node_set_int(node, "port", (int64_t)index);
}

status *edge_enter(struct graph *graph, size_t index, struct value *fallback, struct value **value)
{
    const struct port *port = graph->declared_inputs[index];

    REQUIRE(port->dtype, "input \"%s\" has no type", port->name);
    if (!is_always_plain(port))
        return add_node(graph, "Unpack", index, fallback, value);
    return dtype_is_half(port->dtype) ? half_widen_input(graph, port->dtype, value) : NULL;
}

status *edge_leave(struct graph *graph, size_t index, struct value **value)
{
    const struct port *port = graph->declared_outputs[index];

    if (!is_always_plain(port))
        return add_node(graph, "Pack", index, NULL, value);
    return dtype_is_half(port->dtype) ? half_add_cast(graph, *value, port->dtype, value) : NULL;
}
