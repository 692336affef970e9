/* From one text's token vectors to its embedding, as sentence-transformers' modules after the Transformer
 * compute it. Pure: any threads may share one `struct pooling`. */
#pragma once

#include "base/status.h"

/* In the order in which an old config's modes are concatenated. */
enum pooling_mode {
    POOLING_CLS,
    POOLING_MAX,
    POOLING_MEAN,
    POOLING_MEAN_SQRT_LENGTH,
    POOLING_WEIGHTED_MEAN,
    POOLING_LAST_TOKEN,
    POOLING_MODE_COUNT,
};

enum activation {
    ACTIVATION_IDENTITY,
    ACTIVATION_TANH,
    ACTIVATION_SIGMOID,
    ACTIVATION_RELU,
    ACTIVATION_GELU,
    ACTIVATION_SOFTMAX,
};

enum {
    POOLING_MAX_LAYERS = 16,
    POOLING_MAX_WIDTH = 65536,
};

/* A Dense layer, or with no weights a Normalize. */
struct pooling_layer {
    const float *weights; /* [out_width, in_width] */
    const float *bias;    /* Or NULL. */
    size_t in_width;
    size_t out_width;
    enum activation activation;
};

struct pooling {
    enum pooling_mode modes[POOLING_MODE_COUNT]; /* Their results are concatenated. */
    size_t mode_count;
    bool include_prompt;
    struct pooling_layer layers[POOLING_MAX_LAYERS];
    size_t layer_count;
    size_t kept_width; /* The embedding is cut to this at the end. 0 keeps it all. */
};

/* As sentence-transformers spells it: "mean", "lasttoken" and so on. */
const char *pooling_mode_name(enum pooling_mode mode);

/* Whether the model ends by giving its embeddings unit length. */
bool pooling_normalizes(const struct pooling *pooling);

/* The embedding's width. Fails if the Dense layers do not fit token vectors of this width. */
status *pooling_width(const struct pooling *pooling, size_t token_width, size_t *out_width);

/* `tokens` is [token_count, token_width], without padding. The first `prompt_tokens` are left out unless
 * include_prompt is set. No tokens pool to zeros. `out_embedding` has room for pooling_width(). */
status *pooling_apply(const struct pooling *pooling, const float *tokens, size_t token_count,
                      size_t token_width, size_t prompt_tokens, float *out_embedding);

/* In place. A vector of zeros stays one. */
void normalize_vector(float *vector, size_t width);
void activation_apply(enum activation activation, float *values, size_t count);
