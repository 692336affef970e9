/* Walks a program from a key's position for as long as shapes can be known, and makes a plan of it. */
#include "base/array.h"
#include "engine/plan/planner.h"

enum {
    PAGE_SLOTS = 256
};

struct segment {
    struct planner planner;
    const struct program *program;
    /* By the value's index, in pages that are made on first use: a large graph can have many short segments.
     */
    struct slot ***pages;
    struct slot **operands; /* Of the node at hand: its inputs, then its outputs. */
    size_t operand_capacity;
    const struct value **defined;
    size_t defined_count;
    size_t defined_capacity;
};

static void segment_fini(struct segment *segment)
{
    planner_fini(&segment->planner);
    free(segment->pages);
    free(segment->operands);
    free(segment->defined);
}

static status *place_of(struct segment *segment, const struct value *value, struct slot ***out_place)
{
    struct slot ***page = &segment->pages[value->index / PAGE_SLOTS];

    if (!*page)
        TRY_ALLOC(*page = ARENA_NEW(&segment->planner.scratch, struct slot *, PAGE_SLOTS));
    *out_place = *page + value->index % PAGE_SLOTS;
    return NULL;
}

static status *find_slot(struct segment *segment, const struct value *value, struct slot **out_slot)
{
    struct slot **slot;

    TRY(place_of(segment, value, &slot));
    if (!*slot && value->constant)
        TRY(slot_for_constant(&segment->planner, value->constant, slot));
    REQUIRE(*slot, "\"%s\" is a sequence or an empty optional, where a tensor is needed", value->name);
    *out_slot = *slot;
    return NULL;
}

enum verdict {
    LOWERED,
    USE_PARTS,
    NEEDS_RUN, /* The segment ends before the node. */
};

static status *plan_node(struct segment *segment, const struct node *node, enum verdict *out_verdict)
{
    struct planner *planner = &segment->planner;
    struct slot **inputs = segment->operands;
    struct slot **outputs = inputs + node->input_count;
    bool all_known = true;
    bool lacks_value = false;
    bool accepted = true;
    bool narrowed = false;
    struct shape full_shape;

    for (size_t index = 0; index < node->input_count; index++) {
        inputs[index] = NULL;
        if (!node->inputs[index])
            continue;
        TRY(find_slot(segment, node->inputs[index], &inputs[index]));
        all_known &= inputs[index]->tensor.data != NULL;
        lacks_value |= !inputs[index]->tensor.data && op_inputs_have(node->op->value_inputs, index);
    }
    /* The first node's values are in the key, unless they are too large, which lowering reports. */
    *out_verdict = NEEDS_RUN;
    if (lacks_value && planner->position != planner->plan->key.position)
        return NULL;

    *out_verdict = USE_PARTS;
    if (planner->env->optimize)
        TRY(planner_narrow_inputs(planner, node, inputs, &full_shape, &narrowed));
    if (node->part_count)
        TRY(planner_accepts(planner, node, inputs, &accepted));
    if (!accepted || (node->part_count && all_known))
        return NULL;

    *out_verdict = LOWERED;
    TRY(planner_lower(planner, node, inputs, outputs));
    if (narrowed)
        TRY(planner_broadcast(planner, &full_shape, &outputs[0]));
    TRY(ARRAY_RESERVE(segment->defined, segment->defined_capacity,
                      segment->defined_count + node->output_count));
    for (size_t index = 0; index < node->output_count; index++) {
        struct slot **place;

        if (!node->outputs[index])
            continue;
        TRY(place_of(segment, node->outputs[index], &place));
        *place = outputs[index];
        segment->defined[segment->defined_count++] = node->outputs[index];
    }
    return NULL;
}

static status *plan_nodes(struct segment *segment)
{
    const struct program *program = segment->program;
    size_t *position = &segment->planner.position;
    size_t limit = segment->planner.plan->key.limit ?: program->count;
    size_t prefetched = 0;

    while (*position < limit && !program->instructions[*position].node->op->eval) {
        const struct instruction *instruction = &program->instructions[*position];
        enum verdict verdict = NEEDS_RUN;

        prefetch_ahead(&program->prefetch, instruction->first_line, &prefetched);
        TRY(ARRAY_RESERVE(segment->operands, segment->operand_capacity,
                          instruction->node->input_count + instruction->node->output_count + 1));
        TRY(node_context(plan_node(segment, instruction->node, &verdict), instruction->node));
        if (verdict == NEEDS_RUN)
            break;
        *position = verdict == LOWERED ? instruction->end : *position + 1;
    }
    return NULL;
}

/* Moves a storage out of the workspace, into a buffer of its own. */
static status *add_buffer(struct plan *plan, struct storage *storage, struct result_buffer buffer)
{
    TRY(ARRAY_RESERVE(plan->buffers, plan->buffer_capacity, plan->buffer_count + 1));
    storage->kind = STORAGE_RESULT;
    storage->place = plan->buffer_count;
    plan->buffers[plan->buffer_count++] = buffer;
    return NULL;
}

