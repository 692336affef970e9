/* Takes one node through its operator's `infer` and `lower`, and serves what those ask for. */
#include "base/array.h"
#include "engine/methods/method.h"
#include "engine/plan/planner.h"

#include <string.h>

struct arena *op_arena(struct op_call *call)
{
    return &call->planner->plan->arena;
}

void *op_allocate(struct op_call *call, size_t count, size_t item_bytes)
{
    return arena_alloc(op_arena(call), count, item_bytes);
}

void *op_new_state(struct op_call *call, size_t bytes)
{
    void *state = op_allocate(call, 1, bytes);

    call->state = state;
    return state;
}

status *op_add_method(struct op_call *call, struct method_plan *plan)
{
    const struct method *method = plan->filter.method;

    plan->implementation = method->name;
    TRY(method->plan(plan, call->env, op_arena(call)));

    int64_t units = grid_units(&plan->grid);
    op_add_phase(call, OP_PARALLEL, units, plan->cost_ns / (double)units);
    call->phases[call->phase_count - 1].grain = plan->grain ?: plan->grid.slices;
    call->scratch_bytes = plan->scratch_bytes;
    call->implementation = plan->implementation;
    call->backend = method->backend;
    return NULL;
}

status *op_run_method(const struct method_job *job, const struct op_work *work)
{
    struct unit_range range = {
        .begin = work->begin, .end = work->end, .scratch = work->scratch, .resumes = work->resumes
    };

    return job->plan->filter.method->run(job, range);
}

void op_view(struct op_call *call, size_t output, size_t input, int64_t offset)
{
    struct lowering *lowering = call->planner->current;
    const struct slot *source = lowering->inputs[input];
    struct tensor *tensor = &call->outputs[output];

    tensor->is_bf16 = source->tensor.is_bf16;
    if (!tensor->dtype || tensor_count(tensor) == 0)
        return;
    struct slot *view = ARENA_NEW(&call->planner->scratch, struct slot, 1);
    if (!view) {
        lowering->out_of_memory = true;
        return;
    }
    *view = (struct slot){ *tensor, source->at };
    view->at.offset_bytes += offset * (int64_t)tensor_element_bytes(&source->tensor);
    view->tensor.data = source->tensor.data ? tensor_at(&source->tensor, offset) : NULL;
    lowering->outputs[output] = view;
}

status *op_require_layout(struct op_call *call, size_t input, const struct tensor *wanted)
{
    struct slot **slot = &call->planner->current->inputs[input];
    struct tensor layout = *wanted;

    TRY(planner_convert(call->planner, call->node, &layout, slot));
    call->inputs[input] = (*slot)->tensor;
    /* They can still differ along axes of size 1. */
    memcpy(call->inputs[input].strides, layout.strides, sizeof layout.strides);
    return NULL;
}

status *op_require_dense(struct op_call *call, size_t input)
{
    struct tensor wanted = call->inputs[input];

    tensor_set_dense(&wanted);
    return op_require_layout(call, input, &wanted);
}

void op_allow_in_place(struct op_call *call, size_t input)
{
    if (input < 31)
        call->planner->current->in_place_inputs |= OP_INPUT(input);
}

static status *begin_call(struct planner *planner, const struct node *node, struct slot **inputs,
                          struct op_call *out_call)
{
    size_t operand_count = node->input_count + node->output_count;

    TRY(ARRAY_RESERVE(planner->tensors, planner->tensor_capacity, operand_count));
    *out_call = (struct op_call){ node,
                                  node->params,
                                  planner->env,
                                  planner->tensors,
                                  node->input_count,
                                  planner->tensors + node->input_count,
                                  node->output_count,
                                  .planner = planner };
    for (size_t index = 0; index < operand_count; index++) {
        const struct slot *slot = index < node->input_count ? inputs[index] : NULL;

        planner->tensors[index] = slot ? slot->tensor : (struct tensor){ 0 };
    }
    return NULL;
}

status *planner_accepts(struct planner *planner, const struct node *node, struct slot **inputs,
                        bool *out_accepts)
{
    struct op_call call;

    TRY(begin_call(planner, node, inputs, &call));
    *out_accepts = false;
    for (size_t index = 0; index < call.input_count; index++) {
        if (call.inputs[index].dtype == DTYPE_STRING && !op_inputs_have(node->op->string_inputs, index))
            return NULL;
    }
    *out_accepts = !node->op->accepts || node->op->accepts(&call);
    return NULL;
}

