/* Takes each node through its operator's `infer`, and computes only shape arithmetic. A node that fails, or
 * that has no rule here and needs a run, leaves its outputs unknown, and the walk goes on without them. */
#include "engine/plan/shapes.h"

#include "engine/plan/planner.h"

#include <string.h>

struct walk {
    struct planner planner;
    int variant;
    int64_t made_up_count;
};

static void walk_fini(struct walk *walk)
{
    planner_fini(&walk->planner);
    arena_fini(&walk->planner.plan->arena);
    free(walk->planner.plan->steps);
}

/* From 1 up, so that a cut at any length shows. No two have the same difference or ratio in all variants. */
static int64_t make_up_size(struct walk *walk)
{
    const int64_t variant = walk->variant;

    return 1 + variant * (variant * variant + walk->made_up_count++);
}

static bool is_among(const struct node *node, const char *const *kinds)
{
    while (*kinds && strcmp(node->kind, *kinds) != 0)
        kinds++;
    return *kinds;
}

#define IS_AMONG(node, ...) is_among(node, (const char *const[]){ __VA_ARGS__, NULL })

/* ---- Nodes that need a run. Each output starts as the first input. ---- */

static void set_open(struct walk *walk, struct tensor *output, int64_t rank)
{
    if (rank > SHAPE_MAX_RANK) {
        output->dtype = DTYPE_NONE;
        return;
    }
    output->shape.rank = (int)rank;
    for (int axis = 0; axis < rank; axis++)
        output->shape.dims[axis] = make_up_size(walk);
}

/* An input that decides the shape is not known. */
static void guess_steered(struct walk *walk, const struct node *node, struct slot **inputs,
                          struct tensor *outputs)
{
    const int64_t rank = outputs[0].shape.rank;

    if (IS_AMONG(node, "CumSum", "CumProd"))
        return;
    if (IS_AMONG(node, "Pad", "Resize", "Slice", "Tile", "TopK", "Upsample"))
        set_open(walk, outputs, rank);
    else if (node_is(node, "Range"))
        set_open(walk, outputs, 1);
    else if (IS_AMONG(node, "Reshape", "Expand"))
        set_open(walk, outputs, MAX(tensor_count(&inputs[1]->tensor), node_is(node, "Expand") ? rank : 0));
    else
        outputs[0].dtype = DTYPE_NONE;
    for (size_t index = 1; index < node->output_count; index++)
        outputs[index] = (struct tensor){ .dtype = node_is(node, "TopK") ? DTYPE_I64 : DTYPE_NONE,
                                          .shape = outputs->shape };
}

static status *guess_of_strings(struct walk *walk, const struct node *node, struct slot **inputs,
                                struct tensor *outputs)
{
    struct shape *shape = &outputs[0].shape;

    if (node_is(node, "StringConcat"))
        return shape_broadcast(shape, &inputs[1]->tensor.shape, shape);
    if (node_is(node, "RegexFullMatch")) {
        outputs[0].dtype = DTYPE_BOOL;
    } else if (node_is(node, "StringNormalizer") && shape->rank > 0) {
        shape->dims[shape->rank - 1] = make_up_size(walk);
    } else if (IS_AMONG(node, "StringSplit", "Tokenizer") && shape->rank < SHAPE_MAX_RANK) {
        shape->dims[shape->rank++] = make_up_size(walk);
        for (size_t index = 1; index < node->output_count; index++)
            outputs[index].dtype = DTYPE_I64;
    } else {
        return UNSUPPORTED("it has no rule");
    }
    return NULL;
}

static status *guess_evaluated(struct walk *walk, const struct node *node, struct slot **inputs,
                               struct tensor *outputs)
{
    const struct shape first = outputs[0].shape;

    if (IS_AMONG(node, "Pack", "Unpack", "Ranks"))
        return NULL;
    if (!IS_AMONG(node, "NonZero", "NonMaxSuppression", "UniquePositions"))
        return guess_of_strings(walk, node, inputs, outputs);
    for (size_t index = 0; index < node->output_count; index++) {
        int64_t size = make_up_size(walk);

        outputs[index].dtype = DTYPE_I64;
        outputs[index].shape = node_is(node, "NonZero")           ? SHAPE(MAX(first.rank, 1), size)
                               : node_is(node, "UniquePositions") ? SHAPE(size)
                                                                  : SHAPE(size, 3);
    }
    return NULL;
}

static status *walk_program(struct walk *walk, const struct program *program, struct slot *const *inputs,
                            struct tensor *out_outputs);

/* What its two branches have in common. */
static status *guess_if(struct walk *walk, const struct instruction *instruction, struct slot **inputs,
                        struct tensor *outputs)
{
    const struct node *node = instruction->node;
    struct tensor *results[2];

