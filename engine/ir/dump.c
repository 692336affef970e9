#include "engine/ir/dump.h"

#include "engine/ir/attribute.h"
#include "engine/kernels/map/tensor_number.h"

#include <inttypes.h>

enum {
    INDENT = 4,
    SHOWN_ELEMENTS = 8,
};

static void dump_graph(const struct graph *graph, int depth, struct text *text);

static const char *separator(size_t index)
{
    return index > 0 ? ", " : "";
}

static void dump_constant(const struct constant *constant, struct text *text)
{
    struct tensor tensor = tensor_of_view(&constant->view);

    text_printf(text, "%s%s", dtype_name(tensor.dtype), shape_text(&tensor.shape).text);
    if (tensor_count(&tensor) > SHOWN_ELEMENTS)
        return;
    text_append_string(text, "{");
    for (int64_t index = 0; index < tensor_count(&tensor); index++) {
        if (dtype_is_float(tensor.dtype))
            text_printf(text, "%s%g", separator((size_t)index), tensor_real(&tensor, index));
        else
            text_printf(text, "%s%" PRId64, separator((size_t)index), tensor_int(&tensor, index));
    }
    text_append_string(text, "}");
}

/* An input that is omitted, or that the operator has packed, shows as "_". */
static void dump_values(struct value *const *values, size_t count, struct text *text)
{
    for (size_t index = 0; index < count; index++) {
        text_append_string(text, separator(index));
        if (values[index] && values[index]->constant)
            dump_constant(values[index]->constant, text);
        else
            text_append_printable(text, values[index] ? values[index]->name : "_");
    }
}

static void dump_names(const char *const *names, size_t count, struct text *text)
{
    for (size_t index = 0; index < count; index++) {
        text_append_string(text, separator(index));
        text_append_printable(text, names[index]);
    }
}

static void dump_list(const struct attribute *attribute, struct text *text)
{
    text_append_string(text, "[");
    for (size_t index = 0; attribute->kind == ATTRIBUTE_INTS && index < attribute->ints.count; index++)
        text_printf(text, "%s%" PRId64, separator(index), attribute->ints.items[index]);
    for (size_t index = 0; attribute->kind == ATTRIBUTE_FLOATS && index < attribute->floats.count; index++)
        text_printf(text, "%s%g", separator(index), (double)attribute->floats.items[index]);
    if (attribute->kind == ATTRIBUTE_STRINGS)
        dump_names(attribute->strings.items, attribute->strings.count, text);
    text_append_string(text, "]");
}

static void dump_attribute(const struct attribute *attribute, struct text *text)
{
    if (attribute->kind == ATTRIBUTE_GRAPH || attribute->kind == ATTRIBUTE_OTHER)
        return;
    text_append_string(text, " ");
    text_append_printable(text, attribute->name);
    text_append_string(text, "=");
    if (attribute->kind == ATTRIBUTE_INT)
        text_printf(text, "%" PRId64, attribute->integer);
    else if (attribute->kind == ATTRIBUTE_FLOAT)
        text_printf(text, "%g", (double)attribute->real);
    else if (attribute->kind == ATTRIBUTE_STRING)
        text_append_printable(text, attribute->string);
    else if (attribute->kind == ATTRIBUTE_TENSOR)
        dump_constant(attribute->tensor, text);
    else
        dump_list(attribute, text);
}

static void dump_subgraphs(const struct node *node, int depth, struct text *text)
{
    for (size_t index = 0; index < node->attribute_count; index++) {
        const struct attribute *attribute = &node->attributes[index];

        if (attribute->kind != ATTRIBUTE_GRAPH)
            continue;
        text_printf(text, "%*s", depth * INDENT, "");
        text_append_printable(text, attribute->name);
        text_append_string(text, ":\n");
        dump_graph(node->subgraphs[attribute->subgraph], depth + 1, text);
    }
}

static void dump_node(const struct node *node, int depth, struct text *text)
{
    text_printf(text, "%*s", depth * INDENT, "");
    dump_values(node->outputs, node->output_count, text);
    text_printf(text, " = %s%s%s(", node->domain, node->domain[0] ? "." : "", node->kind);
    dump_values(node->inputs, node->input_count, text);
    text_append_string(text, ")");
    for (size_t index = 0; index < node->attribute_count; index++)
        dump_attribute(&node->attributes[index], text);
    if (node->folded_count > 0)
        text_append_string(text, "  # with ");
    dump_names(node->folded, node->folded_count, text);
    text_append_string(text, "\n");
    for (size_t index = 0; index < node->part_count; index++)
        dump_node(node->parts[index], depth + 1, text);
    dump_subgraphs(node, depth + 1, text);
}

static void dump_graph(const struct graph *graph, int depth, struct text *text)
{
    text_printf(text, "%*sinputs(", depth * INDENT, "");
    dump_values(graph->inputs, graph->input_count, text);
    text_append_string(text, ")\n");
    LIST_FOR_EACH(const struct node, node, &graph->nodes, link)
        dump_node(node, depth, text);
    text_printf(text, "%*soutputs(", depth * INDENT, "");
    dump_values(graph->outputs, graph->output_count, text);
    text_append_string(text, ")\n");
}

void graph_dump(const struct graph *graph, struct text *text)
{
    dump_graph(graph, 0, text);
}
