/* The recurrence in f64, which is for exactness and not for speed. A step has two stages, and a unit is one
 * hidden unit of one row in one stage. The first stage applies GRU's reset gate, and the second does the
 * rest. */
#include "engine/ops/real.h"
#include "engine/ops/recurrent/recurrence.h"

#include <math.h>

enum {
    PHASE_START,
    PHASE_STEPS,
    PHASE_FINISH,
};

/* As in f32: the states before and after a step, and LSTM's memory or GRU's reset state. */
enum {
    PLANE_EXTRA = 2,
    PLANE_COUNT,
};

enum {
    LSTM_INPUT,
    LSTM_OUTPUT,
    LSTM_FORGET,
    LSTM_CANDIDATE,
};

struct neuron {
    const struct op_call *call;
    const struct cell_rule *rule;
    int64_t gates;
    int64_t hidden;
    int64_t direction;
    int64_t unit;
    const double *projected;
    const double *last; /* These two are the whole row's. */
    double *extra;
};

static int64_t plane_size(const struct op_call *call)
{
    return shape_product(&call->outputs[0].shape, 1, 4);
}

status *wide_recurrence_lower(struct op_call *call)
{
    const struct shape *shape = &call->outputs[0].shape;

    call->temporary_bytes = (size_t)plane_size(call) * PLANE_COUNT * sizeof(double);
    op_add_phase(call, OP_PARALLEL, plane_size(call), 10 * COST_SCALAR_NS);
    op_add_phase(call, OP_SERIAL, 2 * shape_count(shape), (50 + (double)shape->dims[3]) * COST_SCALAR_NS);
    op_add_phase(call, OP_PARALLEL, plane_size(call), 10 * COST_SCALAR_NS);
    return NULL;
}

static double apply(struct gate_function function, double x)
{
    switch (function.kind) {
    case GATE_SIGMOID:
        return 1 / (1 + exp(-x));
    case GATE_TANH:
        return tanh(x);
    case GATE_RELU:
        return x < 0 ? 0 : x;
    case GATE_LEAKY_RELU:
        return x < 0 ? x * function.alpha : x;
    case GATE_THRESHOLDED_RELU:
        return x > function.alpha ? x : 0;
    case GATE_SCALED_TANH:
        return function.alpha * tanh(x * function.beta);
    case GATE_HARD_SIGMOID:
        return CLAMP(x * function.alpha + function.beta, 0, 1);
    case GATE_ELU:
        return x < 0 ? function.alpha * expm1(x) : x;
    case GATE_SOFTSIGN:
        return x / (1 + fabs(x));
    case GATE_SOFTPLUS:
        return fmax(x, 0) + log1p(exp(-fabs(x)));
    default:
        return x * function.alpha + function.beta;
    }
}

static double activate(const struct neuron *neuron, int function, double x)
{
    double clip = neuron->rule->clip;

    return apply(neuron->rule->functions[function], fabs(x) > clip ? copysign(clip, x) : x);
}

static double load_or_zero(const struct op_call *call, size_t input, int64_t offset)
{
    return op_input(call, input) ? real_load(&call->inputs[input], offset) : 0;
}

/* Of a tensor that has `gates` stretches of hidden units for each direction. */
static int64_t gate_offset(const struct neuron *neuron, int64_t gates, int64_t gate)
{
    return (neuron->direction * gates + gate) * neuron->hidden + neuron->unit;
}

static double from_input(const struct neuron *neuron, int64_t gate)
{
    return neuron->projected[gate_offset(neuron, neuron->gates, gate)] +
           load_or_zero(neuron->call, RECURRENT_BIAS, gate_offset(neuron, 2 * neuron->gates, gate));
}

static double from_state(const struct neuron *neuron, int64_t gate, const double *state)
{
    const double *weights = tensor_at(&neuron->call->inputs[RECURRENT_WEIGHTS],
                                      gate_offset(neuron, neuron->gates, gate) * neuron->hidden);
    double sum = load_or_zero(neuron->call, RECURRENT_BIAS,
                              gate_offset(neuron, 2 * neuron->gates, neuron->gates + gate));

#pragma omp simd reduction(+ : sum)
    for (int64_t index = 0; index < neuron->hidden; index++)
        sum += weights[index] * state[index];
    return sum;
}

static double from_both(const struct neuron *neuron, int64_t gate)
{
    return from_input(neuron, gate) + from_state(neuron, gate, neuron->last);
}

