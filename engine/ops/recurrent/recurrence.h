/* The part of RNN, GRU and LSTM that has to go step by step. It has their inputs, outputs and attributes, but
 * its first input is already multiplied by the input weights, and time is always the first axis. */
#pragma once

#include "engine/ir/op.h"
#include "engine/kernels/gemm/recurrent.h"

enum {
    RECURRENT_INPUT,
    RECURRENT_INPUT_WEIGHTS,
    RECURRENT_WEIGHTS,
    RECURRENT_BIAS,
    RECURRENT_LENGTHS,
    RECURRENT_STATE,
    RECURRENT_MEMORY,
    RECURRENT_PEEPHOLES,
    RECURRENT_INPUT_COUNT,
};

/* The attribute "gates" tells the three apart. */
enum {
    RNN_GATES = 1,
    GRU_GATES = 3,
    LSTM_GATES = 4,
};

struct recurrence_params {
    int64_t gates;
    int64_t directions;
    bool starts_reversed;
    int64_t hidden_size; /* 0 if it is left to the weights. */
    struct cell_rule rules[2];

    /* Constant weights of f32 are packed on loading. */
    struct buffer *packed;
    struct tensor packed_from; /* Without its data. */
};

status *recurrence_parse(const struct node *node, void *storage);

/* Such a GRU needs every unit's reset gate before it can multiply for any unit's candidate. */
static inline bool recurrence_resets_first(const struct recurrence_params *params)
{
    return params->gates == GRU_GATES && !params->rules[0].linear_before_reset;
}

/* Weights in panels, by direction, then by stretch of hidden units, then by gate. */
static inline int64_t recurrence_panels_offset(const struct recurrence_params *params, int64_t hidden,
                                               int64_t stretch, int64_t gate)
{
    return (stretch * params->gates + gate) * STRETCH_UNITS * hidden;
}

size_t recurrence_packed_bytes(const struct recurrence_params *params, int64_t hidden);
void recurrence_pack(const struct recurrence_params *params, const struct tensor *weights, float *panels);
status *recurrence_prepare(struct node *node, const struct op_env *env);
void recurrence_release(void *params);

status *recurrence_check_length(int64_t length, int64_t steps);

/* For f64. */
status *wide_recurrence_lower(struct op_call *call);
status *wide_recurrence_run(const struct op_call *call, const struct op_work *work);
