/* A unit is one time step. Threads divide it by hidden units and keep the same ones from step to step, so
 * each core reads only its own share of the weights, which then stays in its cache. */
#include "engine/ops/recurrent/recurrence.h"

#include "engine/core/team.h"
#include "engine/ops/real.h"

#include <inttypes.h>
#include <string.h>

enum {
    PHASE_START,
    PHASE_STEPS,
    PHASE_FINISH,
};

enum {
    BLOCK_ROWS = 96,
    LINE_FLOATS = 16,
    PRODUCT_STRIDE = LSTM_GATES * STRETCH_UNITS,
};

/* A shorter step does not pay for a round of the team. */
#define THREADS_FROM_STEP_NS 10e3

/* The temporary holds three tensors of [directions, batch, hidden]: the state before and after a step, which
 * take turns, and LSTM's memory or GRU's state after its reset gate. Weights that are not constant are packed
 * behind them. */
enum {
    PLANE_EXTRA = 2,
    PLANE_COUNT,
};

struct geometry {
    int64_t steps;
    int64_t batch;
    int64_t hidden;
    int64_t plane;
};

/* Some rows of the batch and some hidden units, in one direction. */
struct task {
    const struct op_call *call;
    float *planes;
    const float *panels;
    float *products;
    int64_t step;
    int64_t stretch; /* Counts through the directions. */
    int64_t direction;
    int64_t first_unit;
    int64_t units;
    int64_t first_row;
    int64_t rows;
};

static const struct tensor *weights_of(const struct op_call *call)
{
    const struct recurrence_params *params = call->params;

    return params->packed ? &params->packed_from : op_input(call, RECURRENT_WEIGHTS);
}

static status *infer(struct op_call *call)
{
    static const char *const roles[] = { "X", "W", "R", "B", NULL, "initial_h", "initial_c", "P" };
    const struct recurrence_params *params = call->params;
    const struct shape *projected = &call->inputs[RECURRENT_INPUT].shape;
    enum dtype dtype = call->inputs[RECURRENT_INPUT].dtype;

    REQUIRE(weights_of(call), "R is missing");
    TRY(expect_real(&call->inputs[RECURRENT_INPUT], "X"));
    for (size_t index = 0; index < RECURRENT_INPUT_COUNT; index++) {
        if (index != RECURRENT_LENGTHS)
            TRY(expect_dtype(index == RECURRENT_WEIGHTS ? weights_of(call) : op_input(call, index),
                             roles[index], dtype));
    }
    REQUIRE(projected->rank == 3, "X has rank %d; expected 3", projected->rank);

    int64_t hidden = tensor_dim_from_end(weights_of(call), 1);
    int64_t directions = params->directions;
    int64_t rows = params->gates * hidden;
    struct shape state = SHAPE(directions, projected->dims[1], hidden);
    REQUIRE(params->hidden_size == 0 || params->hidden_size == hidden,
            "hidden_size is %" PRId64 ", but R has %" PRId64 " columns", params->hidden_size, hidden);
    TRY(expect_shape(weights_of(call), "R", SHAPE(directions, rows, hidden)));
    REQUIRE(projected->dims[2] == directions * rows, "W has %" PRId64 " rows; expected %" PRId64,
            projected->dims[2], directions * rows);
    TRY(expect_shape(op_input(call, RECURRENT_BIAS), "B", SHAPE(directions, 2 * rows)));
    TRY(expect_index_dtype(op_input(call, RECURRENT_LENGTHS), "sequence_lens"));
    TRY(expect_count(op_input(call, RECURRENT_LENGTHS), "sequence_lens", projected->dims[1]));
    TRY(expect_shape(op_input(call, RECURRENT_STATE), "initial_h", state));
    TRY(expect_shape(op_input(call, RECURRENT_MEMORY), "initial_c", state));
    TRY(expect_shape(op_input(call, RECURRENT_PEEPHOLES), "P", SHAPE(directions, 3 * hidden)));
    op_set_output(call, 0, dtype, &SHAPE(projected->dims[0], directions, projected->dims[1], hidden));
    op_set_output(call, 1, dtype, &state);
    op_set_output(call, 2, dtype, &state);
    return NULL;
}

static size_t planes_bytes(const struct geometry *geometry)
{
    return align_up((size_t)geometry->plane * PLANE_COUNT * sizeof(float), BUFFER_ALIGNMENT);
}

