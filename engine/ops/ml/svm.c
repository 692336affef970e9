/* SVMClassifier and SVMRegressor. The kernel between the samples and the support vectors is a formula of
 * other operators. A classifier then holds a vote between each two classes, as libsvm does. */
#include "engine/ops/ml/ml.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum kernel {
    KERNEL_LINEAR,
    KERNEL_POLY,
    KERNEL_RBF,
    KERNEL_SIGMOID,
};

enum {
    MAX_CLASSES = 1024,
    COUPLING_ROUNDS = 100,
};

static status *build_kernel(struct builder *builder, struct value *x, size_t vector_count,
                            struct value **out_kernel)
{
    const struct node *node = builder->anchor;
    struct floats vectors = node_floats(node, "support_vectors");
    struct floats given = node_floats(node, "kernel_params");
    int kernel;

    TRY(node_choice(node, "kernel_type", (const char *[]){ "LINEAR", "POLY", "RBF", "SIGMOID", NULL },
                    &kernel));
    REQUIRE(given.count == 0 || given.count >= 3, "kernel_params has %zu items, expected 3", given.count);
    REQUIRE(vectors.count > 0 && vectors.count % vector_count == 0,
            "support_vectors has %zu items for %zu vectors", vectors.count, vector_count);

    const float *settings = given.count ? given.items : (const float[3]){ 0 };
    const float gamma = settings[0];
    struct value *samples = build_samples(builder, x);

    if (kernel == KERNEL_RBF) {
        struct value *distances =
            BUILD(builder, "SquaredDistances", samples, build_matrix(builder, vectors, vector_count, true));

        *out_kernel = BUILD(builder, "Exp", build_scaled(builder, distances, -gamma));
        return NULL;
    }
    *out_kernel = build_linear(builder, samples, vectors, vector_count, (struct floats){ 0 });
    if (kernel == KERNEL_LINEAR)
        return NULL;
    struct value *shifted = BUILD(builder, "Add", build_scaled(builder, *out_kernel, gamma),
                                  build_scalar(builder, DTYPE_F32, settings[1]));

    *out_kernel = kernel == KERNEL_SIGMOID
                      ? BUILD(builder, "Tanh", shifted)
                      : BUILD(builder, "Pow", shifted, build_scalar(builder, DTYPE_F32, settings[2]));
    return NULL;
}

static status *first_rho(const struct node *node, struct floats *out_rho)
{
    *out_rho = node_floats(node, "rho");
    REQUIRE(out_rho->count > 0, "it has no rho");
    out_rho->count = 1;
    return NULL;
}

/* ONNX Runtime ignores its post_transform. */
static status *expand_regressor(struct node *node)
{
    struct builder builder = builder_at(node);
    int64_t vector_count = node_int(node, "n_supports", 0);
    struct floats coefficients = node_floats(node, "coefficients");
    struct floats rho;
    struct value *terms;

    TRY(first_rho(node, &rho));
    if (vector_count > 0) {
        REQUIRE(coefficients.count >= (size_t)vector_count,
                "there are %zu coefficients for %" PRId64 " vectors", coefficients.count, vector_count);
        coefficients.count = (size_t)vector_count;
        TRY(build_kernel(&builder, node->inputs[0], coefficients.count, &terms));
    } else {
        terms = build_samples(&builder, node->inputs[0]);
    }
    struct value *score = build_linear(&builder, terms, coefficients, 1, rho);

    if (node_int(node, "one_class", 0))
        score =
            BUILD(&builder, "Where", BUILD(&builder, "Greater", score, build_scalar(&builder, DTYPE_F32, 0)),
                  build_scalar(&builder, DTYPE_F32, 1), build_scalar(&builder, DTYPE_F32, -1));
    return BUILD_REPLACE(&builder, score);
}

struct params {
    int transform;
    struct labels labels;
    struct ints vectors_per_class;
    struct floats coefficients; /* [classes - 1][vectors] */
    struct floats rho;
    struct floats slopes; /* Of the sigmoids that turn decisions into probabilities. */
    struct floats offsets;
    int64_t vector_count; /* If 0, the input is a linear score for each class. */
    int64_t pair_count;
    bool has_negative_coefficients;
};

