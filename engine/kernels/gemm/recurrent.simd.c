#include "engine/kernels/gemm/recurrent.h"

#include "engine/kernels/gemm/simd_tile.h"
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

SIMD_INLINE void advance_lstm(const struct cell *cell)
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
    }
    /* A second loop halves the chain of results that wait for each other. */
    for (int64_t at = 0; at < cell->count; at += LANES) {
        vf memory = vf_load_part(cell->memory + at, cell->count - at);

        vf_store_part(cell->next + at,
                      open_gate(cell, OUTPUT, at, memory) * apply(cell->rule->functions[2], memory),
                      cell->count - at);
    }
}

/* The usual cell is compiled with its functions and its size known, which leaves no branch between gates. */
void SIMD_NAME(cell_lstm)(const struct cell *cell)
{
    static const struct cell_rule usual = { { { GATE_SIGMOID }, { GATE_TANH }, { GATE_TANH } }, INFINITY };
    const struct cell_rule *rule = cell->rule;
    struct cell known = *cell;

    if (cell->count != STRETCH_UNITS || cell->peepholes || rule->couples_gates || rule->clip != usual.clip ||
        rule->functions[0].kind != GATE_SIGMOID || rule->functions[1].kind != GATE_TANH ||
        rule->functions[2].kind != GATE_TANH) {
        advance_lstm(cell);
        return;
    }
    known.rule = &usual;
    known.count = STRETCH_UNITS;
    known.peepholes = NULL;
    advance_lstm(&known);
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

/* ---- The product. A panel is [hidden][TILE_COLUMNS]. ---- */

enum {
    /* Fewer rows take several panels at once, to have sums enough in flight. */
    FEWEST_TILE_ROWS = 4,
    MAX_PANELS = 4,
};

void SIMD_NAME(stretch_pack)(float *panels, const float *weights, int64_t units, int64_t hidden)
{
    memset(panels, 0, (size_t)(STRETCH_UNITS * hidden) * sizeof *panels);
    for (int64_t unit = 0; unit < units; unit++) {
        float *column = panels + unit / TILE_COLUMNS * hidden * TILE_COLUMNS + unit % TILE_COLUMNS;

        for (int64_t at = 0; at < hidden; at++)
            column[at * TILE_COLUMNS] = weights[unit * hidden + at];
    }
}

SIMD_INLINE void multiply_panels(const struct stretch_product *product, int rows, int64_t first, int panels)
{
    const int64_t hidden = product->hidden;
    const float *weights = product->panels + first * hidden * TILE_COLUMNS;
    vf sums[FEWEST_TILE_ROWS - 1][MAX_PANELS * TILE_VECTORS] = { 0 };

    for (int64_t at = 0; at < hidden; at++, weights += TILE_COLUMNS) {
#pragma GCC unroll 8
        for (int64_t vector = 0; vector < panels * TILE_VECTORS; vector++) {
            vf weight = vf_load(weights + vector / TILE_VECTORS * hidden * TILE_COLUMNS +
                                vector % TILE_VECTORS * LANES);

#pragma GCC unroll 3
            for (int row = 0; row < rows; row++)
                sums[row][vector] += product->states[row * hidden + at] * weight;
        }
    }
#pragma GCC unroll 3
    for (int row = 0; row < rows; row++) {
        float *to = product->products + row * product->product_stride + first * TILE_COLUMNS;

#pragma GCC unroll 8
        for (int64_t vector = 0; vector < panels * TILE_VECTORS; vector++)
            vf_store(to + vector * LANES, sums[row][vector]);
    }
}

SIMD_INLINE void multiply_few_rows(const struct stretch_product *product, int rows, int64_t panels)
{
    int64_t first = 0;

    for (; rows == 1 && panels - first >= MAX_PANELS; first += MAX_PANELS)
        multiply_panels(product, rows, first, MAX_PANELS);
    if (rows == 1 && panels - first == 3) {
        multiply_panels(product, rows, first, 3);
        return;
    }
    for (; panels - first >= 2; first += 2)
        multiply_panels(product, rows, first, 2);
    if (first < panels)
        multiply_panels(product, rows, first, 1);
}

void SIMD_NAME(stretch_multiply)(const struct stretch_product *product)
{
    int64_t panels = product->gates * STRETCH_UNITS / TILE_COLUMNS;

    if (product->rows == 1)
        multiply_few_rows(product, 1, panels);
    else if (product->rows == 2)
        multiply_few_rows(product, 2, panels);
    else if (product->rows == 3)
        multiply_few_rows(product, 3, panels);
    for (int64_t panel = 0; product->rows >= FEWEST_TILE_ROWS && panel < panels; panel++) {
        struct tile_operands operands = {
            .a = { product->states, product->hidden, 1 },
            .b = product->panels + panel * product->hidden * TILE_COLUMNS,
            .b_row_stride = TILE_COLUMNS,
            .depth = product->hidden,
            .c = product->products + panel * TILE_COLUMNS,
            .c_row_stride = product->product_stride,
        };

        multiply_tiles(&operands, product->rows, TILE_VECTORS);
    }
}
