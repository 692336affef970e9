/* The planner's working state, shared by the files of this folder. */
#pragma once

#include "engine/plan/plan.h"

/* A value while it is planned. Its tensor has data exactly when its content is known. */
struct slot {
    struct tensor tensor;
    struct operand at;
    struct slot *other_form; /* The same value in another layout, from a copy that is already planned. */
};

/* The node being lowered. */
struct lowering {
    struct op_call call;
    struct slot **inputs;
    struct slot **outputs; /* Set early for a view. */
    uint32_t in_place_inputs;
    bool out_of_memory;
};

struct planner {
    const struct op_env *env;
    struct plan *plan;
    struct arena scratch;
    size_t position;
    struct storage *storages; /* In order of their first step. */
    struct storage **last_storage;
    struct lowering *current;

    /* Limits on what is computed now, in place of a step. */
    size_t known_limit_bytes;
    size_t known_left_bytes;
    double known_limit_ns;
    bool only_infers; /* The node at hand needs shapes, but no way to run. */
    bool folding;     /* Results go to buffers, which the planner holds until it ends. */

    /* Reused from node to node. */
    struct tensor *tensors;
    size_t tensor_capacity;
};

void planner_init(struct planner *planner, const struct op_env *env, struct plan *plan);
void planner_fini(struct planner *planner);

/* ---- Slots (slots.c) ---- */

status *slot_for_constant(struct planner *planner, const struct constant *constant, struct slot **out_slot);
status *slot_for_entry(struct planner *planner, const struct key_entry *entry, struct slot **out_slot);

/* Fresh room for `tensor`: filled now by the caller if `known`, else by the next step. */
status *slot_new(struct planner *planner, const struct tensor *tensor, bool known, struct slot **out_slot);
status *storage_new(struct planner *planner, size_t bytes, struct storage **out_storage);

/* ---- Steps (steps.c) ---- */

/* Computes the lowered call now if it can, and else appends it as a step. Fills in the outputs' slots. */
status *planner_emit(struct planner *planner, const struct op *op, struct lowering *lowering);

/* A copy of `from` with the strides and precision of `wanted`. `as_step` forbids computing it now. */
status *planner_copy(struct planner *planner, const struct node *node, struct slot *from,
                     const struct tensor *wanted, bool as_step, struct slot **out_slot);

/* Replaces *slot with a form that is laid out as `wanted`, copying only if there is none yet. */
status *planner_convert(struct planner *planner, const struct node *node, const struct tensor *wanted,
                        struct slot **slot);
status *planner_densify(struct planner *planner, const struct node *node, struct slot **slot);

/* ---- Nodes (lower.c). `inputs` and `outputs` have a place for each of the node's. ---- */

status *planner_accepts(struct planner *planner, const struct node *node, struct slot **inputs,
                        bool *out_accepts);
status *planner_lower(struct planner *planner, const struct node *node, struct slot **inputs,
                      struct slot **outputs);

/* ---- Broadcasts (broadcast.c) ---- */

/* If the node is element-wise, cuts each axis along which an input only repeats down to one element. True
 * if the result must then be broadcast to *out_shape. */
status *planner_narrow_inputs(struct planner *planner, const struct node *node, struct slot **inputs,
                              struct shape *out_shape, bool *out_narrowed);
status *planner_broadcast(struct planner *planner, const struct shape *shape, struct slot **slot);

/* ---- Rows that no output needs (demand.c). It follows the last step, and may reorder the steps. ---- */

status *planner_find_demand(struct planner *planner);

/* ---- The workspace (workspace.c) ---- */

status *planner_lay_out(struct planner *planner);
