#include "engine/kernels/gemm/recurrent.h"

#include "engine/kernels/simd/trigonometry.h"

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
    TILE_SUMS = 12,
    TILE_STATES = 3,
    QUAD = 4,
    LINE_FLOATS = 16,
};

typedef float quad __attribute__((vector_size(QUAD * 4)));

SIMD_INLINE quad fold_to_quad(vf vector)
{
    union {
        vf whole;
        quad parts[LANES / QUAD];
    } split = { vector };
    quad sum = split.parts[0];

    for (int part = 1; part < LANES / QUAD; part++)
        sum += split.parts[part];
    return sum;
}

SIMD_INLINE quad add_pairs(quad a, quad b)
{
    return __builtin_shufflevector(a, b, 0, 2, 4, 6) + __builtin_shufflevector(a, b, 1, 3, 5, 7);
}

/* The sum of each of four vectors, in half the instructions of four vf_sum(). */
SIMD_INLINE quad sum_each(const vf *vectors)
{
    return add_pairs(add_pairs(fold_to_quad(vectors[0]), fold_to_quad(vectors[1])),
                     add_pairs(fold_to_quad(vectors[2]), fold_to_quad(vectors[3])));
}

SIMD_INLINE void add_products(vf *sums, const float *states, int64_t state_count, const float *weights,
                              int64_t row_count, int64_t length, int64_t count)
{
#pragma GCC unroll 8
    for (int64_t row = 0; row < row_count; row++) {
        vf weight = vf_load_part(weights + row * length, count);

#pragma GCC unroll 3
        for (int64_t state = 0; state < state_count; state++)
            sums[state * row_count + row] += weight * vf_load_part(states + state * length, count);
    }
}

/* `row_count` is 1 or a multiple of four. */
SIMD_INLINE void dot_tile(const struct dots *dots, int64_t first_state, int64_t state_count,
                          int64_t first_row, int64_t row_count)
{
    int64_t length = dots->length;
    const float *states = dots->states + first_state * length;
    const float *weights = dots->weights + first_row * length;
    vf sums[TILE_SUMS] = { 0 };
    int64_t at = 0;

    for (; at + LANES <= length; at += LANES) {
        /* The rows are too short for the hardware to see streams in them, but the next tile is one run. */
        for (int64_t ahead = 0; state_count == 1 && ahead < row_count * LANES; ahead += LINE_FLOATS)
            __builtin_prefetch(weights + row_count * (length + at) + ahead, 0, 2);
        add_products(sums, states + at, state_count, weights + at, row_count, length, LANES);
    }
    if (at < length)
        add_products(sums, states + at, state_count, weights + at, row_count, length, length - at);
#pragma GCC unroll 3
    for (int64_t sum = 0; sum < state_count * row_count; sum += MIN(row_count, QUAD)) {
        float *to = dots->products + (first_state + sum / row_count) * dots->product_stride + first_row +
                    sum % row_count;

        if (row_count == 1)
            *to = vf_sum(sums[sum]);
        else
            memcpy(to, (quad[]){ sum_each(sums + sum) }, sizeof(quad));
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
    const int64_t lone_rows = 8; /* Enough independent sums to hide the latency of an addition. */
    int64_t row = 0;

    for (; dots->state_count == 1 && row + lone_rows <= dots->row_count; row += lone_rows)
        dot_tile(dots, 0, 1, row, lone_rows);
    for (; row + QUAD <= dots->row_count; row += QUAD)
        dot_all_states(dots, row, QUAD);
    for (; row < dots->row_count; row++)
        dot_all_states(dots, row, 1);
}