static status *copy_dense(struct segment *segment, const struct value *value, struct slot **slot)
{
    struct tensor wanted = tensor_dense((*slot)->tensor.dtype, &(*slot)->tensor.shape, NULL);

    return planner_copy(&segment->planner, value->producer, *slot, &wanted, true, slot);
}

static status *keep_result(struct segment *segment, const struct value *value)
{
    struct plan *plan = segment->planner.plan;
    struct slot *slot;

    TRY(find_slot(segment, value, &slot));
    TRY(planner_densify(&segment->planner, value->producer, &slot));
    /* What the planner computed goes with the plan, which the result may outlive. */
    if (slot->at.storage->kind == STORAGE_KNOWN && !slot->at.storage->buffer)
        TRY(copy_dense(segment, value, &slot));

    struct storage *storage = slot->at.storage;
    if (storage->kind == STORAGE_WORKSPACE || tensor_count(&slot->tensor) == 0)
        TRY(add_buffer(plan, storage, (struct result_buffer){ storage->bytes, NOT_AN_OUTPUT }));
    TRY(ARRAY_RESERVE(plan->results, plan->result_capacity, plan->result_count + 1));
    plan->results[plan->result_count++] =
        (struct live_result){ value, slot->at, slot->tensor.dtype, slot->tensor.shape };
    return NULL;
}

/* Has the step that makes an output write it where the caller wants it, and copies only otherwise. */
static status *deliver_output(struct segment *segment, size_t index)
{
    const struct value *value = segment->program->graph->outputs[index];
    struct plan *plan = segment->planner.plan;
    struct slot *slot;

    TRY(find_slot(segment, value, &slot));

    const struct storage *storage = slot->at.storage;
    size_t bytes = shape_bytes(&slot->tensor.shape, slot->tensor.dtype);
    bool plain = !slot->tensor.is_bf16 && tensor_is_dense(&slot->tensor);
    if (!plain || storage->kind != STORAGE_WORKSPACE || storage->stays_private || storage->bytes != bytes) {
        plan->copied_bytes += plain ? bytes : 0;
        TRY(copy_dense(segment, value, &slot));
    }
    return add_buffer(
        plan, slot->at.storage,
        (struct result_buffer){ bytes, (ptrdiff_t)index, slot->tensor.dtype, slot->tensor.shape });
}

static status *plan_results(struct segment *segment)
{
    const struct program *program = segment->program;
    struct plan *plan = segment->planner.plan;

    plan->end = segment->planner.position;
    plan->delivers = program->delivers && plan->end == program->count;
    for (size_t index = 0; plan->delivers && index < program->graph->output_count; index++)
        TRY_CONTEXT(deliver_output(segment, index), "output %zu", index);
    for (size_t index = 0; !plan->delivers && index < segment->defined_count; index++) {
        if (program_reads_from(program, segment->defined[index], plan->end))
            TRY(keep_result(segment, segment->defined[index]));
    }
    return NULL;
}

static status *plan_segment(struct plan *plan)
{
    const struct program *program = plan->key.program;
    SCOPED_FINI(segment_fini) struct segment segment = { .program = program };
    struct key_entry entry;

    planner_init(&segment.planner, program->env, plan);
    segment.planner.position = plan->key.position;
    TRY_ALLOC(segment.pages = calloc(program->graph->value_count / PAGE_SLOTS + 1, sizeof *segment.pages));
    for (size_t cursor = 0; plan_key_next(&plan->key, &cursor, &entry);) {
        struct slot **place;

        TRY(place_of(&segment, entry.value, &place));
        if (!*place)
            TRY(slot_for_entry(&segment.planner, &entry, place));
    }
    TRY(plan_nodes(&segment));
    TRY(plan_results(&segment));
    plan->max_operands = program->max_operands;
    if (program->env->optimize)
        TRY(planner_find_demand(&segment.planner));
    return planner_lay_out(&segment.planner);
}

status *plan_build_take(struct plan_key *key, struct plan **out_plan)
{
    SCOPED(plan_unref) struct plan *plan = calloc(1, sizeof *plan);

    TRY_ALLOC(plan);
    plan->references = 1;
    plan->key = *key;
    key->entries = (struct text){ 0 };
    /* A graph can be small and its plan huge, when many nodes have thousands of operands. */
    plan->arena.limit_bytes = GIB;
    TRY(plan_segment(plan));
    plan->bytes = sizeof *plan + plan->key.entries.capacity + plan->arena.bytes +
                  plan->step_capacity * sizeof(struct step *) +
                  plan->buffer_capacity * sizeof *plan->buffers +
                  plan->result_capacity * sizeof *plan->results;
    *out_plan = TAKE(plan);
    return NULL;
}

void plan_unref(struct plan *plan)
{
    if (!plan || atomic_fetch_sub_explicit(&plan->references, 1, memory_order_acq_rel) != 1)
        return;
    plan_key_fini(&plan->key);
    arena_fini(&plan->arena);
    free(plan->steps);
    free(plan->buffers);
    free(plan->results);
    free(plan);
}
