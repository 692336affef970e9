/* CachedAttention: a GroupQueryAttention whose past is an input of the model and whose present is an output.
 * Neither is an operand. The run holds them (engine/exec/caches.c), so one plan serves every length, and the
 * present can be the past's own memory with more tokens in it. */
#pragma once

#include "engine/ir/op.h"

enum cached_input {
    CACHED_QUERIES, /* These three are [batch, heads, tokens, size], for the new tokens. */
    CACHED_KEYS,
    CACHED_VALUES,
    CACHED_POSITIONS, /* From CachePositions. These three are the same values in every layer. */
    CACHED_LAST_POSITIONS,
    CACHED_TOTAL_LENGTH,
    CACHED_INPUT_COUNT,
};

/* The attribute `layer` counts the nodes from 0, and `ports` has the input and the output of the keys, and
 * then those of the values. */
struct cached_params {
    int64_t layer;
    int64_t window;
    float scale;
};

/* One layer's keys or values. The heads of each lie `capacity` tokens apart. */
struct cache_memory {
    struct shape past_shape;
    const float *past;
    int64_t past_capacity;
    float *present;
    int64_t length;
    int64_t capacity;
};

/* Checked: the new tokens start within the past, and end within the present. */
struct cache_sequence {
    int64_t first; /* The position of the first new token. */
    int64_t end;   /* No query sees the keys from here on, which pad a prompt. */
};

/* The state of a call in `run`. */
struct cached_state {
    const struct cache_memory *caches; /* The keys, then the values. */
    const struct cache_sequence *sequences;
};

extern const struct op op_cached_attention;

/* MaskLengths(attention mask): seqlens_k and total_sequence_length. It is evaluated, so that the mask's
 * length reaches no plan. */
extern const struct op op_mask_lengths;

/* Checks the call against its caches, and sets its state and its costs. */
status *cached_attention_bind(struct op_call *call, const struct cached_state *state);
