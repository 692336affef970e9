#include "engine/onnx/half.h"

#include "engine/ir/assemble.h"

#include <string.h>

enum {
    /* Fewer are just the constants of a formula. */
    LEAST_WEIGHTS = 1024,
    /* How many values are looked at to learn the type that the file gives one. */
    MOST_TRACED = 32,
};

static const char *const type_attributes[] = {
    "to", "dtype", "output_dtype", "output_datatype", "precision", "softmax_precision", "stash_type",
};

bool half_is_most_of(const struct onnx_file *file)
{
    double halves = 0;
    double singles = 0;

    for (size_t index = 0; index < file->tensors.count; index++) {
        const struct onnx_tensor *tensor = file->tensors.items[index];

        if (dtype_is_half(tensor->dtype))
            halves += (double)shape_count(&tensor->shape);
        else if (tensor->dtype == DTYPE_F32)
            singles += (double)shape_count(&tensor->shape);
    }
    return halves >= LEAST_WEIGHTS && halves > singles;
}

status *half_mark_scalars(const struct onnx_file *file)
{
    for (size_t index = 0; index < file->tensors.count; index++) {
        struct onnx_tensor *tensor = file->tensors.items[index];
        struct constant *widened;

        if (!dtype_is_half(tensor->dtype) || tensor->shape.rank != 0 || !tensor->constant)
            continue;
        TRY(onnx_tensor_constant(tensor, &widened));
        widened->was_half = true;
    }
    return NULL;
}

static status *add_cast_node(struct graph *graph, struct value *value, enum dtype dtype,
                             struct node **out_node)
{
    struct node_outline outline = {
        .row = op_table_find("", "Cast", OPSET_MAX),
        .opset = OPSET_MAX,
        .name = value->name,
        .inputs = &value,
        .input_count = 1,
        .output_count = 1,
    };

    if (!outline.row)
        return UNSUPPORTED("it needs the operator Cast");
    TRY(graph_add_node(graph, NULL, &outline, out_node));
    return node_set_int(*out_node, "to", dtype);
}

status *half_add_cast(struct graph *graph, struct value *value, enum dtype dtype, struct value **out_value)
{
    struct node *cast;

    TRY(add_cast_node(graph, value, dtype, &cast));
    TRY(node_add_output(cast, 0, value->name));
    *out_value = cast->outputs[0];
    return NULL;
}

status *half_widen_input(struct graph *graph, enum dtype dtype, struct value **value)
{
    TRY(half_add_cast(graph, *value, DTYPE_F32, value));
    return node_set_int((*value)->producer, "stands_for", dtype);
}

/* How many of a node's first inputs have the type of its result, for the common kinds. */
static size_t count_inputs_alike(const struct node *node)
{
    static const char *const unary[] = { "Identity", "Reshape", "Transpose", "Softmax" };
    static const char *const binary[] = { "Add", "Sub", "Mul", "Div", "MatMul" };

    for (size_t index = 0; index < ARRAY_COUNT(unary); index++) {
        if (node_is(node, unary[index]))
            return 1;
    }
    for (size_t index = 0; index < ARRAY_COUNT(binary); index++) {
        if (node_is(node, binary[index]))
            return 2;
    }
    return 0;
}

/* Whether the file gives a value this type. False where that is not plain to see. */
static bool stands_for(const struct value *value, int64_t dtype, int *budget)
{
    const struct node *node = value ? value->producer : NULL;

    if (!node || --*budget < 0)
        return false;
    for (size_t index = 0; index < count_inputs_alike(node); index++) {
        if (stands_for(node_input(node, index), dtype, budget))
            return true;
    }
    return node_is(node, "Cast") && node_int(node, "stands_for", DTYPE_NONE) == dtype;
}

/* The node keeps its narrow result, and a Cast takes over its output. */
static status *widen_afterwards(struct node *node)
{
    struct value *output = node->outputs[0];
    struct node *cast;

    TRY(node_add_output(node, 0, output->name));
    TRY(add_cast_node(node->graph, node->outputs[0], DTYPE_F32, &cast));
    cast->outputs[0] = output;
    output->producer = cast;
    return node_set_int(cast, "stands_for", node_int(node, "to", DTYPE_NONE));
}

static bool names_half_type(const struct attribute *attribute)
{
    if (attribute->kind != ATTRIBUTE_INT || !dtype_is_half(attribute->integer))
        return false;
    for (size_t index = 0; index < ARRAY_COUNT(type_attributes); index++) {
        if (strcmp(attribute->name, type_attributes[index]) == 0)
            return true;
    }
    return false;
}

status *half_widen_node(struct node *node, bool keep_rounding)
{
    const struct attribute *to = node_attribute(node, "to");
    bool stays_narrow = node_is(node, "BitCast") || (keep_rounding && node_is(node, "Cast"));

    if (stays_narrow && to && names_half_type(to) && node_output(node, 0)) {
        /* A Cast to the type that its input has asks for no rounding, and gets none in ONNX Runtime. */
        if (!node_is(node, "Cast") || !stands_for(node_input(node, 0), to->integer, &(int){ MOST_TRACED }))
            return widen_afterwards(node);
        TRY(node_set_int(node, "stands_for", to->integer));
    }
    for (size_t index = 0; index < node->attribute_count; index++) {
        if (names_half_type(&node->attributes[index]))
            node->attributes[index].integer = DTYPE_F32;
    }
    return NULL;
}

status *half_expose_bits(struct graph *graph)
{
    GRAPH_FOR_EACH_NODE(node, graph) {
        const struct node *cast =
            node_is(node, "BitCast") ? value_producer(node_input(node, 0), "Cast") : NULL;

        if (cast && cast->opset == OPSET_MAX && node_int(cast, "to", 0) == DTYPE_F32)
            TRY(node_set_input(node, 0, node_input(cast, 0)));
    }
    return NULL;
}