static status *make_private(struct op_call *call, size_t index)
{
    struct slot **slot = &call->planner->current->inputs[index];

    if ((*slot)->at.storage->kind == STORAGE_LIVE) {
        struct tensor wanted = (*slot)->tensor;

        tensor_set_dense(&wanted);
        TRY(planner_copy(call->planner, call->node, *slot, &wanted, true, slot));
        call->inputs[index] = (*slot)->tensor;
    }
    (*slot)->at.storage->stays_private = true;
    return NULL;
}

/* Brings an input into a form that the operator has said it takes. */
static status *adapt_input(const struct op *op, struct op_call *call, size_t index)
{
    struct tensor wanted = call->inputs[index];
    bool takes_strides = op_inputs_have(op->strided_inputs, index);
    bool widens = wanted.is_bf16 && !op_inputs_have(op->bf16_inputs, index);

    if (dtype_is_small(wanted.dtype) && !op_inputs_have(op->small_inputs, index))
        return UNSUPPORTED("input %zu is of type %s, which must be cast or dequantised first", index,
                           dtype_name(wanted.dtype));
    REQUIRE(wanted.dtype != DTYPE_STRING || op_inputs_have(op->string_inputs, index),
            "input %zu cannot be of type string", index);
    if (widens || !takes_strides) {
        if (takes_strides)
            tensor_set_order_like(&wanted, &call->inputs[index]);
        else
            tensor_set_dense(&wanted);
        wanted.is_bf16 &= !widens;
        TRY(op_require_layout(call, index, &wanted));
    }
    if (op_inputs_have(op->value_inputs, index) && !call->inputs[index].data)
        return TOO_LARGE("input %zu decides a shape, and is above the limit of %s for that", index,
                         bytes_text(STEERING_MAX_BYTES).text);
    return op_inputs_have(op->private_inputs, index) ? make_private(call, index) : NULL;
}

static status *check_outputs(const struct op *op, struct op_call *call, bool *out_all_empty)
{
    *out_all_empty = true;
    for (size_t index = 0; index < call->output_count; index++) {
        struct tensor *output = op_output(call, index);

        if (!output)
            continue;
        if (!dtype_size(output->dtype) ||
            (output->dtype == DTYPE_STRING && !op->string_inputs && !op->string_outputs))
            return UNSUPPORTED("output %zu would be of type %s", index, dtype_name(output->dtype));
        TRY_CONTEXT(shape_check(&output->shape), "output %zu", index);
        tensor_set_dense(output);
        output->data = NULL;
        *out_all_empty &= tensor_count(output) == 0;
    }
    return NULL;
}

static status *lower_current(struct planner *planner, struct lowering *lowering)
{
    struct op_call *call = &lowering->call;
    const struct op *op = call->node->op;
    bool all_empty;

    if (op->stand_in)
        op = op->stand_in(call) ?: op;
    /* Inputs past the operator's own are there only for its parts. */
    call->input_count = MIN(call->input_count, op->max_inputs);
    for (size_t index = 0; index < call->input_count; index++) {
        if (lowering->inputs[index] && !op_inputs_have(op->shape_inputs, index))
            TRY(adapt_input(op, call, index));
    }
    TRY(op->infer(call));
    TRY(check_outputs(op, call, &all_empty));
    if (op->lower && !all_empty && !planner->only_infers)
        TRY(op->lower(call));
    if (lowering->out_of_memory)
        return status_no_memory();
    return planner_emit(planner, op, lowering);
}

status *planner_lower(struct planner *planner, const struct node *node, struct slot **inputs,
                      struct slot **outputs)
{
    struct lowering lowering = { .inputs = inputs, .outputs = outputs };

    memset(outputs, 0, node->output_count * sizeof(struct slot *));
    TRY(begin_call(planner, node, inputs, &lowering.call));
    planner->current = &lowering;
    status *outcome = lower_current(planner, &lowering);
    planner->current = NULL;
    return outcome;
}
