/* Runs a plan's steps, a slice at a time. */
#include "base/clock.h"
#include "engine/core/team.h"
#include "engine/exec/caches.h"
#include "engine/exec/run.h"
#include "engine/plan/demand.h"

/* Starting a team on a phase, and seeing it finish. */
#define TEAM_ROUND_NS 4e3

void *frame_address(const struct frame *frame, const struct storage *storage, int64_t offset_bytes)
{
    if (!storage)
        return NULL;
    switch (storage->kind) {
    case STORAGE_WORKSPACE:
        return (char *)frame->workspace->data + storage->place + offset_bytes;
    case STORAGE_LIVE:
        return (char *)view_data(&frame->live[storage->place].datum.view) + offset_bytes;
    case STORAGE_RESULT:
        return (char *)view_data(&frame->buffers[storage->place]) + offset_bytes;
    case STORAGE_KNOWN:
        break;
    }
    return storage->known + offset_bytes;
}

struct op_call step_bind_call(struct run *run, const struct step *step)
{
    struct op_call call = step->call;

    for (size_t index = 0; index < call.input_count + call.output_count; index++) {
        run->tensors[index] = step->call.inputs[index];
        run->tensors[index].data =
            frame_address(run->top, step->operands[index].storage, step->operands[index].offset_bytes);
    }
    call.strings = &run->strings;
    call.inputs = run->tensors;
    call.outputs = run->tensors + call.input_count;
    if (step->op == &op_survey)
        call.params = run->wanted;
    return call;
}

double run_parallelism(const struct run *run)
{
    return run->span_ns > 0 ? run->work_ns / run->span_ns : 1;
}

static void end_step(struct run *run, const struct step *step, int width)
{
    for (int index = 0; index < step->call.phase_count; index++) {
        const struct op_phase *phase = &step->call.phases[index];
        double cost_ns = (double)phase->units * phase->unit_ns;

        run->work_ns += cost_ns;
        run->span_ns +=
            phase->threading == OP_PARALLEL ? MIN(cost_ns, phase->unit_ns + TEAM_ROUND_NS) : cost_ns;
    }
    if (run->trace)
        trace_step(run->trace, run->top, step);
    run->top->step++;
    run->top->phase = 0;
    run->top->unit = 0;
    if (run->top->plan->demand)
        rows_end_step(run->top, step, width);
}

/* Slices are of even size, so that the last does not leave threads idle. */
static int64_t slice_units(const struct op_phase *phase, int64_t left, int width)
{
    int threads = phase->threading == OP_SERIAL ? 1 : width;
    double slices = (double)left * phase->unit_ns / (SLICE_NS * threads);

    if (!(slices >= 2))
        return left;
    int64_t units = slices < (double)left ? divide_up(left, (int64_t)slices) : 1;
    return phase->threading == OP_PARALLEL ? MIN(round_up(units, width * MAX(phase->grain, 1)), left) : units;
}

static status *advance_stack(struct run *run, const struct step *step, int width)
{
    int64_t start_ns = run->trace ? clock_now_ns() : 0;
    int threads = team_is_gathered() ? width : 1;
    bool is_last = false;

    TRY(node_context(stack_run_slice(run, &threads, &is_last), step->call.node));
    if (run->trace)
        trace_slice(run->trace, start_ns, threads);
    if (is_last)
        end_step(run, step, width);
    return NULL;
}

status *step_advance(struct run *run, int width)
{
    struct frame *frame = run->top;
    const struct step *step = run_step(run);

    if (stack_is_needed(frame, step))
        return advance_stack(run, step, width);

    struct op_call call = step_bind_call(run, step);
    if (step->op == &op_cached_attention)
        TRY(caches_bind(run, &call));

    struct row_filter filter;
    const struct op *op = rows_filter(frame, step, &call, &filter);
    const struct op_phase *phase = &call.phases[frame->phase];
    int64_t units = slice_units(phase, phase->units - frame->unit, width);
    int64_t start_ns = run->trace ? clock_now_ns() : 0;
    struct op_work work = {
        .phase = frame->phase,
        .begin = frame->unit,
        .end = frame->unit + units,
        .width = phase->threading == OP_OWN_THREADS || team_is_gathered()
                     ? work_width(width, (double)units * phase->unit_ns)
                     : 1,
        .temporary = frame_address(frame, step->temporary, 0),
        .spare = &run->scratch,
    };

    status *failure = work_run(op, &call, &work);
    if (failure)
        return call.node ? node_context(failure, call.node) : failure;
    if (run->trace)
        trace_slice(run->trace, start_ns, phase->threading == OP_SERIAL ? 1 : work.width);
    frame->unit = work.end;
    if (frame->unit >= phase->units) {
        frame->unit = 0;
        if (++frame->phase == call.phase_count)
            end_step(run, step, width);
    }
    return NULL;
}

status *step_run_merged(struct run *const *runs, size_t count, int width)
{
    int64_t start_ns = clock_now_ns();
    int threads = width;

    TRY(stack_run_merged(runs, count, &threads));
    for (size_t index = 0; index < count; index++) {
        if (runs[index]->trace)
            trace_slice(runs[index]->trace, start_ns, threads);
        end_step(runs[index], run_step(runs[index]), width);
    }
    return NULL;
}
