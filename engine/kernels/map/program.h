/* A formula over tensors, as a list of element-wise kernels. It runs on one tile at a time, so that what
 * passes between its steps stays in the first-level cache. Inputs that are strided or broadcast are
 * gathered into buffers first, which is why the kernels need to know only contiguous runs. */
#pragma once

#include "engine/core/walk.h"
#include "engine/kernels/map/kernel.h"

enum {
    PROGRAM_MAX_INPUTS = WALK_MAX_OPERANDS - 1,
    PROGRAM_MAX_STEPS = 24,
};

/* Slots hold the inputs, and after them the result of each step. */
struct program_value {
    int slot;
    enum dtype dtype;
};

struct program_step {
    map_kernel *kernel;
    double alpha;
    double beta;
    uint8_t operands[MAP_MAX_OPERANDS];
    uint8_t buffer; /* Where its result goes. */
};

struct program {
    int input_count;
    int step_count;
    bool overflowed; /* It was given too many inputs or steps, and must not run. */
    uint8_t input_bytes[PROGRAM_MAX_INPUTS];
    uint8_t output_bytes;
    uint8_t widest_bytes;
    double element_ns; /* The rough cost of all steps. */
    struct program_step steps[PROGRAM_MAX_STEPS];
};

void program_init(struct program *program);
struct program_value program_add_input(struct program *program, enum dtype dtype);

struct program_value program_add_step(struct program *program, struct program_step step, enum dtype result);
struct program_value program_convert(struct program *program, struct program_value value, enum dtype dtype);

/* Whether there is room for a last step that narrows or copies the result. */
static inline bool program_can_finish(const struct program *program)
{
    return !program->overflowed && program->step_count < PROGRAM_MAX_STEPS;
}

/* Ends the program, with `result` as its output. */
void program_finish(struct program *program, struct program_value result);

/* A program laid over tensors. Its units are the tiles of its walk. */
struct program_run {
    struct walk walk;
    size_t buffer_bytes;
    int input_count;
    int step_count;
    uint64_t read_slots; /* A bit for each. An input that became a step's alpha or beta is not among them. */
    uint8_t element_bytes[WALK_MAX_OPERANDS]; /* The output's, then each input's. */
    struct program_step steps[];
};

static inline size_t program_run_bytes(const struct program *program)
{
    return sizeof(struct program_run) + (size_t)program->step_count * sizeof(struct program_step);
}

/* `strides` has the output's, which are gapless, then each input's. The shape is not empty. */
void program_run_init(struct program_run *run, const struct program *program, const struct shape *shape,
                      const int64_t *const *strides);

/* The output may be an input that is laid out like it. */
void program_run(const struct program_run *run, void *output, const void *const *inputs, int64_t begin,
                 int64_t end);
