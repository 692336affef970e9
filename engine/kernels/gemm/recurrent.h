/* One time step of a recurrent layer, for a stretch of its hidden units. */
#pragma once

#include "engine/core/cpu.h"

#include <stdbool.h>
#include <stdint.h>

enum gate_kind {
    GATE_SIGMOID,
    GATE_TANH,
    GATE_RELU,
    GATE_AFFINE,
    GATE_LEAKY_RELU,
    GATE_THRESHOLDED_RELU,
    GATE_SCALED_TANH,
    GATE_HARD_SIGMOID,
    GATE_ELU,
    GATE_SOFTSIGN,
    GATE_SOFTPLUS,
};

struct gate_function {
    enum gate_kind kind;
    float alpha;
    float beta;
};

struct cell_rule {
    struct gate_function functions[3]; /* ONNX's f, g and h. */
    float clip;
    bool couples_gates;       /* LSTM: what is not let in is remembered. */
    bool linear_before_reset; /* GRU. */
};

enum {
    GRU_UPDATE,
    GRU_RESET,
    GRU_CANDIDATE,
};

/* Every pointer is at the stretch's first unit. Gates come in ONNX's order. */
struct cell {
    const struct cell_rule *rule;
    int64_t count;
    int64_t gate_stride;     /* In all but `recurrent`. */
    const float *projected;  /* The input times its weights. */
    const float *input_bias; /* The two biases and the peepholes may be NULL. */
    const float *recurrent_bias;
    const float *peepholes;
    const float *recurrent; /* The last state times its weights. */
    int64_t recurrent_stride;
    const float *last;
    float *next;
    float *memory; /* LSTM's, updated in place. */
};

typedef void cell_kernel(const struct cell *cell);

SIMD_DECLARE(cell_kernel, cell_rnn, );
SIMD_DECLARE(cell_kernel, cell_lstm, );
SIMD_DECLARE(cell_kernel, cell_gru, );

/* The last state times GRU's reset gate. */
SIMD_DECLARE(cell_kernel, cell_gru_reset, );

/* The hidden units whose weights are packed together. */
enum {
    STRETCH_UNITS = 32
};

/* From at most STRETCH_UNITS rows of `hidden` weights to panels that hold STRETCH_UNITS * hidden. */
SIMD_DECLARE(void, stretch_pack, (float *panels, const float *weights, int64_t units, int64_t hidden));

/* States times the packed weights of one stretch, for gates that follow each other. */
struct stretch_product {
    const float *states;
    int64_t rows;
    int64_t hidden;
    const float *panels;
    int64_t gates;
    float *products; /* Each row gets STRETCH_UNITS for each gate. */
    int64_t product_stride;
};

SIMD_DECLARE(void, stretch_multiply, (const struct stretch_product *product));