    for (size_t branch = 0; branch < 2; branch++) {
        const struct program *program = instruction->subprograms[branch];

        TRY_ALLOC(results[branch] =
                      ARENA_NEW(&walk->planner.scratch, struct tensor, program->graph->output_count));
        TRY(walk_program(walk, program, inputs + node->input_count - node->capture_count, results[branch]));
    }
    for (size_t index = 0; index < node->output_count; index++) {
        const struct tensor *other = &results[1][index];
        struct tensor *output = &outputs[index];

        *output = results[0][index];
        if (output->dtype != other->dtype || output->shape.rank != other->shape.rank)
            output->dtype = DTYPE_NONE;
        for (int axis = 0; axis < output->shape.rank; axis++) {
            if (output->shape.dims[axis] != other->shape.dims[axis])
                output->shape.dims[axis] = make_up_size(walk);
        }
    }
    return NULL;
}

/* ---- The walk. A value that is not known has no slot. ---- */

static status *slot_for_shape(struct walk *walk, const struct tensor *tensor, struct slot **out_slot)
{
    if (!tensor->dtype)
        return NULL;
    TRY(shape_check(&tensor->shape));

    struct key_entry entry = { .tensor = tensor_dense(tensor->dtype, &tensor->shape, NULL) };
    return slot_for_entry(&walk->planner, &entry, out_slot);
}

static status *guess(struct walk *walk, const struct instruction *instruction, struct slot **inputs,
                     struct slot **out_slots)
{
    const struct node *node = instruction->node;
    SCOPED(free) struct tensor *outputs = NULL;

    TRY_ALLOC(outputs = calloc(node->output_count, sizeof *outputs));
    for (size_t index = 0; node->input_count && inputs[0] && index < node->output_count; index++)
        outputs[index] = inputs[0]->tensor;
    if (node_is(node, "If"))
        TRY(guess_if(walk, instruction, inputs, outputs));
    else if (node->op->eval)
        TRY(guess_evaluated(walk, node, inputs, outputs));
    else
        guess_steered(walk, node, inputs, outputs);
    for (size_t index = 0; index < node->output_count; index++)
        TRY(slot_for_shape(walk, &outputs[index], &out_slots[index]));
    return NULL;
}

static status *find_slot(struct walk *walk, struct slot **slots, const struct value *value,
                         struct slot **out_slot)
{
    if (value && value->constant && !slots[value->index])
        TRY(slot_for_constant(&walk->planner, value->constant, &slots[value->index]));
    *out_slot = value ? slots[value->index] : NULL;
    return NULL;
}

static status *walk_node(struct walk *walk, const struct instruction *instruction, struct slot **slots,
                         struct slot **inputs)
{
    const struct node *node = instruction->node;
    struct slot **outputs = inputs + node->input_count;
    bool needs_run = node->op->eval;

    memset(outputs, 0, node->output_count * sizeof(struct slot *));
    walk->planner.only_infers = node->op->prepare;
    for (size_t index = 0; index < node->input_count; index++) {
        TRY(find_slot(walk, slots, node->inputs[index], &inputs[index]));
        if (node->inputs[index] && !inputs[index] && !node_is(node, "If"))
            return NULL;
        if (inputs[index] && !inputs[index]->tensor.data) {
            needs_run |= op_inputs_have(node->op->value_inputs, index);
            walk->planner.only_infers |= !op_inputs_have(node->op->shape_inputs, index);
        }
    }
    TRY(needs_run ? guess(walk, instruction, inputs, outputs)
                  : planner_lower(&walk->planner, node, inputs, outputs));
    for (size_t index = 0; index < node->output_count; index++) {
        if (node->outputs[index])
            slots[node->outputs[index]->index] = outputs[index];
    }
    return NULL;
}

static status *walk_program(struct walk *walk, const struct program *program, struct slot *const *inputs,
                            struct tensor *out_outputs)
{
    const struct graph *graph = program->graph;
    SCOPED(free) struct slot **slots = NULL;
    struct slot *slot;

    TRY_ALLOC(slots = calloc(graph->value_count + program->max_operands, sizeof(struct slot *)));
    for (size_t index = 0; index < graph->input_count; index++)
        slots[graph->inputs[index]->index] = inputs[index];
    /* A fused node's parts follow it, and take any shapes. */
    for (size_t position = 0; position < program->count; position++) {
        if (!program->instructions[position].node->part_count)
            status_free(walk_node(walk, &program->instructions[position], slots, slots + graph->value_count));
    }
    for (size_t index = 0; index < graph->output_count; index++) {
        TRY(find_slot(walk, slots, graph->outputs[index], &slot));
        out_outputs[index] = slot ? slot->tensor : (struct tensor){ 0 };
    }
    return NULL;
}

status *program_find_shapes(const struct program *program, const struct tensor *inputs, int variant,
                            struct tensor *out_outputs)
{
    struct plan plan = { .arena.limit_bytes = GIB };
    SCOPED_FINI(walk_fini) struct walk walk = { .variant = variant };
    struct slot **slots;

    planner_init(&walk.planner, program->env, &plan);
    TRY_ALLOC(slots = ARENA_NEW(&walk.planner.scratch, struct slot *, program->graph->input_count));
    for (size_t index = 0; index < program->graph->input_count; index++)
        TRY(slot_for_shape(&walk, &inputs[index], &slots[index]));
    TRY(walk_program(&walk, program, slots, out_outputs));
    for (size_t index = 0; index < program->graph->output_count; index++)
        out_outputs[index].data = NULL;
    return NULL;
}
