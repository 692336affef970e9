#include "engine/ir/attribute.h"

#include "base/text.h"

#include <string.h>

static struct attribute *find(const struct node *node, const char *name)
{
    for (size_t index = 0; node && index < node->attribute_count; index++) {
        if (strcmp(node->attributes[index].name, name) == 0)
            return &node->attributes[index];
    }
    return NULL;
}

static const struct attribute *find_as(const struct node *node, const char *name, enum attribute_kind kind)
{
    struct attribute *attribute = find(node, name);

    if (!attribute || attribute->kind == kind)
        return attribute;
    attribute->misread = true;
    return NULL;
}

const struct attribute *node_attribute(const struct node *node, const char *name)
{
    return find(node, name);
}

int64_t node_int(const struct node *node, const char *name, int64_t fallback)
{
    const struct attribute *attribute = find_as(node, name, ATTRIBUTE_INT);

    return attribute ? attribute->integer : fallback;
}

float node_float(const struct node *node, const char *name, float fallback)
{
    const struct attribute *attribute = find_as(node, name, ATTRIBUTE_FLOAT);

    return attribute ? attribute->real : fallback;
}

const char *node_string(const struct node *node, const char *name, const char *fallback)
{
    const struct attribute *attribute = find_as(node, name, ATTRIBUTE_STRING);

    return attribute ? attribute->string : fallback;
}

struct constant *node_tensor(const struct node *node, const char *name)
{
    const struct attribute *attribute = find_as(node, name, ATTRIBUTE_TENSOR);

    return attribute ? attribute->tensor : NULL;
}

struct ints node_ints(const struct node *node, const char *name)
{
    const struct attribute *attribute = find_as(node, name, ATTRIBUTE_INTS);

    return attribute ? attribute->ints : (struct ints){ 0 };
}

struct floats node_floats(const struct node *node, const char *name)
{
    const struct attribute *attribute = find_as(node, name, ATTRIBUTE_FLOATS);

    return attribute ? attribute->floats : (struct floats){ 0 };
}

struct strings node_strings(const struct node *node, const char *name)
{
    const struct attribute *attribute = find_as(node, name, ATTRIBUTE_STRINGS);

    return attribute ? attribute->strings : (struct strings){ 0 };
}

status *node_choice(const struct node *node, const char *name, const char *const *choices, int *out_choice)
{
    const char *given = node_string(node, name, choices[0]);
    SCOPED_FINI(text_fini) struct text list = { 0 };

    for (int index = 0; choices[index]; index++) {
        if (strcmp(given, choices[index]) == 0) {
            *out_choice = index;
            return NULL;
        }
    }
    for (int index = 0; choices[index]; index++)
        text_printf(&list, "%s%s", index ? ", " : "", choices[index]);
    return INVALID("attribute \"%s\" is \"%s\", expected one of %s", name, given, text_string(&list));
}

bool node_constant_ints(const struct node *node, const char *name, size_t input, struct ints *out_ints)
{
    const struct constant *constant = node_constant(node, input);

    *out_ints = (struct ints){ 0 };
    if (!node_input(node, input)) {
        const struct attribute *attribute = find(node, name);

        if (attribute && attribute->kind == ATTRIBUTE_INTS)
            *out_ints = attribute->ints;
        return node && (!attribute || attribute->kind == ATTRIBUTE_INTS);
    }
    if (!constant || constant->view.dtype != DTYPE_I64 || constant->view.shape.rank > 1)
        return false;
    *out_ints = (struct ints){ constant_data(constant), (size_t)shape_count(&constant->view.shape) };
    return true;
}

/* What `attribute` points to, its name apart, already lives as long as the graph. */
static status *set(struct node *node, struct attribute attribute)
{
    struct arena *arena = &node->graph->arena;
    struct attribute *place = find(node, attribute.name);

    TRY_ALLOC(attribute.name = arena_string(arena, attribute.name, strlen(attribute.name)));
    if (!place) {
        struct attribute *attributes;

        TRY_ALLOC(attributes = ARENA_NEW(arena, struct attribute, node->attribute_count + 1));
        for (size_t index = 0; index < node->attribute_count; index++)
            attributes[index] = node->attributes[index];
        node->attributes = attributes;
        place = &attributes[node->attribute_count++];
    }
    *place = attribute;
    place->misread = false;
    node->changed = true;
    return NULL;
}

status *node_set_int(struct node *node, const char *name, int64_t value)
{
    return set(node, (struct attribute){ .name = name, .kind = ATTRIBUTE_INT, .integer = value });
}

status *node_set_float(struct node *node, const char *name, float value)
{
    return set(node, (struct attribute){ .name = name, .kind = ATTRIBUTE_FLOAT, .real = value });
}

status *node_set_string(struct node *node, const char *name, const char *value)
{
    TRY_ALLOC(value = arena_string(&node->graph->arena, value, strlen(value)));
    return set(node, (struct attribute){ .name = name, .kind = ATTRIBUTE_STRING, .string = value });
}

status *node_set_ints(struct node *node, const char *name, struct ints value)
{
    TRY_ALLOC(value.items = arena_copy(&node->graph->arena, value.items, value.count * sizeof(int64_t)));
    return set(node, (struct attribute){ .name = name, .kind = ATTRIBUTE_INTS, .ints = value });
}

status *node_copy_attributes(struct node *node, const struct node *from)
{
    for (size_t index = 0; index < from->attribute_count; index++) {
        if (from->attributes[index].kind != ATTRIBUTE_GRAPH)
            TRY(set(node, from->attributes[index]));
    }
    return NULL;
}
