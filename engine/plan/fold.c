#include "engine/plan/fold.h"

#include "engine/plan/planner.h"

/* A load can be cancelled only between nodes. */
#define FOLD_LIMIT_NS 2e9

static status *fold(struct planner *planner, const struct node *node, struct view *out_results)
{
    struct slot **inputs =
        ARENA_NEW(&planner->scratch, struct slot *, node->input_count + node->output_count);

    TRY_ALLOC(inputs);
    struct slot **outputs = inputs + node->input_count;
    for (size_t index = 0; index < node->input_count; index++) {
        if (node->inputs[index])
            TRY(slot_for_constant(planner, node->inputs[index]->constant, &inputs[index]));
    }
    TRY(planner_lower(planner, node, inputs, outputs));
    for (size_t index = 0; index < node->output_count; index++) {
        if (outputs[index])
            TRY(planner_densify(planner, node, &outputs[index]));
    }
    for (size_t index = 0; index < node->output_count; index++) {
        const struct slot *slot = outputs[index];

        if (!slot)
            continue;
        struct buffer *buffer = buffer_ref(slot->at.storage->buffer);
        out_results[index] =
            (struct view){ buffer, (size_t)((char *)slot->tensor.data - (char *)buffer->data),
                           slot->tensor.dtype, slot->tensor.shape };
    }
    return NULL;
}

status *fold_node(const struct node *node, const struct op_env *env, size_t limit_bytes,
                  struct view *out_results)
{
    const struct op *op = node->op;
    struct plan plan = { 0 };
    struct planner planner;

    if (!op->infer || op->prepare || op->impure || node->part_count)
        return UNSUPPORTED("%s cannot be folded", node->kind);
    planner_init(&planner, env, &plan);
    planner.folding = true;
    planner.known_limit_bytes = limit_bytes;
    planner.known_left_bytes = SIZE_MAX;
    planner.known_limit_ns = FOLD_LIMIT_NS;

    status *outcome = fold(&planner, node, out_results);
    planner_fini(&planner);
    arena_fini(&plan.arena);
    return outcome;
}