static status *parse(const struct node *node, void *storage)
{
    struct params *params = storage;

    *params = (struct params){
        .vectors_per_class = node_ints(node, "vectors_per_class"),
        .coefficients = node_floats(node, "coefficients"),
        .rho = node_floats(node, "rho"),
        .slopes = node_floats(node, "prob_a"),
        .offsets = node_floats(node, "prob_b"),
    };
    TRY(node_transform(node, &params->transform));
    TRY(node_labels(node, "classlabels_ints", &params->labels));
    for (size_t index = 0; index < params->vectors_per_class.count; index++) {
        int64_t count = params->vectors_per_class.items[index];

        REQUIRE((uint64_t)count <= params->coefficients.count, "vectors_per_class holds %" PRId64, count);
        params->vector_count += count;
    }
    for (size_t index = 0; index < params->coefficients.count; index++)
        params->has_negative_coefficients |= params->coefficients.items[index] < 0;
    if (params->vector_count == 0)
        return NULL;

    const int64_t classes = params->labels.count;
    REQUIRE(classes >= 2 && classes <= MAX_CLASSES, "there are %" PRId64 " classes, expected 2 to %d",
            classes, MAX_CLASSES);
    params->pair_count = classes * (classes - 1) / 2;
    REQUIRE((int64_t)params->vectors_per_class.count == classes,
            "vectors_per_class has %zu items for %" PRId64 " classes", params->vectors_per_class.count,
            classes);
    REQUIRE((int64_t)params->coefficients.count >= (classes - 1) * params->vector_count,
            "there are %zu coefficients, expected %" PRId64, params->coefficients.count,
            (classes - 1) * params->vector_count);
    REQUIRE((int64_t)params->rho.count >= params->pair_count &&
                params->slopes.count == params->offsets.count &&
                (params->slopes.count == 0 || (int64_t)params->slopes.count >= params->pair_count),
            "rho, prob_a and prob_b need an item for each of the %" PRId64 " pairs of classes",
            params->pair_count);
    return NULL;
}

static status *expand_classifier(struct node *node)
{
    struct builder builder = builder_at(node);
    struct params params;
    struct floats rho;
    struct value *terms;

    TRY(parse(node, &params));
    TRY(first_rho(node, &rho));
    if (params.vector_count > 0)
        TRY(build_kernel(&builder, node->inputs[0], (size_t)params.vector_count, &terms));
    else
        terms = build_linear(&builder, build_samples(&builder, node->inputs[0]), params.coefficients,
                             (size_t)params.labels.count, rho);
    return replace_classifier(&builder, "ClassifyByVotes", terms);
}

static bool gives_decisions(const struct params *params)
{
    return params->vector_count > 0 && params->slopes.count == 0;
}

static status *infer(struct op_call *call)
{
    const struct params *params = call->params;
    int64_t rows = call->inputs[0].shape.dims[0];

    op_set_output(call, 0, labels_dtype(&params->labels), &SHAPE(rows));
    op_set_output(call, 1, DTYPE_F32,
                  &SHAPE(rows, gives_decisions(params) ? MAX(params->pair_count, 2) : params->labels.count));
    return NULL;
}

static status *lower(struct op_call *call)
{
    const struct params *params = call->params;
    const int64_t classes = params->labels.count;

    call->scratch_bytes = (size_t)(3 * params->pair_count + 4 * classes) * sizeof(float);
    op_add_phase(call, OP_PARALLEL, call->inputs[0].shape.dims[0],
                 (double)(classes * (params->vector_count + 6) + 30 * params->pair_count) * COST_SCALAR_NS);
    return NULL;
}