static status *lower(struct op_call *call)
{
    const struct recurrence_params *params = call->params;
    const struct shape *shape = &call->outputs[0].shape;
    struct geometry *geometry;

    if (call->outputs[0].dtype == DTYPE_F64)
        return wide_recurrence_lower(call);
    TRY_ALLOC(geometry = op_new_state(call, sizeof *geometry));
    *geometry =
        (struct geometry){ shape->dims[0], shape->dims[2], shape->dims[3], shape_product(shape, 1, 4) };

    double weights = (double)tensor_count(weights_of(call));
    double step_flops = 2 * weights * (double)geometry->batch;
    double plane_ns = (double)geometry->plane * COST_SCALAR_NS;
    call->flops = step_flops * (double)geometry->steps;
    call->temporary_bytes =
        planes_bytes(geometry) + (params->packed ? 0 : recurrence_packed_bytes(params, geometry->hidden));
    call->scratch_bytes = sizeof(float[BLOCK_ROWS][PRODUCT_STRIDE]);
    op_add_phase(call, OP_SERIAL, 1, plane_ns + (params->packed ? 0 : weights * COST_SCALAR_NS));
    op_add_phase(call, OP_OWN_THREADS, geometry->steps,
                 step_flops * COST_FLOP_NS + 2 * weights * COST_BYTE_NS + 3 * plane_ns);
    op_add_phase(call, OP_SERIAL, 1, plane_ns);
    return NULL;
}

static int64_t row_length(const struct op_call *call, int64_t row)
{
    const struct tensor *lengths = op_input(call, RECURRENT_LENGTHS);

    return lengths ? tensor_int(lengths, row) : ((const struct geometry *)call->state)->steps;
}

static void copy_or_clear(float *to, const float *from, int64_t count)
{
    if (from)
        memcpy(to, from, (size_t)count * sizeof *to);
    else
        memset(to, 0, (size_t)count * sizeof *to);
}

static const float *optional_floats(const struct op_call *call, size_t input, int64_t offset)
{
    return op_input(call, input) ? tensor_at(&call->inputs[input], offset) : NULL;
}

status *recurrence_check_length(int64_t length, int64_t steps)
{
    REQUIRE(length >= 0 && length <= steps,
            "sequence_lens holds %" PRId64 ", but there are %" PRId64 " steps", length, steps);
    return NULL;
}

static float *find_panels(const struct op_call *call, void *temporary)
{
    const struct recurrence_params *params = call->params;

    return params->packed ? params->packed->data : (char *)temporary + planes_bytes(call->state);
}

static status *start(const struct op_call *call, float *planes)
{
    const struct geometry *geometry = call->state;

    for (int64_t row = 0; row < geometry->batch; row++)
        TRY(recurrence_check_length(row_length(call, row), geometry->steps));
    copy_or_clear(planes, optional_floats(call, RECURRENT_STATE, 0), geometry->plane);
    copy_or_clear(planes + PLANE_EXTRA * geometry->plane, optional_floats(call, RECURRENT_MEMORY, 0),
                  geometry->plane);
    if (op_input(call, RECURRENT_WEIGHTS))
        recurrence_pack(call->params, &call->inputs[RECURRENT_WEIGHTS], find_panels(call, planes));
    return NULL;
}

/* ONNX leaves the last state of an empty sequence open. ONNX Runtime makes it zero. */
static void finish(const struct op_call *call, const float *planes)
{
    const struct geometry *geometry = call->state;

    for (size_t output = 1; op_output(call, output); output++) {
        const float *states = planes + (output == 1 ? geometry->steps % 2 : PLANE_EXTRA) * geometry->plane;

        for (int64_t first = 0; first < geometry->plane; first += geometry->hidden) {
            bool is_empty = row_length(call, first / geometry->hidden % geometry->batch) == 0;

            copy_or_clear(tensor_at(&call->outputs[output], first), is_empty ? NULL : states + first,
                          geometry->hidden);
        }
    }
}

static float *find_state(const struct task *task, int64_t plane, int64_t row)
{
    const struct geometry *geometry = task->call->state;

    return task->planes + plane * geometry->plane +
           (task->direction * geometry->batch + row) * geometry->hidden;
}

static void multiply_gates(const struct task *task, int64_t first, int64_t count, int64_t plane)
{
    int64_t hidden = ((const struct geometry *)task->call->state)->hidden;
    struct stretch_product product = {
        .states = find_state(task, plane, task->first_row),
        .rows = task->rows,
        .hidden = hidden,
        .panels = task->panels + recurrence_panels_offset(task->call->params, hidden, task->stretch, first),
        .gates = count,
        .products = task->products + first * STRETCH_UNITS,
        .product_stride = PRODUCT_STRIDE,
    };

    SIMD_PICK(stretch_multiply)(&product);
}

