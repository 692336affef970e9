/* Gives each intermediate value of a finished list of steps its place in the workspace. */
#include "engine/plan/planner.h"
#include "mem/offsets.h"

static struct storage *final_storage(struct storage *storage)
{
    return storage && storage->moved_to ? storage->moved_to : storage;
}

static bool laid_out_alike(const struct tensor *a, const struct tensor *b)
{
    return tensor_element_bytes(a) == tensor_element_bytes(b) && shape_equal(&a->shape, &b->shape) &&
           tensor_same_strides(a, b);
}

/* Every way in which the step reads the storage must be one that it may overwrite. */
static bool can_overwrite(const struct step *step, size_t step_index, const struct storage *storage)
{
    if (!storage || storage->kind != STORAGE_WORKSPACE || storage->last_step != step_index)
        return false;
    for (size_t index = 0; index < step->call.input_count; index++) {
        const struct operand *operand = &step->operands[index];

        if (final_storage(operand->storage) == storage &&
            (!op_inputs_have(step->in_place_inputs, index) || operand->offset_bytes != 0 ||
             !laid_out_alike(&step->call.inputs[index], &step->call.outputs[0])))
            return false;
    }
    /* Another output could be a view of it. */
    return step->call.output_count == 1;
}

static void overwrite_dead_input(const struct step *step, size_t step_index)
{
    struct storage *output = step->operands[step->call.input_count].storage;

    if (!output || output->kind != STORAGE_WORKSPACE || output->first_step != step_index)
        return;
    for (size_t index = 0; index < MIN(step->call.input_count, 31); index++) {
        struct storage *input = final_storage(step->operands[index].storage);

        if (op_inputs_have(step->in_place_inputs, index) && can_overwrite(step, step_index, input)) {
            output->moved_to = input;
            input->last_step = output->last_step;
            return;
        }
    }
}

static bool needs_room(const struct storage *storage)
{
    return storage->kind == STORAGE_WORKSPACE && !storage->moved_to;
}

status *planner_lay_out(struct planner *planner)
{
    struct plan *plan = planner->plan;
    size_t count = 0;

    for (size_t index = 0; index < plan->step_count; index++) {
        if (plan->steps[index]->in_place_inputs)
            overwrite_dead_input(plan->steps[index], index);
    }
    for (const struct storage *storage = planner->storages; storage; storage = storage->next)
        count += needs_room(storage);

    struct lifetime *blocks = ARENA_NEW(&planner->scratch, struct lifetime, count);
    struct lifetime *block = blocks;
    TRY_ALLOC(blocks);
    for (const struct storage *storage = planner->storages; storage; storage = storage->next) {
        if (needs_room(storage))
            *block++ = (struct lifetime){ storage->bytes, storage->first_step, storage->last_step };
    }
    TRY(offsets_plan(blocks, count, plan->step_count, &plan->workspace_bytes));

    block = blocks;
    for (struct storage *storage = planner->storages; storage; storage = storage->next) {
        if (storage->kind == STORAGE_WORKSPACE)
            storage->place = storage->moved_to ? storage->moved_to->place : block++->offset_bytes;
    }
    return NULL;
}
