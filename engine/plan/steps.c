#include "base/array.h"
#include "engine/ir/work.h"
#include "engine/plan/planner.h"

#include <string.h>

/* Shape arithmetic is always computed while planning, or it would cut the plan into segments. */
enum {
    ALWAYS_KNOWN_BYTES = 256
};

/* More than the steps of one layer of a transformer. */
enum {
    SHARING_REACH = 32
};

/* A unit cannot be interrupted, so a longer one would hold up other clients. Memory bounds the work on an
 * ordinary tensor, but a broadcast one can be any size for free. */
#define UNIT_LIMIT_NS 20e9
#define BROADCAST_UNIT_LIMIT_NS 1e9

static size_t output_bytes(const struct lowering *lowering)
{
    size_t bytes = 0;

    for (size_t index = 0; index < lowering->call.output_count; index++) {
        const struct tensor *output = &lowering->call.outputs[index];

        if (!lowering->outputs[index])
            bytes += (size_t)tensor_count(output) * tensor_element_bytes(output);
    }
    return bytes;
}

static double call_cost_ns(const struct op_call *call)
{
    double cost_ns = 0;

    for (int phase = 0; phase < call->phase_count; phase++)
        cost_ns += (double)call->phases[phase].units * call->phases[phase].unit_ns;
    return cost_ns;
}

static bool reads_input(const struct op *op, const struct lowering *lowering, size_t index)
{
    return lowering->inputs[index] && !op_inputs_have(op->shape_inputs, index) &&
           index < lowering->call.input_count;
}

static bool is_broadcast(const struct tensor *tensor)
{
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        if (tensor->shape.dims[axis] > 1 && tensor->strides[axis] == 0)
            return true;
    }
    return false;
}

static status *check_units(const struct op_call *call)
{
    double unit_ns = 0;

    for (int phase = 0; phase < call->phase_count; phase++)
        unit_ns = MAX(unit_ns, call->phases[phase].units > 0 ? call->phases[phase].unit_ns : 0);
    for (size_t index = 0; unit_ns > BROADCAST_UNIT_LIMIT_NS && index < call->input_count; index++) {
        double limit_ns = is_broadcast(&call->inputs[index]) ? BROADCAST_UNIT_LIMIT_NS : UNIT_LIMIT_NS;

        if (unit_ns > limit_ns)
            return TOO_LARGE(
                "a part of its work that cannot be interrupted would take %.0f s, above the limit of %.0f s",
                unit_ns / 1e9, limit_ns / 1e9);
    }
    return NULL;
}

static bool computable_now(const struct planner *planner, const struct op *op,
                           const struct lowering *lowering)
{
    size_t bytes = output_bytes(lowering) + lowering->call.temporary_bytes;

    if (planner->only_infers || op->impure || op->prepare ||
        call_cost_ns(&lowering->call) > planner->known_limit_ns)
        return false;
    if (bytes > MAX(ALWAYS_KNOWN_BYTES, MIN(planner->known_limit_bytes, planner->known_left_bytes)))
        return false;
    for (size_t index = 0; index < lowering->call.input_count; index++) {
        if (reads_input(op, lowering, index) && !lowering->inputs[index]->tensor.data)
            return false;
    }
    return true;
}

static status *compute_now(const struct op *op, struct lowering *lowering)
{
    SCOPED_FINI(op_scratch_fini) struct op_scratch scratch = { 0 };
    SCOPED(buffer_unref) struct buffer *temporary = NULL;
    struct op_call *call = &lowering->call;

    call->planner = NULL;
    for (size_t index = 0; index < call->output_count; index++) {
        if (lowering->outputs[index])
            call->outputs[index].data = lowering->outputs[index]->tensor.data;
    }
    if (call->temporary_bytes)
        TRY(buffer_new(MEMORY_WORKSPACE, call->temporary_bytes, &temporary));
    for (int phase = 0; phase < call->phase_count; phase++) {
        struct op_work work = { phase,
                                0,
                                call->phases[phase].units,
                                .width = 1,
                                .temporary = temporary ? temporary->data : NULL,
                                .spare = &scratch };

        TRY(work_run(op, call, &work));
    }
    return NULL;
}

static bool are_alike(const struct tensor *a, const struct tensor *b, size_t count)
{
    for (; count > 0; count--, a++, b++) {
        if (a->dtype != b->dtype || a->is_bf16 != b->is_bf16 || !shape_equal(&a->shape, &b->shape) ||
            memcmp(a->strides, b->strides, (size_t)a->shape.rank * sizeof *a->strides) != 0)
            return false;
    }
    return true;
}

/* The call's inputs and then its outputs, without their data. They would be half of a plan, whose fresh pages
 * are a third of its cost, so layers that repeat share them. NULL without memory. */
static struct tensor *step_tensors(struct plan *plan, const struct op *op, const struct op_call *call)
{
    for (size_t back = 1; back <= MIN(plan->step_count, SHARING_REACH); back++) {
        const struct step *step = plan->steps[plan->step_count - back];

        if (step->op == op && step->call.input_count == call->input_count &&
            step->call.output_count == call->output_count &&
            are_alike(step->call.outputs, call->outputs, call->output_count) &&
            are_alike(step->call.inputs, call->inputs, call->input_count))
            return step->call.inputs;
    }

