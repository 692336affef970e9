#include "engine/plan/row_rules.h"

#include "engine/kernels/copy/copy.h"
#include "engine/ops/attention/attend.h"
#include "engine/ops/elementwise/chain.h"
#include "engine/ops/indexing/index.h"
#include "engine/ops/norm/softmax.h"
#include "engine/ops/product/dense.h"

#define FIRST_INPUT .inputs = OP_INPUT(0)
#define NORM                                          \
    {                                                 \
        SKIP_ROWS, OP_ALL_INPUTS, .starts_rows = true \
    }
#define PRODUCT                                                                                 \
    {                                                                                           \
        SKIP_PRODUCT, OP_INPUT(DENSE_ROWS) | OP_INPUT(DENSE_RESIDUAL), .mixes_last_axis = true, \
                                                                       .starts_rows = true      \
    }

static const struct {
    const char *kind;
    struct row_rule rule;
} rules[] = {
    { "Dense", PRODUCT },
    { "DenseAdd", PRODUCT },
    { "BlockDense", PRODUCT },
    { "Attend", { SKIP_ATTENTION, OP_INPUT(ATTEND_QUERIES), .mixes_last_axis = true } },
    { "LayerNorm", NORM },
    { "LayerNormalization", NORM },
    { "RmsNorm", NORM },
    { "RMSNormalization", NORM },
    { "Concat", { SKIP_NOTHING, OP_ALL_INPUTS } },
    { "RotaryEmbedding", { SKIP_NOTHING, FIRST_INPUT, .mixes_last_axis = true } },
    { "DynamicQuantizeLinear", { SKIP_NOTHING, FIRST_INPUT, .takes_scale = true } },
    { "QuantizeLinear", { SKIP_NOTHING, FIRST_INPUT } },
    { "DequantizeLinear", { SKIP_NOTHING, FIRST_INPUT } },
};

static bool is_elementwise(const struct step *step)
{
    return step->op != &op_copy && node_maps_elements(step->call.node);
}

/* With its axes kept, a reduction across tokens shows as maps that disagree. */
static bool is_reduction(const struct op_call *call)
{
    return strncmp(call->node->kind, "Reduce", strlen("Reduce")) == 0 &&
           call->inputs[0].shape.rank == call->outputs[0].shape.rank;
}

bool row_rule_find(const struct step *step, struct row_rule *out_rule)
{
    const struct op_call *call = &step->call;
    const struct node *node = call->node;

    if (step->op == &op_copy)
        *out_rule =
            (struct row_rule){ SKIP_TILES, FIRST_INPUT, .walk = &((const struct copy *)call->state)->walk };
    else if (is_elementwise(step))
        *out_rule = (struct row_rule){ SKIP_TILES, OP_ALL_INPUTS,
                                       .walk = &((const struct map_program_run *)call->state)->walk };
    else if (node_is(node, "Gather") && step->operands[0].storage->kind == STORAGE_KNOWN)
        *out_rule = (struct row_rule){ SKIP_ROWS, .starts_rows = true };
    else if (is_reduction(call))
        *out_rule = (struct row_rule){ SKIP_NOTHING, FIRST_INPUT };
    else if (node_is(node, "Softmax") && softmax_is_along_last_axis(node, call->inputs[0].shape.rank))
        *out_rule = (struct row_rule){ SKIP_NOTHING, FIRST_INPUT, .mixes_last_axis = true };
    else
        for (size_t index = 0;; index++) {
            if (index == ARRAY_COUNT(rules))
                return false;
            if (strcmp(node->kind, rules[index].kind) == 0) {
                *out_rule = rules[index].rule;
                break;
            }
        }
    /* A norm of long rows has pieces for its units. */
    return out_rule->skipping != SKIP_ROWS || call->phase_count == 1;
}

bool step_picks(const struct step *step)
{
    const struct node *node = step->call.node;

    return step->op != &op_copy &&
           (node_is(node, "Gather") || node_is(node, "GatherND") || node_is(node, "GatherElements"));
}

/* Holds an axis at the index that is `offset` places into `indices`. */
static bool fix_axis(struct token_map *map, const struct shape *shape, int axis, const struct tensor *indices,
                     int64_t offset)
{
    int64_t index = 0;

    if (!status_consume(read_index(indices, offset, shape->dims[axis], &index)))
        return false;
    map->first += index * map->steps[axis];
    map->steps[axis] = 0;
    return true;
}

