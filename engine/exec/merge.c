/* Decides which runs gain from sharing their weight products. */
#include "engine/exec/run.h"
#include "engine/ops/attention/cached.h"

/* A product reads each weight once for all its rows, so it is bound by memory until it has about a hundred
 * of them. Past this many, a batch only adds latency and outgrows the L2 cache. See the scenario
 * "throughput" in bench/. */
enum {
    BATCH_ROWS = 256,
    MEMBER_ROWS = 96
};

/* Below this, weights stay in a core's own cache from one run to the next. */
#define STREAMED_WEIGHT_BYTES (512 * KIB)

/* Weights of this size come from memory each time, and so many rows share one reading of them. See the
 * scenario "generators" in bench/. */
#define UNCACHED_WEIGHT_BYTES (32 * MIB)
#define SHARING_ROWS 16.F

size_t merge_start(const struct program *program)
{
    return program->count > 1 && program->instructions[0].node->op == &op_mask_lengths;
}

void merge_learn(struct program *program, const struct plan *plan, int64_t first_input_count)
{
    const struct step *heaviest = NULL;
    double shared_ns = 0;
    double weights = 0;

    for (size_t index = 0; index < plan->step_count; index++) {
        const struct step *step = plan->steps[index];

        if (!step->call.merge_rows)
            continue;
        shared_ns += step->cost_ns;
        weights += step->call.flops / 2 / (double)step->call.merge_rows;
        if (!heaviest || step->cost_ns > heaviest->cost_ns)
            heaviest = step;
    }
    /* Runs in step wait for each other, so none may have a loop, or much else to do. */
    bool gains = heaviest && first_input_count > 0 &&
                 program->instructions[plan->key.position].next_eval == program->count &&
                 shared_ns >= plan->cost_ns / 2 && weights * sizeof(float) >= STREAMED_WEIGHT_BYTES;
    program->rows_per_element = gains ? (float)heaviest->call.merge_rows / (float)first_input_count : 0;
}

int run_sharers(const struct run *run)
{
    float rows = run->model->program->rows_per_element * (float)run->first_input_count;

    if (rows < 0.5F || rows > 2.5F || run->trace || run->model->weight_bytes < UNCACHED_WEIGHT_BYTES)
        return 1;
    return (int)(SHARING_ROWS / rows);
}

bool run_should_join(struct run *const *batch, size_t count, const struct run *candidate)
{
    float rows_per_element = candidate->model->program->rows_per_element;
    float rows = 0;

    if (count >= RUN_MAX_MERGED || rows_per_element == 0)
        return false;
    for (size_t index = 0; index <= count; index++) {
        const struct run *run = index < count ? batch[index] : candidate;
        float run_rows = rows_per_element * (float)run->first_input_count;

        if (run->model != candidate->model || run->trace || run_rows > MEMBER_ROWS)
            return false;
        rows += run_rows;
    }
    return rows <= BATCH_ROWS;
}