static double open_gate(const struct neuron *neuron, int64_t gate)
{
    const struct tensor *peepholes = op_input(neuron->call, RECURRENT_PEEPHOLES);
    double seen =
        peepholes ? real_load(peepholes, gate_offset(neuron, 3, gate)) * neuron->extra[neuron->unit] : 0;

    return activate(neuron, 0, from_both(neuron, gate) + seen);
}

static double next_of_lstm(const struct neuron *neuron)
{
    double *memory = &neuron->extra[neuron->unit];
    double admitted = open_gate(neuron, LSTM_INPUT);
    double kept = neuron->rule->couples_gates ? 1 - admitted : open_gate(neuron, LSTM_FORGET);

    *memory = kept * *memory + admitted * activate(neuron, 1, from_both(neuron, LSTM_CANDIDATE));
    return open_gate(neuron, LSTM_OUTPUT) * apply(neuron->rule->functions[2], *memory);
}

static double next_of_gru(const struct neuron *neuron)
{
    double kept = open_gate(neuron, GRU_UPDATE);
    double recalled = neuron->rule->linear_before_reset
                          ? open_gate(neuron, GRU_RESET) * from_state(neuron, GRU_CANDIDATE, neuron->last)
                          : from_state(neuron, GRU_CANDIDATE, neuron->extra);

    return (1 - kept) * activate(neuron, 1, from_input(neuron, GRU_CANDIDATE) + recalled) +
           kept * neuron->last[neuron->unit];
}

/* Of the row that an element of a plane belongs to. */
static int64_t length_at(const struct op_call *call, int64_t element)
{
    const struct tensor *lengths = op_input(call, RECURRENT_LENGTHS);
    const int64_t *dims = call->outputs[0].shape.dims;

    return lengths ? tensor_int(lengths, element / dims[3] % dims[2]) : dims[0];
}

static void advance(const struct op_call *call, double *planes, int64_t step, int64_t element,
                    bool only_reset)
{
    const struct recurrence_params *params = call->params;
    const int64_t *dims = call->outputs[0].shape.dims;
    int64_t plane = plane_size(call);
    int64_t length = length_at(call, element);
    int64_t unit = element % dims[3];
    int64_t direction = element / dims[3] / dims[2];
    int64_t time = step < length && (params->starts_reversed || direction == 1) ? length - 1 - step : step;
    int64_t token = time * dims[2] + element / dims[3] % dims[2];
    struct neuron neuron = {
        .call = call,
        .rule = &params->rules[direction],
        .gates = params->gates,
        .hidden = dims[3],
        .direction = direction,
        .unit = unit,
        .projected = tensor_at(&call->inputs[RECURRENT_INPUT], token * dims[1] * params->gates * dims[3]),
        .last = planes + step % 2 * plane + element - unit,
        .extra = planes + PLANE_EXTRA * plane + element - unit,
    };
    double next = neuron.last[unit];

    if (only_reset) {
        neuron.extra[unit] = open_gate(&neuron, GRU_RESET) * neuron.last[unit];
        return;
    }
    if (step < length && params->gates == RNN_GATES)
        next = open_gate(&neuron, 0);
    else if (step < length)
        next = params->gates == LSTM_GATES ? next_of_lstm(&neuron) : next_of_gru(&neuron);
    planes[(1 - step % 2) * plane + element] = next;
    real_store(&call->outputs[0], time * plane + element, step < length ? next : 0);
}

status *wide_recurrence_run(const struct op_call *call, const struct op_work *work)
{
    const struct recurrence_params *params = call->params;
    int64_t steps = call->outputs[0].shape.dims[0];
    int64_t plane = plane_size(call);
    double *planes = work->temporary;

    for (int64_t unit = work->begin; unit < work->end; unit++) {
        if (work->phase == PHASE_START) {
            TRY(recurrence_check_length(length_at(call, unit), steps));
            planes[unit] = load_or_zero(call, RECURRENT_STATE, unit);
            planes[PLANE_EXTRA * plane + unit] = load_or_zero(call, RECURRENT_MEMORY, unit);
        } else if (work->phase == PHASE_FINISH) {
            for (size_t output = 1; op_output(call, output); output++)
                real_store(&call->outputs[output], unit,
                           length_at(call, unit)
                               ? planes[(output == 1 ? steps % 2 : PLANE_EXTRA) * plane + unit]
                               : 0);
        } else if (unit / plane % 2 == 1 || recurrence_resets_first(params)) {
            advance(call, planes, unit / plane / 2, unit % plane, unit / plane % 2 == 0);
        }
    }
    return NULL;
}
