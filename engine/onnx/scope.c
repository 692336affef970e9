#include "engine/onnx/scope.h"

#include "base/array.h"
#include "base/hash.h"
#include "engine/ir/assemble.h"
#include "engine/onnx/limits.h"

struct onnx_binding {
    struct onnx_name *name;
    const struct scope *scope;
    struct value *value;
    struct onnx_binding *shadowed;
    struct onnx_binding *older; /* In the same scope. */
};

struct import {
    struct value *outer;
    struct value *inner;
};

status *lowering_count(struct lowering *lowering, size_t nodes, size_t edges)
{
    lowering->node_count += nodes;
    lowering->edge_count += edges;
    if (lowering->node_count > ONNX_MAX_NODES)
        return TOO_LARGE("with its functions inlined, the model has more than the limit of %d nodes",
                         ONNX_MAX_NODES);
    if (lowering->edge_count > ONNX_MAX_EDGES)
        return TOO_LARGE("the model's nodes have more than the limit of %d inputs, outputs and attributes",
                         ONNX_MAX_EDGES);
    return NULL;
}

void captures_fini(struct captures *captures)
{
    table_fini(&captures->seen);
    free(captures->values);
}

struct scope scope_inside(struct scope *parent)
{
    return (struct scope){
        .lowering = parent->lowering,
        .parent = parent,
        .graph = parent->graph,
        .graph_depth = parent->graph_depth,
        .function_depth = parent->function_depth,
        .root = parent->root,
    };
}

void scope_hide(struct scope *scope)
{
    for (; scope->bindings; scope->bindings = scope->bindings->older)
        scope->bindings->name->binding = scope->bindings->shadowed;
}

void scope_fini(struct scope *scope)
{
    scope_hide(scope);
    table_fini(&scope->imports);
    arena_fini(&scope->arena);
}

bool scope_defines(const struct scope *scope, const struct onnx_name *name)
{
    return name->binding && name->binding->scope == scope;
}

status *scope_define(struct scope *scope, struct onnx_name *name, struct value *value)
{
    struct onnx_binding *binding;

    REQUIRE(!scope_defines(scope, name), "\"%s\" is defined twice", name->text);
    TRY(lowering_count(scope->lowering, 0, 1));
    TRY_ALLOC(binding = ARENA_NEW(&scope->arena, struct onnx_binding, 1));
    *binding = (struct onnx_binding){ name, scope, value, name->binding, scope->bindings };
    name->binding = binding;
    scope->bindings = binding;
    return NULL;
}

static bool is_same(const void *entry, const void *key)
{
    return entry == key;
}

static bool import_matches(const void *entry, const void *key)
{
    return ((const struct import *)entry)->outer == key;
}

static status *add_capture(struct captures *captures, uint64_t hash, struct value *outer)
{
    if (table_find(&captures->seen, hash, is_same, outer))
        return NULL;
    TRY(ARRAY_RESERVE(captures->values, captures->capacity, captures->count + 1));
    captures->values[captures->count++] = outer;
    return table_insert(&captures->seen, hash, outer);
}

status *scope_import(struct scope *scope, struct value *outer, struct value **out_value)
{
    uint64_t hash = hash_bytes(&outer->index, sizeof outer->index);
    struct import *import = table_find(&scope->imports, hash, import_matches, outer);

    if (!import) {
        TRY(lowering_count(scope->lowering, 0, 1));
        TRY_ALLOC(import = ARENA_NEW(&scope->arena, struct import, 1));
        import->outer = outer;
        if (outer->constant) {
            TRY(graph_add_constant(scope->graph, outer->name, outer->constant, &import->inner));
        } else {
            TRY(graph_add_value(scope->graph, outer->name, &import->inner));
            TRY(add_capture(scope->captures, hash, outer));
        }
        TRY(table_insert(&scope->imports, hash, import));
    }
    *out_value = import->inner;
    return NULL;
}

static status *reach(struct scope *scope, const struct onnx_binding *binding, struct value **out_value)
{
    if (scope == binding->scope || !binding->value) {
        *out_value = binding->value;
        return NULL;
    }
    TRY(reach(scope->parent, binding, out_value));
    return scope_import(scope, *out_value, out_value);
}

status *scope_find(struct scope *scope, const struct onnx_name *name, struct value **out_value)
{
    *out_value = NULL;
    if (!name)
        return NULL;
    REQUIRE(name->binding && name->binding->scope->root == scope->root,
            "\"%s\" is no input, initializer or output of a node", name->text);
    return reach(scope, name->binding, out_value);
}

static const struct onnx_attribute *find_attribute(const struct onnx_attributes *attributes,
                                                   const struct onnx_name *name)
{
    for (size_t index = 0; index < attributes->count; index++) {
        if (attributes->items[index].name == name)
            return &attributes->items[index];
    }
    return NULL;
}

const struct onnx_attribute *scope_attribute(const struct scope *scope,
                                             const struct onnx_attribute *attribute)
{
    const struct scope *root = scope->root;

    if (!attribute->reference)
        return attribute;
    if (!root->call)
        return NULL;
    for (size_t index = 0; index < root->call->attributes.count; index++) {
        if (root->call->attributes.items[index].name == attribute->reference && root->arguments[index])
            return root->arguments[index];
    }

    const struct onnx_attribute *fallback =
        find_attribute(&root->call->function->defaults, attribute->reference);

    return fallback && !fallback->reference ? fallback : NULL;
}
