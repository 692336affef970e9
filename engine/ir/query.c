#include "engine/ir/graph.h"
#include "engine/kernels/map/tensor_number.h"

#include <string.h>

bool node_is(const struct node *node, const char *kind)
{
    return node && strcmp(node->kind, kind) == 0 &&
           (node->domain[0] == '\0' || strcmp(node->domain, DOMAIN_INTERNAL) == 0);
}

struct value *node_input(const struct node *node, size_t index)
{
    return node && index < node->input_count ? node->inputs[index] : NULL;
}

struct value *node_output(const struct node *node, size_t index)
{
    return node && index < node->output_count ? node->outputs[index] : NULL;
}

struct constant *node_constant(const struct node *node, size_t index)
{
    const struct value *value = node_input(node, index);

    return value ? value->constant : NULL;
}

struct value *node_other_input(const struct node *node, const struct value *value)
{
    if (!node || !value || node->input_count != 2)
        return NULL;
    if (node->inputs[0] == value)
        return node->inputs[1];
    return node->inputs[1] == value ? node->inputs[0] : NULL;
}

struct node *value_producer(const struct value *value, const char *kind)
{
    return value && node_is(value->producer, kind) ? value->producer : NULL;
}

size_t value_use_count(const struct value *value)
{
    return value ? value->node_uses + value->output_uses : 0;
}

bool value_is_read(const struct value *value)
{
    return value && value_use_count(value) + value->part_uses > 0;
}

struct node *value_sole_consumer(const struct value *value)
{
    if (!value || value->node_uses != 1 || value->output_uses > 0)
        return NULL;
    return LIST_FIRST(&value->uses, struct use, link)->node;
}

bool value_scalar(const struct value *value, double *out_number)
{
    if (!value || !value->constant || value->constant->view.dtype == DTYPE_STRING ||
        shape_count(&value->constant->view.shape) != 1)
        return false;

    struct tensor tensor = tensor_of_view(&value->constant->view);

    *out_number = tensor_real(&tensor, 0);
    return true;
}
