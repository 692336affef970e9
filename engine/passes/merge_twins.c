/* Common subexpressions: of nodes that compute the same from the same, only the first stays. Exporters
 * repeat shape arithmetic and masks in every layer. */
#include "base/hash.h"
#include "base/table.h"
#include "engine/passes/passes.h"

#include <string.h>

enum {
    /* Each use of a literal is a constant of its own, so small ones compare by content. */
    COMPARED_BYTES = 256
};

/* A node, with all that its results depend on spelt out in bytes. */
struct signature {
    struct node *node;
    const char *bytes;
    size_t length;
};

struct twins {
    struct table seen;
    struct arena arena;
    struct text spelling;
};

static void twins_fini(struct twins *twins)
{
    table_fini(&twins->seen);
    arena_fini(&twins->arena);
    text_fini(&twins->spelling);
}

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

static void spell_constant(struct text *text, const struct constant *constant)
{
    const struct view *view = &constant->view;

    spell_number(text, view->dtype);
    spell_bytes(text, view->shape.dims, (size_t)view->shape.rank * sizeof(int64_t));
    if (view_bytes(view) <= COMPARED_BYTES)
        spell_bytes(text, view_data(view), view_bytes(view));
    else
        spell_number(text, (uintptr_t)view_data(view));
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
    else if (attribute->kind == ATTRIBUTE_STRING &&
             strnlen(attribute->string, COMPARED_BYTES) < COMPARED_BYTES)
        spell_bytes(text, attribute->string, strlen(attribute->string));
    else if (attribute->kind == ATTRIBUTE_INTS && attribute->ints.count * sizeof(int64_t) <= COMPARED_BYTES)
        spell_bytes(text, attribute->ints.items, attribute->ints.count * sizeof(int64_t));
    else
        return false;
    return true;
}

static bool spell_node(struct text *text, const struct node *node)
{
    text_truncate(text, 0);
    spell_number(text, (uintptr_t)node->op);
    spell_bytes(text, node->kind, strlen(node->kind));
    spell_number(text, (uint64_t)node->opset);
    spell_number(text, node->input_count);
    for (size_t index = 0; index < node->input_count; index++) {
        const struct constant *constant = node_constant(node, index);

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

static bool signature_matches(const void *entry, const void *key)
{
    const struct signature *a = entry;
    const struct signature *b = key;

    return a->length == b->length && memcmp(a->bytes, b->bytes, a->length) == 0;
}

/* Finds an earlier twin, or else remembers the node and gives NULL. */
static status *find_twin(struct twins *twins, struct node *node, struct node **out_twin)
{
    /* Past this, a graph is no exporter's, and the rest of it is left as it is. */
    static const size_t remembered_bytes = 64 * MIB;

    *out_twin = NULL;
    if (node->op->impure || node->subgraph_count > 0 || node->part_count > 0 ||
        node->input_count > SHAPE_MAX_RANK || !spell_node(&twins->spelling, node))
        return NULL;
    TRY(text_status(&twins->spelling));

    struct signature own = { node, twins->spelling.data, twins->spelling.length };
    uint64_t hash = hash_bytes(own.bytes, own.length);
    struct signature *found = table_find(&twins->seen, hash, signature_matches, &own);

    if (found)
        *out_twin = found->node;
    if (found || twins->arena.bytes > remembered_bytes)
        return NULL;
    TRY_ALLOC(own.bytes = arena_copy(&twins->arena, own.bytes, own.length));
    TRY_ALLOC(found = arena_copy(&twins->arena, &own, sizeof own));
    return table_insert(&twins->seen, hash, found);
}

status *pass_merge_twins(struct graph *graph, const struct op_env *env)
{
    SCOPED_FINI(twins_fini) struct twins twins = { 0 };

    GRAPH_FOR_EACH_NODE(node, graph) {
        struct node *twin;

        TRY(find_twin(&twins, node, &twin));
        if (!twin)
            continue;
        for (size_t index = 0; index < node->output_count; index++)
            graph_replace_uses(graph, node->outputs[index], twin->outputs[index]);
        graph_remove_node(node);
    }
    return NULL;
}