/* What the task's rows have in common. */
static struct cell find_cell(const struct task *task)
{
    const struct op_call *call = task->call;
    const struct recurrence_params *params = call->params;
    int64_t hidden = ((const struct geometry *)call->state)->hidden;
    int64_t gate_units = params->gates * hidden;
    int64_t unit = task->first_unit;

    return (struct cell){
        .rule = &params->rules[task->direction],
        .count = task->units,
        .gate_stride = hidden,
        .input_bias = optional_floats(call, RECURRENT_BIAS, 2 * task->direction * gate_units + unit),
        .recurrent_bias =
            optional_floats(call, RECURRENT_BIAS, (2 * task->direction + 1) * gate_units + unit),
        .peepholes = optional_floats(call, RECURRENT_PEEPHOLES, 3 * task->direction * hidden + unit),
        .recurrent_stride = STRETCH_UNITS,
    };
}

/* Where a row of the batch stands at the task's step. */
struct place {
    bool ended;
    const float *projected;
    float *result;
};

static struct place find_place(const struct task *task, int64_t row)
{
    const struct op_call *call = task->call;
    const struct recurrence_params *params = call->params;
    const struct geometry *geometry = call->state;
    int64_t length = row_length(call, row);
    bool reversed = task->step < length && (params->starts_reversed || task->direction == 1);
    int64_t time = reversed ? length - 1 - task->step : task->step;
    int64_t projection = (time * geometry->batch + row) * params->directions + task->direction;
    int64_t result = (time * params->directions + task->direction) * geometry->batch + row;

    return (struct place){
        .ended = task->step >= length,
        .projected = (const float *)call->inputs[RECURRENT_INPUT].data +
                     projection * params->gates * geometry->hidden + task->first_unit,
        .result = (float *)call->outputs[0].data + result * geometry->hidden + task->first_unit,
    };
}

/* These lines are scattered, and can arrive during the product. */
static inline __attribute__((always_inline)) void prefetch_place(const struct place *place,
                                                                 const struct cell *cell, int64_t gates)
{
    for (int64_t unit = 0; unit < cell->count; unit += LINE_FLOATS) {
        for (int64_t gate = 0; gate < gates; gate++)
            __builtin_prefetch(place->projected + gate * cell->gate_stride + unit);
        __builtin_prefetch(place->result + unit);
    }
}

/* A row that has ended keeps its state, and its results are zero. */
static void advance_row(const struct task *task, struct cell *cell, const struct place *place, int64_t row,
                        bool only_reset)
{
    const struct recurrence_params *params = task->call->params;
    const struct geometry *geometry = task->call->state;
    float *state = find_state(task, 0, row) + task->first_unit;

    cell->projected = place->projected;
    cell->recurrent = task->products + (row - task->first_row) * PRODUCT_STRIDE;
    cell->last = state + task->step % 2 * geometry->plane;
    cell->next = state + (1 - task->step % 2) * geometry->plane;
    cell->memory = state + PLANE_EXTRA * geometry->plane;
    if (only_reset) {
        cell->next = cell->memory;
        SIMD_PICK(cell_gru_reset)(cell);
        return;
    }
    if (place->ended)
        copy_or_clear(cell->next, cell->last, cell->count);
    else if (params->gates == LSTM_GATES)
        SIMD_PICK(cell_lstm)(cell);
    else if (params->gates == GRU_GATES)
        SIMD_PICK(cell_gru)(cell);
    else
        SIMD_PICK(cell_rnn)(cell);
    copy_or_clear(place->result, place->ended ? NULL : cell->next, cell->count);
}

static void run_task(const struct task *task, bool only_reset)
{
    const struct recurrence_params *params = task->call->params;
    struct cell cell = find_cell(task);
    struct place places[BLOCK_ROWS];

    for (int64_t row = 0; row < task->rows; row++) {
        places[row] = find_place(task, task->first_row + row);
        prefetch_place(&places[row], &cell, params->gates);
    }
    if (!recurrence_resets_first(params)) {
        multiply_gates(task, 0, params->gates, task->step % 2);
    } else if (only_reset) {
        multiply_gates(task, GRU_RESET, 1, task->step % 2);
    } else {
        multiply_gates(task, GRU_UPDATE, 1, task->step % 2);
        multiply_gates(task, GRU_CANDIDATE, 1, PLANE_EXTRA);
    }
    for (int64_t row = task->first_row; row < task->first_row + task->rows; row++)
        advance_row(task, &cell, &places[row - task->first_row], row, only_reset);
}