static double dot(const float *a, const float *b, int64_t count)
{
    double sums[4] = { 0 };
    int64_t index = 0;

    for (; index + 4 <= count; index += 4) {
        for (int part = 0; part < 4; part++)
            sums[part] += a[index + part] * b[index + part];
    }
    for (; index < count; index++)
        sums[0] += a[index] * b[index];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

static int64_t vote(const struct params *params, const float *kernel, float *votes, float *out_decisions)
{
    const int64_t classes = params->labels.count;
    const int64_t *counts = params->vectors_per_class.items;
    const float *coefficients = params->coefficients.items;
    int64_t pair = 0;

    memset(votes, 0, (size_t)classes * sizeof *votes);
    for (int64_t a = 0, a_first = 0; a < classes; a_first += counts[a++]) {
        for (int64_t b = a + 1, b_first = a_first + counts[a]; b < classes; b_first += counts[b++]) {
            double decision =
                dot(coefficients + (b - 1) * params->vector_count + a_first, kernel + a_first, counts[a]) +
                dot(coefficients + a * params->vector_count + b_first, kernel + b_first, counts[b]) +
                params->rho.items[pair];

            out_decisions[pair++] = (float)decision;
            votes[decision > 0 ? a : b]++;
        }
    }
    return highest_score(votes, classes);
}

/* The matrix whose quadratic form is least at the classes' probabilities. */
static void make_coupling(const struct params *params, const float *decisions, float *q)
{
    const int64_t classes = params->labels.count;
    int64_t pair = 0;

    memset(q, 0, (size_t)(classes * classes) * sizeof *q);
    for (int64_t a = 0; a < classes; a++) {
        for (int64_t b = a + 1; b < classes; b++, pair++) {
            float a_wins =
                logistic(-(decisions[pair] * params->slopes.items[pair] + params->offsets.items[pair]));

            a_wins = a_wins < 1e-7F ? 1e-7F : a_wins > 1 - 1e-7F ? 1 - 1e-7F : a_wins;
            q[a * classes + a] += (1 - a_wins) * (1 - a_wins);
            q[b * classes + b] += a_wins * a_wins;
            q[a * classes + b] = q[b * classes + a] = -a_wins * (1 - a_wins);
        }
    }
}

/* The second method of Wu, Lin and Weng (2004), which stops where libsvm does. */
static void couple(const float *q, int64_t classes, float *gradient, float *p)
{
    for (int64_t index = 0; index < classes; index++)
        p[index] = 1 / (float)classes;
    for (int round = 0; round < COUPLING_ROUNDS; round++) {
        float error = 0;

        for (int64_t index = 0; index < classes; index++)
            gradient[index] = (float)dot(q + index * classes, p, classes);
        float form = (float)dot(gradient, p, classes);

        for (int64_t index = 0; index < classes; index++)
            error = fmaxf(error, fabsf(gradient[index] - form));
        if (error < 0.005F / (float)classes)
            return;
        for (int64_t index = 0; index < classes; index++) {
            const float *row = q + index * classes;
            float change = (form - gradient[index]) / row[index];
            float total = 1 + change;

            p[index] += change;
            form = (form + change * (change * row[index] + 2 * gradient[index])) / total / total;
            for (int64_t other = 0; other < classes; other++) {
                gradient[other] = (gradient[other] + change * row[other]) / total;
                p[other] /= total;
            }
        }
    }
}

/* Of two linear classes, the second wins whenever either score is high. */
static int64_t classify_linear(const struct params *params, const float *terms, float *out_scores)
{
    const int64_t classes = params->labels.count;
    const int64_t best = highest_score(terms, classes);
    const bool is_high = params->has_negative_coefficients ? terms[best] > 0 : terms[best] >= 0.5F;

    memcpy(out_scores, terms, (size_t)classes * sizeof *terms);
    transform_scores(params->transform, out_scores, classes);
    return classes == 2 && params->slopes.count == 0 && is_high ? 1 : best;
}

static int64_t classify(const struct params *params, const float *kernel, float *scratch, float *out_scores)
{
    const int64_t classes = params->labels.count;
    float *decisions = scratch + classes;
    const int64_t winner = vote(params, kernel, scratch, decisions);

    if (!gives_decisions(params)) {
        make_coupling(params, decisions, decisions + params->pair_count);
        couple(decisions + params->pair_count, classes, scratch, out_scores);
        transform_scores(params->transform, out_scores, classes);
    } else if (classes == 2) {
        spread_binary_score(params->transform, decisions[0], params->transform != TRANSFORM_NONE, out_scores);
    } else {
        memcpy(out_scores, decisions, (size_t)params->pair_count * sizeof *decisions);
        transform_scores(params->transform, out_scores, params->pair_count);
    }
    return winner;
}

static status *run(const struct op_call *call, const struct op_work *work)
{
    const struct params *params = call->params;

    for (int64_t row = work->begin; row < work->end; row++) {
        const float *terms = tensor_at(&call->inputs[0], row * call->inputs[0].shape.dims[1]);
        float *scores = tensor_at(&call->outputs[1], row * call->outputs[1].shape.dims[1]);
        int64_t winner = params->vector_count > 0 ? classify(params, terms, work->scratch, scores)
                                                  : classify_linear(params, terms, scores);

        label_store(&params->labels, winner, &call->outputs[0], row);
    }
    return NULL;
}

static const struct op op_votes = {
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 2,
    .string_outputs = true,
    .params_bytes = sizeof(struct params),
    .parse = parse,
    .infer = infer,
    .lower = lower,
    .run = run,
};

OP_ROWS({ DOMAIN_ML, "SVMRegressor", 1, ML_OPSET, FORMULA(1, 1, expand_regressor),
          "coefficients kernel_params kernel_type n_supports one_class post_transform rho support_vectors" },
        { DOMAIN_ML, "SVMClassifier", 1, ML_OPSET, FORMULA(1, 1, expand_classifier, .max_outputs = 2),
          "classlabels_ints classlabels_strings coefficients kernel_params kernel_type post_transform prob_a "
          "prob_b rho support_vectors vectors_per_class" },
        { DOMAIN_INTERNAL, "ClassifyByVotes", 1, OPSET_MAX, &op_votes });
