/* A quantised activation, such as GELU or Swish between a DequantizeLinear and a QuantizeLinear, is a
 * function of one byte. So its nodes are applied once to all 256 levels, by constant folding, and become a
 * Lookup. */
#include "engine/ir/builder.h"
#include "engine/ops/elementwise/chain.h"
#include "engine/passes/passes.h"

enum {
    LEVELS = 256
};

/* A value whose every element follows from the same element of `bytes`. */
struct function {
    struct value *bytes;
    enum dtype dtype; /* Of `bytes`. */
    struct value *table;
    bool computes; /* It does more than change the scale, which the vector kernels do as fast as a lookup. */
};

/* The type of the bytes that a QuantizeLinear or DequantizeLinear converts with one scale, or DTYPE_NONE. */
static enum dtype byte_type(const struct node *node)
{
    const struct constant *zero = node_constant(node, 2);
    double number;

    if (!(node_is(node, "QuantizeLinear") || node_is(node, "DequantizeLinear")) ||
        !value_scalar(node->inputs[1], &number) || !value_scalar(node_input(node, 2), &number))
        return DTYPE_NONE;
    return dtype_is_8_bit_integer(zero->view.dtype) ? zero->view.dtype : DTYPE_NONE;
}

static status *start_function(struct node *dequantize, struct function *out_function)
{
    SCOPED(constant_unref) struct constant *levels = NULL;
    struct builder builder = builder_at(dequantize);

    TRY(constant_new(byte_type(dequantize), &SHAPE(LEVELS), &levels));
    for (int level = 0; level < LEVELS; level++)
        ((uint8_t *)constant_data(levels))[level] = (uint8_t)level;
    *out_function =
        (struct function){ dequantize->inputs[0], byte_type(dequantize), build_constant(&builder, levels) };
    return builder_finish(&builder);
}

/* Gives the node's inputs with tables in the place of variables, if all are functions of the same bytes. */
static bool match_operands(const struct node *node, const struct function *functions,
                           struct function *out_function, struct value **out_operands)
{
    bool converts = byte_type(node) != DTYPE_NONE;

    /* The copy of a node has the newest opset, and before 11 Clip had attributes for inputs. */
    if (!converts && (!node_can_chain(node) || node->opset < 11 || node->input_count > MAP_MAX_OPERANDS))
        return false;
    *out_function = (struct function){ .computes = !converts };
    for (size_t index = 0; index < node->input_count; index++) {
        struct value *input = out_operands[index] = node->inputs[index];

        if (!input || (input->constant && (converts || input->constant->view.shape.rank == 0)))
            continue;

        const struct function *operand = input->constant ? NULL : &functions[input->index];
        if (!operand || !operand->bytes || (out_function->bytes && out_function->bytes != operand->bytes))
            return false;
        out_function->bytes = operand->bytes;
        out_function->dtype = operand->dtype;
        out_function->computes |= operand->computes;
        out_operands[index] = operand->table;
    }
    return out_function->bytes != NULL;
}

static status *tabulate(struct node *node, struct function *functions)
{
    struct value *operands[MAP_MAX_OPERANDS];
    struct builder builder = builder_at(node);
    struct function function;

    if (node_is(node, "DequantizeLinear") && byte_type(node) && !node_constant(node, 0) &&
        !functions[node->inputs[0]->index].bytes)
        TRY(start_function(node, &functions[node->inputs[0]->index]));
    if (!match_operands(node, functions, &function, operands))
        return NULL;
    function.table = build_node(&builder, node->kind, operands, node->input_count, 1);
    TRY(builder_finish(&builder));
    TRY(node_copy_attributes(builder.last, node));
    functions[node->outputs[0]->index] = function;
    return NULL;
}

static status *replace_with_lookup(struct node *quantize, const struct function *function)
{
    struct builder builder = builder_at(quantize);
    struct value *result = BUILD(&builder, "Lookup", function->bytes, function->table);

    build_set_int(&builder, "from", function->dtype);
    return BUILD_REPLACE(&builder, result);
}

/* The tables that no Lookup comes to read are dropped as dead nodes. */
status *pass_tabulate_bytes(struct graph *graph, const struct op_env *env)
{
    size_t count = graph->value_count;
    SCOPED(free) struct function *functions = calloc(count + 1, sizeof *functions);

    TRY_ALLOC(functions);
    GRAPH_FOR_EACH_NODE(node, graph)
        TRY(tabulate(node, functions));
    GRAPH_FOR_EACH_NODE(node, graph) {
        size_t index = node_is(node, "QuantizeLinear") ? node->outputs[0]->index : count;

        if (index < count && functions[index].computes)
            TRY(replace_with_lookup(node, &functions[index]));
    }
    return NULL;
}
