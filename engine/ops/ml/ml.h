/* What the operators of ai.onnx.ml share. Where ONNX leaves a case open, they do as ONNX Runtime does. */
#pragma once

#include "engine/core/string.h"
#include "engine/ops/formula.h"
#include "engine/ops/real.h"

#define DOMAIN_ML "ai.onnx.ml"

enum {
    ML_OPSET = 5
};

/* ---- Features ---- */

#define TYPES_FEATURE (TYPES_FLOAT | TYPES_INDEX)

/* A matrix with a row for each sample, or a vector for one sample. */
status *expect_samples(const struct tensor *x);

static inline double feature_load(const struct tensor *x, int64_t offset)
{
    if (x->dtype == DTYPE_I64)
        return (double)((const int64_t *)x->data)[offset];
    return x->dtype == DTYPE_I32 ? ((const int32_t *)x->data)[offset] : real_load(x, offset);
}

/* The input as an f32 matrix. */
struct value *build_samples(struct builder *builder, struct value *x);

/* An f32 constant of a list that has `rows` rows, or of its transpose. */
struct value *build_matrix(struct builder *builder, struct floats items, size_t rows, bool transposes);

/* x times the transpose of `weights`, which has a row for each target, plus the intercepts if there are any.
 */
struct value *build_linear(struct builder *builder, struct value *x, struct floats weights, size_t targets,
                           struct floats intercepts);

/* ---- Attributes ---- */

/* A list of numbers, from floats or from a tensor. */
struct reals {
    const void *items;
    size_t count;
    bool are_doubles;
};

/* Either name may be NULL. */
status *node_reals(const struct node *node, const char *list_name, const char *tensor_name,
                   struct reals *out_reals);

static inline double reals_at(struct reals reals, size_t index)
{
    return reals.are_doubles ? ((const double *)reals.items)[index] : ((const float *)reals.items)[index];
}

/* ---- Scores ---- */

/* Numbered as ONNX Runtime reads TreeEnsemble's attribute. The specification has the second and third
 * swapped. */
enum transform {
    TRANSFORM_NONE,
    TRANSFORM_LOGISTIC,
    TRANSFORM_SOFTMAX,
    TRANSFORM_SOFTMAX_ZERO,
    TRANSFORM_PROBIT,
};

status *node_transform(const struct node *node, int *out_transform);

float logistic(float score);

/* A lone score is changed only by TRANSFORM_PROBIT. */
void transform_scores(enum transform transform, float *scores, int64_t count);

/* Makes the scores of two classes from the second's: a probability, or else a margin around zero. */
void spread_binary_score(enum transform transform, float score, bool is_probability, float *out_scores);

/* The first of the highest. */
int64_t highest_score(const float *scores, int64_t count);

/* ---- Labels ---- */

struct labels {
    struct ints ints;
    struct strings strings;
    int64_t count;
};

status *node_labels(const struct node *node, const char *ints_name, struct labels *out_labels);

static inline enum dtype labels_dtype(const struct labels *labels)
{
    return labels->strings.count > 0 ? DTYPE_STRING : DTYPE_I64;
}

/* In the few cases where ONNX Runtime answers 0 or 1 whatever the labels are. */
enum {
    LABEL_ZERO = -2,
    LABEL_ONE = -1,
};

/* `choice` is one of those two, or a label's position. */
void label_store(const struct labels *labels, int64_t choice, const struct tensor *output, int64_t row);

/* Replaces the classifier by a node of `kind` that reads `input`, and has its attributes and outputs. */
status *replace_classifier(struct builder *builder, const char *kind, struct value *input);
