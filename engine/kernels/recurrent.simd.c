#include "engine/kernels/recurrent.h"

#include "engine/kernels/simd_trigonometry.h"

static __attribute__((noinline)) vf apply_rare(struct gate_function function, vf x)
{
    vf zero = { 0 };

    switch (function.kind) {
    case GATE_RELU:
        return vf_max(zero, x);
    case GATE_LEAKY_RELU:
        return vf_select(x < 0, x * function.alpha, x);
    case GATE_THRESHOLDED_RELU:
        return vf_select(x > function.alpha, x, zero);
    case GATE_SCALED_TANH:
        return function.alpha * vf_tanh(x * function.beta);
    case GATE_HARD_SIGMOID:
        return vf_clamp(x * function.alpha + function.beta, 0, 1);
    case GATE_ELU:
        return vf_select(x < 0, function.alpha * vf_expm1(x), x);
    case GATE_SOFTSIGN:
        return x / (1 + vf_abs(x));
    case GATE_SOFTPLUS:
        return vf_max(zero, x) + vf_log1p(vf_exp(-vf_abs(x)));
    default:
        return x * function.alpha + function.beta;
    }
}

SIMD_INLINE vf apply(struct gate_function function, vf x)
{
    if (function.kind == GATE_SIGMOID)
        return vf_sigmoid(x);
    return function.kind == GATE_TANH ? vf_tanh(x) : apply_rare(function, x);
}

SIMD_INLINE vf activate(const struct cell *cell, int function, vf x)
{
    return apply(cell->rule->functions[function], vf_clamp(x, -cell->rule->clip, cell->rule->clip));
}

SIMD_INLINE vf load_gate(const struct cell *cell, const float *gates, int64_t gate, int64_t at)
{
    return gates ? vf_load_part(gates + gate * cell->gate_stride + at, cell->count - at) : (vf){ 0 };
}

SIMD_INLINE vf from_input(const struct cell *cell, int64_t gate, int64_t at)
{
    return load_gate(cell, cell->projected, gate, at) + load_gate(cell, cell->input_bias, gate, at);
}

SIMD_INLINE vf from_state(const struct cell *cell, int64_t gate, int64_t at)
{
    return vf_load_part(cell->recurrent + gate * cell->recurrent_stride + at, cell->count - at) +
           load_gate(cell, cell->recurrent_bias, gate, at);
}

SIMD_INLINE vf from_both(const struct cell *cell, int64_t gate, int64_t at)
{
    return from_input(cell, gate, at) + from_state(cell, gate, at);
}

void SIMD_NAME(cell_rnn)(const struct cell *cell)
{
    for (int64_t at = 0; at < cell->count; at += LANES)
        vf_store_part(cell->next + at, activate(cell, 0, from_both(cell, 0, at)), cell->count - at);
}

SIMD_INLINE vf open_gate(const struct cell *cell, int64_t gate, int64_t at, vf memory)
{
    vf sum = from_both(cell, gate, at);

    return activate(cell, 0,
                    cell->peepholes ? sum + load_gate(cell, cell->peepholes, gate, at) * memory : sum);
}

void SIMD_NAME(cell_lstm)(const struct cell *cell)
{
    enum {
        INPUT,
        OUTPUT,
        FORGET,
        CANDIDATE
    };

    for (int64_t at = 0; at < cell->count; at += LANES) {
        vf memory = vf_load_part(cell->memory + at, cell->count - at);
        vf admitted = open_gate(cell, INPUT, at, memory);
        vf kept = cell->rule->couples_gates ? 1 - admitted : open_gate(cell, FORGET, at, memory);

        memory = kept * memory + admitted * activate(cell, 1, from_both(cell, CANDIDATE, at));
        vf_store_part(cell->memory + at, memory, cell->count - at);
        vf_store_part(cell->next + at,
                      open_gate(cell, OUTPUT, at, memory) * apply(cell->rule->functions[2], memory),
                      cell->count - at);
    }
}

void SIMD_NAME(cell_gru_reset)(const struct cell *cell)
{
    for (int64_t at = 0; at < cell->count; at += LANES) {
        vf reset = activate(cell, 0, from_both(cell, GRU_RESET, at));

        vf_store_part(cell->next + at, reset * vf_load_part(cell->last + at, cell->count - at),
                      cell->count - at);
    }
}

void SIMD_NAME(cell_gru)(const struct cell *cell)
{
    for (int64_t at = 0; at < cell->count; at += LANES) {
        vf kept = activate(cell, 0, from_both(cell, GRU_UPDATE, at));
        vf recalled = from_state(cell, GRU_CANDIDATE, at);

        if (cell->rule->linear_before_reset)
            recalled *= activate(cell, 0, from_both(cell, GRU_RESET, at));

        vf candidate = activate(cell, 1, from_input(cell, GRU_CANDIDATE, at) + recalled);
        vf last = vf_load_part(cell->last + at, cell->count - at);
        vf_store_part(cell->next + at, (1 - kept) * candidate + kept * last, cell->count - at);
    }
}

enum {
    TILE_STATES = 3,
    TILE_ROWS = 4,
};

SIMD_INLINE void add_products(vf sums[TILE_STATES][TILE_ROWS], const float *states, int64_t state_count,
                              const float *weights, int64_t row_count, int64_t length, int64_t count)
{
    for (int64_t row = 0; row < row_count; row++) {
        vf weight = vf_load_part(weights + row * length, count);

        for (int64_t state = 0; state < state_count; state++)
            sums[state][row] += weight * vf_load_part(states + state * length, count);
    }
}

SIMD_INLINE void dot_tile(const struct dots *dots, int64_t first_state, int64_t state_count,
                          int64_t first_row, int64_t row_count)
{
    int64_t length = dots->length;
    const float *states = dots->states + first_state * length;
    const float *weights = dots->weights + first_row * length;
    vf sums[TILE_STATES][TILE_ROWS] = { 0 };
    int64_t at = 0;

    for (; at + LANES <= length; at += LANES)
        add_products(sums, states + at, state_count, weights + at, row_count, length, LANES);
    if (at < length)
        add_products(sums, states + at, state_count, weights + at, row_count, length, length - at);
    for (int64_t state = 0; state < state_count; state++) {
        for (int64_t row = 0; row < row_count; row++)
            dots->products[(first_state + state) * dots->product_stride + first_row + row] =
                vf_sum(sums[state][row]);
    }
}

SIMD_INLINE void dot_all_states(const struct dots *dots, int64_t first_row, int64_t row_count)
{
    int64_t state = 0;

    for (; state + TILE_STATES <= dots->state_count; state += TILE_STATES)
        dot_tile(dots, state, TILE_STATES, first_row, row_count);
    if (dots->state_count - state == 2)
        dot_tile(dots, state, 2, first_row, row_count);
    else if (dots->state_count - state == 1)
        dot_tile(dots, state, 1, first_row, row_count);
}

void SIMD_NAME(dot_rows)(const struct dots *dots)
{
    int64_t row = 0;

    for (; row + TILE_ROWS <= dots->row_count; row += TILE_ROWS)
        dot_all_states(dots, row, TILE_ROWS);
    for (; row < dots->row_count; row++)
        dot_all_states(dots, row, 1);
}