/* Holds the first `rank` axes at the `index`th position of `dims`. */
static void fix_leading_axes(struct token_map *map, const int64_t *dims, int rank, int64_t index)
{
    map->first += strided_offset(dims, map->steps, rank, index);
    memset(map->steps, 0, (size_t)rank * sizeof *map->steps);
}

void picks_mark(const struct op_call *call, const struct token_map *map, const struct tensor *indices,
                uint8_t *flags)
{
    const struct shape *data = &call->inputs[0].shape;
    bool by_tuples = node_is(call->node, "GatherND");
    bool by_elements = node_is(call->node, "GatherElements");
    int64_t depth = by_tuples ? tensor_dim_from_end(indices, 1) : 1;
    int64_t axis = node_int(call->node, by_tuples ? "batch_dims" : "axis", 0);
    int first = (int)(axis < 0 ? axis + data->rank : axis);

    for (int64_t offset = 0; offset < tensor_count(indices); offset += depth) {
        struct token_map picked = *map;
        bool is_valid = true;

        for (int part = 0; part < depth; part++)
            is_valid &= fix_axis(&picked, data, first + part, indices, offset + part);
        if (by_tuples)
            fix_leading_axes(&picked, data->dims, first,
                             offset / shape_product(&indices->shape, first, indices->shape.rank));
        if (by_elements)
            fix_leading_axes(&picked, indices->shape.dims, data->rank, offset);
        if (is_valid)
            token_map_mark(&picked, data, TOKEN_NEEDED, flags);
    }
}

/* The nodes of an element-wise step. */
struct formula {
    const struct step *step;
    const struct node *const *parts;
    size_t count;
};

static const struct node *sole_reader(const struct formula *formula, const struct value *value)
{
    const struct node *reader = NULL;

    for (size_t part = 0; part < formula->count; part++) {
        for (size_t index = 0; index < formula->parts[part]->input_count; index++) {
            if (formula->parts[part]->inputs[index] != value)
                continue;
            if (reader)
                return NULL;
            reader = formula->parts[part];
        }
    }
    return reader;
}

static bool is_zero(const struct value *value)
{
    double number = 1;

    return value_scalar(value, &number) && number == 0;
}

/* Follows a gate back to an input of the step. A cast can turn a number into zero, but zero into no other. */
static bool trace_gate(const struct formula *formula, const struct value *value, struct gate *gate)
{
    const struct op_call *call = &formula->step->call;

    for (size_t index = formula->count; index-- > 0;) {
        const struct node *part = formula->parts[index];

        if (part->outputs[0] != value)
            continue;
        if (node_is(part, "Not") || (node_is(part, "Equal") && is_zero(part->inputs[1])))
            gate->open_at_zero = !gate->open_at_zero;
        else if (!node_is(part, "Cast") || (gate->open_at_zero && node_int(part, "to", 0) != DTYPE_BOOL))
            return false;
        value = part->inputs[0];
    }
    for (gate->input = 0; gate->input < call->input_count; gate->input++) {
        if (call->node->inputs[gate->input] == value)
            return true;
    }
    return false;
}

bool gate_find(const struct step *step, size_t input, struct gate *out_gate)
{
    const struct node *node = step->call.node;
    struct formula formula = { step, &step->call.node, 1 };

    if (!is_elementwise(step))
        return false;
    if (node->part_count)
        formula = (struct formula){ step, (const struct node *const *)node->parts, node->part_count };
    for (const struct value *value = node->inputs[input];;) {
        const struct node *reader = sole_reader(&formula, value);

        if (node_is(reader, "Where") && reader->inputs[0] != value) {
            out_gate->open_at_zero = reader->inputs[2] == value;
            return trace_gate(&formula, reader->inputs[0], out_gate);
        }
        if (node_is(reader, "Mul")) {
            out_gate->open_at_zero = false;
            return trace_gate(&formula, node_other_input(reader, value), out_gate);
        }
        /* Others could turn the zero into an infinity, which no factor hides. */
        if (!node_is(reader, "Add") && !node_is(reader, "Sub") && !node_is(reader, "Cast"))
            return false;
        value = reader->outputs[0];
    }
}
