/* A turn: moves one run, or several in step, forward until one ends or the caller wants its thread back. */
#include "engine/core/team.h"
#include "engine/exec/caches.h"
#include "engine/exec/run.h"
#include "mem/claim.h"

/* Waking the team takes as long as so many of the shortest steps that are worth spreading. */
#define STEPS_WORTH_GATHERING 8

static void fail(struct run *run, status *failure)
{
    for (const struct frame *frame = run->top->caller; frame; frame = frame->caller)
        failure = node_context(failure, frame->eval.node);
    run->error = failure;
    run->state = RUN_FAILED;
}

static status *wait_if_short(struct run *run, status *failure)
{
    if (status_code(failure) != STATUS_OVERLOADED)
        return failure;
    op_scratch_fini(&run->scratch);
    run->error = failure;
    run->state = RUN_NEEDS_MEMORY;
    return NULL;
}

static status *try_to_get(status *(*get_memory)(struct run *run), struct run *run)
{
    if (!run->claim)
        return get_memory(run);
    run->claim->is_committed = false;

    status *failure = get_memory(run);
    run->claim->is_committed = true;
    return failure;
}

/* A run that waits holds no workspace, so it starts the segment again. */
static status *open_caches(struct run *run)
{
    status *failure = try_to_get(caches_open, run);

    if (failure)
        segment_release(run->top);
    return wait_if_short(run, failure);
}

static status *next_action(struct run *run, int width)
{
    const struct frame *frame = run->top;
    const struct program *program = frame->program;

    if (frame->bound && !run_step(run))
        return segment_finish(run);
    if (caches_are_due(run))
        return open_caches(run);
    if (frame->bound)
        return brief_is_on_trial(run) ? brief_try(run) : step_advance(run, width);
    if (frame->plan)
        return wait_if_short(run, try_to_get(segment_bind, run));
    if (frame->position < program->count && program->instructions[frame->position].node->op->eval)
        return eval_advance(run);
    return frame->position == program->count && !program->delivers ? eval_return(run) : segment_plan(run);
}

/* False when the run has stopped being ready. */
static bool advance_alone(struct run *run, int width)
{
    struct claim *outer = claim_enter(run->claim);
    status *failure = next_action(run, width);

    if (failure)
        fail(run, failure);
    if (run->state == RUN_DONE || run->state == RUN_FAILED)
        run_release_work(run);
    claim_enter(outer);
    return run->state == RUN_READY;
}

static bool is_at_shared_step(const struct run *run)
{
    const struct step *step = run_step(run);

    return step && step->call.merge_rows && run->top == &run->root && run->root.phase == 0 &&
           run->root.unit == 0;
}

/* Runs that are behind go first. At one position, so do those that are not yet at its shared step. */
static size_t turn_order(const struct run *run)
{
    const struct step *step = run->top == &run->root ? run_step(run) : NULL;

    return (step ? step->position : run->root.position) * 2 + is_at_shared_step(run);
}

static bool advance_together(struct run *const *runs, size_t count, int width)
{
    struct run *group[RUN_MAX_MERGED];
    size_t group_count = 0;
    size_t earliest = SIZE_MAX;
    double cost_ns = 0;

    for (size_t index = 0; index < count; index++)
        earliest = MIN(earliest, turn_order(runs[index]));
    for (size_t index = 0; index < count; index++) {
        if (turn_order(runs[index]) != earliest)
            continue;
        if (!is_at_shared_step(runs[index]))
            return advance_alone(runs[index], width);
        cost_ns += run_step(runs[index])->cost_ns;
        if (group_count > 0 && cost_ns > MERGED_STEP_NS * width)
            break;
        group[group_count++] = runs[index];
    }
    if (group_count <= 1)
        return group_count && advance_alone(group[0], width);

    /* Only a lack of memory or code fails it, and that could not be put down to any one of them. */
    SCOPED(status_free) status *failure = step_run_merged(group, group_count, width);
    for (size_t index = 0; failure && index < group_count; index++) {
        fail(group[index], node_context(status_clone(failure), run_step(group[index])->call.node));
        run_release_work(group[index]);
    }
    return failure == NULL;
}

struct advance {
    struct run *const *runs;
    size_t count;
    const struct run_turn *turn;
    bool ended;
};

/* The team gathers for the first step that is worth it, and parts for one that opens a region of its own. */
static bool suits_team_as_it_is(const struct advance *advance)
{
    for (size_t index = 0; advance->turn->width > 1 && index < advance->count; index++) {
        const struct run *run = advance->runs[index];
        const struct step *step = run_step(run);

        if (step && step->call.phases[run->top->phase].threading == OP_OWN_THREADS)
            return !team_is_gathered();
    }
    if (team_is_gathered())
        return true;
    const struct run *first = advance->runs[0];
    return !run_step(first) ||
           work_width(advance->turn->width, first->top->plan->cost_ns / STEPS_WORTH_GATHERING) == 1;
}

static void advance_while_team_suits(void *context)
{
    struct advance *advance = context;
    const struct run_turn *turn = advance->turn;

    while (!advance->ended && suits_team_as_it_is(advance)) {
        bool ready = advance->count == 1 ? advance_alone(advance->runs[0], turn->width)
                                         : advance_together(advance->runs, advance->count, turn->width);

        advance->ended = !ready || (turn->should_yield && turn->should_yield(turn->context));
    }
}

void run_advance(struct run *const *runs, size_t count, const struct run_turn *turn)
{
    struct advance advance = { runs, MIN(count, RUN_MAX_MERGED), turn, count == 0 };

    for (size_t index = 0; index < advance.count; index++) {
        if (runs[index]->state == RUN_NEEDS_MEMORY) {
            status_free(TAKE(runs[index]->error));
            runs[index]->state = RUN_READY;
        }
        if (runs[index]->state != RUN_READY)
            return;
    }
    while (!advance.ended) {
        advance_while_team_suits(&advance);
        if (!advance.ended)
            team_gather(turn->width, advance_while_team_suits, &advance);
    }
}