static void run_share(struct task *task, int64_t first, int64_t end, bool only_reset)
{
    const struct geometry *geometry = task->call->state;
    int64_t stretches = divide_up(geometry->hidden, STRETCH_UNITS);

    for (int64_t index = first; index < end; index++) {
        /* Odd steps go backwards, and so begin with the weights that are still in the cache. */
        task->stretch = task->step % 2 ? end - 1 - (index - first) : index;
        task->direction = task->stretch >= stretches;
        task->first_unit = (task->stretch - task->direction * stretches) * STRETCH_UNITS;
        task->units = MIN(geometry->hidden - task->first_unit, STRETCH_UNITS);
        for (task->first_row = 0; task->first_row < geometry->batch; task->first_row += BLOCK_ROWS) {
            task->rows = MIN(geometry->batch - task->first_row, BLOCK_ROWS);
            run_task(task, only_reset);
        }
    }
}

/* Work for the team: whole directions over all the steps, or stretches of one stage of one step. */
struct round {
    const struct op_call *call;
    const struct op_work *steps;
    int64_t step;
    bool only_reset;
    status *outcome;
};

static struct task task_of(const struct round *round, void *scratch)
{
    void *temporary = round->steps->temporary;

    return (struct task){ round->call, temporary, find_panels(round->call, temporary), scratch, round->step };
}

static int64_t stretches_of_direction(const struct op_call *call)
{
    return divide_up(((const struct geometry *)call->state)->hidden, STRETCH_UNITS);
}

static status *run_directions(const struct op_call *wrapper, const struct op_work *work)
{
    const struct round *round = wrapper->state;
    int64_t stretches = stretches_of_direction(round->call);
    struct task task = task_of(round, work->scratch);

    for (int64_t direction = work->begin; direction < work->end; direction++) {
        for (task.step = round->steps->begin; task.step < round->steps->end; task.step++) {
            if (recurrence_resets_first(round->call->params))
                run_share(&task, direction * stretches, (direction + 1) * stretches, true);
            run_share(&task, direction * stretches, (direction + 1) * stretches, false);
        }
    }
    return NULL;
}

static status *run_stretches(const struct op_call *wrapper, const struct op_work *work)
{
    const struct round *round = wrapper->state;
    struct task task = task_of(round, work->scratch);

    run_share(&task, work->begin, work->end, round->only_reset);
    return NULL;
}

/* A thread that has lost its core holds nobody up, as it would at a barrier: the others take its units. */
static status *spread_round(const struct round *round,
                            status *(*run_units)(const struct op_call *, const struct op_work *),
                            int64_t units, int64_t steps)
{
    const struct op_call *call = round->call;
    struct op_call wrapper = { .state = round, .flops = call->flops };
    struct op_spread spread = { run_units, &wrapper, *round->steps,
                                call->phases[PHASE_STEPS].unit_ns * (double)steps / (double)units,
                                call->scratch_bytes };

    spread.work.begin = 0;
    spread.work.end = units;
    if (units == 1)
        spread.work.width = 1;
    return op_spread(&spread);
}

static void lead_steps(void *context)
{
    struct round *round = context;
    const struct recurrence_params *params = round->call->params;
    int64_t stretches = params->directions * stretches_of_direction(round->call);

    for (round->step = round->steps->begin; round->step < round->steps->end; round->step++) {
        for (int stage = recurrence_resets_first(params) ? 0 : 1; stage < 2 && !round->outcome; stage++) {
            round->only_reset = stage == 0;
            round->outcome = spread_round(round, run_stretches, stretches, 1);
        }
    }
}

static status *run_steps(const struct op_call *call, const struct op_work *work)
{
    int64_t directions = ((const struct recurrence_params *)call->params)->directions;
    struct round round = { call, work };

    if (work->width <= directions || call->phases[PHASE_STEPS].unit_ns < THREADS_FROM_STEP_NS)
        return spread_round(&round, run_directions, directions, work->end - work->begin);
    team_gather(work->width, lead_steps, &round);
    return round.outcome;
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    if (call->outputs[0].dtype == DTYPE_F64)
        return wide_recurrence_run(call, work);
    if (work->phase == PHASE_START)
        return start(call, work->temporary);
    if (work->phase == PHASE_STEPS)
        return run_steps(call, work);
    finish(call, work->temporary);
    return NULL;
}

static const struct op op_recurrence = {
    .min_inputs = 1,
    .max_inputs = RECURRENT_INPUT_COUNT,
    .max_outputs = 3,
    .private_inputs = OP_INPUT(RECURRENT_LENGTHS),
    .params_bytes = sizeof(struct recurrence_params),
    .parse = recurrence_parse,
    .prepare = recurrence_prepare,
    .release = recurrence_release,
    .infer = infer,
    .lower = lower,
    .run = run,
};

OP_ROWS({ DOMAIN_INTERNAL, "Recurrence", 1, OPSET_MAX, &op_recurrence });
