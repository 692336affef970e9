/* Finds the plans that take less time than waking a worker would. */
#include "base/clock.h"
#include "engine/exec/run.h"
#include "engine/plan/plan_cache.h"

/* Handing a request to a worker and back takes two wake-ups, of 10 to 30 us each in a virtual machine. */
#define BRIEF_ESTIMATE_NS 15e3
#define BRIEF_MEASURED_NS 40000

enum {
    BRIEF_STEPS = 32
};

bool brief_is_on_trial(const struct run *run)
{
    const struct frame *frame = run->top;
    const struct plan *plan = frame->plan;

    return !run->caches && plan->delivers && plan->key.position == 0 && plan->cost_ns <= BRIEF_ESTIMATE_NS &&
           plan->step_count <= BRIEF_STEPS && plan->workspace_bytes <= MIB && !plan->brief &&
           frame->step == 0;
}

status *brief_try(struct run *run)
{
    int64_t start_ns = clock_now_ns();

    while (run_step(run))
        TRY(step_advance(run, 1));
    if (clock_now_ns() - start_ns <= BRIEF_MEASURED_NS) {
        run->top->plan->brief = true;
        run->top->program->has_brief_plan = true;
    }
    return NULL;
}

bool run_is_brief(struct run *run)
{
    struct frame *frame = &run->root;
    SCOPED_FINI(plan_key_fini) struct plan_key key = { 0 };

    if (!frame->program->has_brief_plan || run->state != RUN_READY || frame->position != 0 ||
        frame->eval.node)
        return false;
    if (!frame->plan &&
        status_consume(plan_key_init(&key, frame->program, 0, frame->live, frame->live_count)))
        frame->plan = plan_cache_acquire_cached(frame->program->cache, &key);
    return frame->plan && frame->plan->brief;
}