    size_t count = call->input_count + call->output_count;
    struct tensor *tensors = ARENA_NEW(&plan->arena, struct tensor, count);

    for (size_t index = 0; tensors && index < count; index++) {
        tensors[index] =
            index < call->input_count ? call->inputs[index] : call->outputs[index - call->input_count];
        tensors[index].data = NULL;
    }
    return tensors;
}

static status *append_step(struct planner *planner, const struct op *op, const struct lowering *lowering)
{
    const struct op_call *call = &lowering->call;
    size_t operand_count = call->input_count + call->output_count;
    struct plan *plan = planner->plan;
    struct step *step = ARENA_NEW(&plan->arena, struct step, 1);
    struct operand *operands = ARENA_NEW(&plan->arena, struct operand, operand_count);
    struct tensor *tensors = step_tensors(plan, op, call);

    TRY_ALLOC(step && operands && tensors);
    TRY(ARRAY_RESERVE(plan->steps, plan->step_capacity, plan->step_count + 1));
    *step = (struct step){ op,
                           planner->position,
                           *call,
                           operands,
                           .in_place_inputs = lowering->in_place_inputs,
                           .cost_ns = call_cost_ns(call) };
    step->call.planner = NULL;
    step->call.inputs = tensors;
    step->call.outputs = tensors + call->input_count;
    for (size_t index = 0; index < operand_count; index++) {
        bool is_input = index < call->input_count;
        const struct slot *slot =
            is_input ? lowering->inputs[index] : lowering->outputs[index - call->input_count];

        if (!slot || (is_input && !reads_input(op, lowering, index)))
            continue;
        operands[index] = slot->at;
        slot->at.storage->last_step = plan->step_count;
    }
    if (call->temporary_bytes)
        TRY(storage_new(planner, call->temporary_bytes, &step->temporary));
    plan->steps[plan->step_count++] = step;
    plan->cost_ns += step->cost_ns;
    return NULL;
}

static status *emit(struct planner *planner, const struct op *op, struct lowering *lowering, bool as_step)
{
    struct op_call *call = &lowering->call;
    bool has_work = output_bytes(lowering) > 0;

    if (!call->phase_count) {
        double bytes = (double)output_bytes(lowering);

        for (size_t index = 0; index < call->input_count; index++) {
            if (reads_input(op, lowering, index))
                bytes += (double)tensor_count(&call->inputs[index]) *
                         (double)dtype_size(call->inputs[index].dtype);
        }
        op_add_phase(call, OP_SERIAL, 1, bytes * COST_SCALAR_NS / sizeof(float));
    }
    if (has_work)
        TRY(check_units(call));
    bool known = !as_step && computable_now(planner, op, lowering);
    if (has_work && !known && planner->folding)
        return TOO_LARGE("too costly to fold");
    for (size_t index = 0; index < call->output_count; index++) {
        if (call->outputs[index].dtype && !lowering->outputs[index])
            TRY(slot_new(planner, &call->outputs[index], known, &lowering->outputs[index]));
    }
    if (!has_work)
        return NULL;
    return known ? compute_now(op, lowering) : append_step(planner, op, lowering);
}

status *planner_emit(struct planner *planner, const struct op *op, struct lowering *lowering)
{
    return emit(planner, op, lowering, false);
}

status *planner_copy(struct planner *planner, const struct node *node, struct slot *from,
                     const struct tensor *wanted, bool as_step, struct slot **out_slot)
{
    struct tensor input = from->tensor;
    struct tensor output = *wanted;
    struct slot *copy = NULL;
    struct lowering lowering = {
        .call = { node, NULL, planner->env, &input, 1, &output, 1, .planner = planner },
        .inputs = &from,
        .outputs = &copy,
    };

    output.dtype = input.dtype;
    output.shape = input.shape;
    output.data = NULL;
    if (tensor_count(&output) > 0) {
        struct lowering *outer = planner->current;

        planner->current = &lowering;
        status *outcome = op_copy.lower(&lowering.call);
        planner->current = outer;
        TRY(outcome);
    }
    lowering.in_place_inputs = 0;
    TRY(emit(planner, &op_copy, &lowering, as_step));
    *out_slot = copy;
    return NULL;
}

status *planner_convert(struct planner *planner, const struct node *node, const struct tensor *wanted,
                        struct slot **slot)
{
    struct slot *original = *slot;

    for (struct slot *form = original; form; form = form->other_form) {
        if (form->tensor.is_bf16 == wanted->is_bf16 && tensor_same_strides(&form->tensor, wanted)) {
            *slot = form;
            return NULL;
        }
    }
    TRY(planner_copy(planner, node, original, wanted, false, slot));
    (*slot)->other_form = original->other_form;
    original->other_form = *slot;
    return NULL;
}

status *planner_densify(struct planner *planner, const struct node *node, struct slot **slot)
{
    struct tensor wanted = tensor_dense((*slot)->tensor.dtype, &(*slot)->tensor.shape, NULL);

    return planner_convert(planner, node, &wanted, slot);
}
