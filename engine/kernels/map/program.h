/* A formula over tensors, as a list of element-wise kernels. It runs on one tile at a time, so that what
 * passes between its steps stays in the first-level cache. Inputs that are strided or broadcast are
 * gathered into buffers first, which is why the kernels need to know only contiguous runs. */
#pragma once

#include "engine/core/walk.h"
#include "engine/kernels/map/kernel.h"

enum {
    MAP_PROGRAM_MAX_INPUTS = WALK_MAX_OPERANDS - 1,
    MAP_PROGRAM_MAX_STEPS = 24,
};

/* Slots hold the inputs, and after them the result of each step. */
struct map_program_value {
    int slot;
    enum dtype dtype;
};

struct map_program_step {
    map_kernel *kernel;
    double alpha;
    double beta;
    uint8_t operands[MAP_MAX_OPERANDS];
    uint8_t buffer; /* Where its result goes. */
    uint8_t
        divisor_bytes; /* If set, the second operand has integers of this size, and a zero ends the run. */
};

struct map_program {
    int input_count;
    int step_count;
    bool overflowed; /* It was given too many inputs or steps, and must not run. */
    uint8_t input_bytes[MAP_PROGRAM_MAX_INPUTS];
    uint8_t output_bytes;
    uint8_t widest_bytes;
    double element_ns; /* The rough cost of all steps. */
    struct map_program_step steps[MAP_PROGRAM_MAX_STEPS];
};

void map_program_init(struct map_program *program);
struct map_program_value map_program_add_input(struct map_program *program, enum dtype dtype);

struct map_program_value map_program_add_step(struct map_program *program, struct map_program_step step,
                                              enum dtype result);
struct map_program_value map_program_convert(struct map_program *program, struct map_program_value value,
                                             enum dtype dtype);

/* Whether there is room for a last step that narrows or copies the result. */
static inline bool map_program_can_finish(const struct map_program *program)
{
    return !program->overflowed && program->step_count < MAP_PROGRAM_MAX_STEPS;
}

/* Whether a run can fail. */
bool map_program_checks_divisors(const struct map_program *program);

/* Ends the program, with `result` as its output. */
void map_program_finish(struct map_program *program, struct map_program_value result);

/* A program laid over tensors. Its units are the tiles of its walk. */
struct map_program_run {
    struct walk walk;
    size_t buffer_bytes;
    int input_count;
    int step_count;
    uint64_t read_slots; /* A bit for each. An input that became a step's alpha or beta is not among them. */
    uint8_t element_bytes[WALK_MAX_OPERANDS]; /* The output's, then each input's. */
    struct map_program_step steps[];
};

static inline size_t map_program_run_bytes(const struct map_program *program)
{
    return sizeof(struct map_program_run) + (size_t)program->step_count * sizeof(struct map_program_step);
}

/* `strides` has the output's, which are gapless, then each input's. The shape is not empty. */
void map_program_run_init(struct map_program_run *run, const struct map_program *program,
                          const struct shape *shape, const int64_t *const *strides);

/* The output may be an input that is laid out like it. False after an integer division by zero. */
bool map_program_run(const struct map_program_run *run, void *output, const void *const *inputs,
                     int64_t begin, int64_t end);
