#include "text/pooling.h"

#include "base/arithmetic.h"

#include <math.h>
#include <string.h>

const char *pooling_mode_name(enum pooling_mode mode)
{
    static const char *const names[] = { "cls",          "max",      "mean", "mean_sqrt_len_tokens",
                                         "weightedmean", "lasttoken" };

    return names[mode];
}

bool pooling_normalizes(const struct pooling *pooling)
{
    return pooling->layer_count && !pooling->layers[pooling->layer_count - 1].weights;
}

status *pooling_width(const struct pooling *pooling, size_t token_width, size_t *out_width)
{
    size_t width = pooling->mode_count * token_width;

    REQUIRE(width, "there is nothing to pool");
    for (const struct pooling_layer *layer = pooling->layers; layer < pooling->layers + pooling->layer_count;
         layer++) {
        if (!layer->weights)
            continue;
        REQUIRE(layer->in_width == width, "a Dense layer takes %zu numbers, but gets %zu", layer->in_width,
                width);
        width = layer->out_width;
    }
    *out_width = MIN(width, pooling->kept_width ?: width);
    return NULL;
}

static float dot(const float *a, const float *b, size_t count)
{
    float sum = 0;

#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

void normalize_vector(float *vector, size_t width)
{
    float length = fmaxf(sqrtf(dot(vector, vector, width)), 1e-12F);

    for (size_t i = 0; i < width; i++)
        vector[i] /= length;
}

static void softmax(float *values, size_t count)
{
    float largest = -INFINITY;
    float sum = 0;

    for (size_t i = 0; i < count; i++)
        largest = fmaxf(largest, values[i]);
    for (size_t i = 0; i < count; i++) {
        values[i] = expf(values[i] - largest);
        sum += values[i];
    }
    for (size_t i = 0; i < count; i++)
        values[i] /= sum;
}

static float activate(enum activation activation, float x)
{
    switch (activation) {
    case ACTIVATION_TANH:
        return tanhf(x);
    case ACTIVATION_SIGMOID:
        return 1 / (1 + expf(-x));
    case ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case ACTIVATION_GELU:
        return 0.5F * x * (1 + erff(x * (float)M_SQRT1_2));
    default:
        return x;
    }
}

void activation_apply(enum activation activation, float *values, size_t count)
{
    if (activation == ACTIVATION_SOFTMAX) {
        softmax(values, count);
        return;
    }
    for (size_t i = 0; i < count; i++)
        values[i] = activate(activation, values[i]);
}

/* Rows [first, count) of `tokens`. `out` starts at zero. */
static void pool_mean(enum pooling_mode mode, const float *tokens, size_t first, size_t count, size_t width,
                      float *out)
{
    double total_weight = 0;

    for (size_t row = first; row < count; row++) {
        float weight = mode == POOLING_WEIGHTED_MEAN ? (float)(row + 1) : 1;

#pragma omp simd
        for (size_t i = 0; i < width; i++)
            out[i] += weight * tokens[row * width + i];
        total_weight += weight;
    }

    float divisor = (float)(mode == POOLING_MEAN_SQRT_LENGTH ? sqrt(total_weight) : total_weight);

    for (size_t i = 0; i < width; i++)
        out[i] /= divisor;
}

static void pool(enum pooling_mode mode, const float *tokens, size_t first, size_t count, size_t width,
                 float *out)
{
    if (mode != POOLING_CLS && mode != POOLING_LAST_TOKEN && mode != POOLING_MAX) {
        pool_mean(mode, tokens, first, count, width, out);
        return;
    }
    memcpy(out, tokens + (mode == POOLING_LAST_TOKEN ? count - 1 : first) * width, width * sizeof *out);
    for (size_t row = first + 1; mode == POOLING_MAX && row < count; row++) {
        for (size_t i = 0; i < width; i++)
            out[i] = MAX(out[i], tokens[row * width + i]);
    }
}

static status *apply_dense(const struct pooling_layer *layer, float **vector)
{
    float *out;

    TRY_ALLOC(out = malloc(layer->out_width * sizeof *out));
    for (size_t row = 0; row < layer->out_width; row++)
        out[row] = dot(layer->weights + row * layer->in_width, *vector, layer->in_width) +
                   (layer->bias ? layer->bias[row] : 0);
    activation_apply(layer->activation, out, layer->out_width);
    free(*vector);
    *vector = out;
    return NULL;
}

status *pooling_apply(const struct pooling *pooling, const float *tokens, size_t token_count,
                      size_t token_width, size_t prompt_tokens, float *out_embedding)
{
    SCOPED(free) float *vector = NULL;
    size_t first = pooling->include_prompt ? 0 : prompt_tokens;
    size_t width = pooling->mode_count * token_width;
    size_t final_width;

    TRY(pooling_width(pooling, token_width, &final_width));
    TRY_ALLOC(vector = calloc(width, sizeof *vector));
    for (size_t i = 0; i < pooling->mode_count && first < token_count; i++)
        pool(pooling->modes[i], tokens, first, token_count, token_width, vector + i * token_width);
    for (const struct pooling_layer *layer = pooling->layers; layer < pooling->layers + pooling->layer_count;
         layer++) {
        if (layer->weights) {
            TRY(apply_dense(layer, &vector));
            width = layer->out_width;
        } else {
            normalize_vector(vector, width);
        }
    }
    memcpy(out_embedding, vector, final_width * sizeof *vector);
    return NULL;
}
