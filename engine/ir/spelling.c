#include "engine/ir/spelling.h"

#include "engine/ir/attribute.h"

#include <string.h>

enum {
    SPELT_BYTES = 256,
    SPELT_INPUTS = 16,
};

static void spell_number(struct text *text, uint64_t number)
{
    text_append(text, &number, sizeof number);
}

static void spell_bytes(struct text *text, const void *data, size_t bytes)
{
    spell_number(text, bytes);
    if (bytes > 0)
        text_append(text, data, bytes);
}

static void spell_constant(struct text *text, struct constant *constant)
{
    const struct view *view = &constant->view;

    spell_number(text, view->dtype);
    spell_bytes(text, view->shape.dims, (size_t)view->shape.rank * sizeof(int64_t));
    if (view_bytes(view) <= SPELT_BYTES)
        spell_bytes(text, view_data(view), view_bytes(view));
    else
        spell_bytes(text, constant_digest(constant), DIGEST_BYTES);
}

/* False for one that is not worth comparing. */
static bool spell_attribute(struct text *text, const struct attribute *attribute)
{
    spell_bytes(text, attribute->name, strlen(attribute->name));
    spell_number(text, attribute->kind);
    if (attribute->kind == ATTRIBUTE_INT)
        spell_number(text, (uint64_t)attribute->integer);
    else if (attribute->kind == ATTRIBUTE_FLOAT)
        text_append(text, &attribute->real, sizeof attribute->real);
    else if (attribute->kind == ATTRIBUTE_TENSOR)
        spell_constant(text, attribute->tensor);
    else if (attribute->kind == ATTRIBUTE_STRING && strnlen(attribute->string, SPELT_BYTES) < SPELT_BYTES)
        spell_bytes(text, attribute->string, strlen(attribute->string));
    else if (attribute->kind == ATTRIBUTE_INTS && attribute->ints.count * sizeof(int64_t) <= SPELT_BYTES)
        spell_bytes(text, attribute->ints.items, attribute->ints.count * sizeof(int64_t));
    else
        return false;
    return true;
}

bool node_spell(const struct node *node, struct text *text)
{
    if (node->subgraph_count > 0 || node->part_count > 0 || node->input_count > SPELT_INPUTS)
        return false;
    text_truncate(text, 0);
    spell_number(text, (uintptr_t)node->op);
    spell_bytes(text, node->kind, strlen(node->kind));
    spell_number(text, (uint64_t)node->opset);
    spell_number(text, node->input_count);
    for (size_t index = 0; index < node->input_count; index++) {
        struct constant *constant = node_constant(node, index);

        spell_number(text, constant ? 1 : (uintptr_t)node->inputs[index]);
        if (constant)
            spell_constant(text, constant);
    }
    spell_number(text, node->output_count);
    for (size_t index = 0; index < node->output_count; index++)
        text_append_string(text, node->outputs[index] ? "+" : "-");
    for (size_t index = 0; index < node->attribute_count; index++) {
        if (!spell_attribute(text, &node->attributes[index]))
            return false;
    }
    return true;
}
