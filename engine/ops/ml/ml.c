#include "engine/ops/ml/ml.h"

#include <math.h>

status *expect_samples(const struct tensor *x)
{
    TRY(require_type(x->dtype, TYPES_FEATURE, "the input"));
    return expect_rank(x, "the input", 1, 2);
}

struct value *build_samples(struct builder *builder, struct value *x)
{
    return BUILD_ON_AXIS(builder, "Flatten", -1, build_cast(builder, x, DTYPE_F32));
}

struct value *build_matrix(struct builder *builder, struct floats items, size_t rows, bool transposes)
{
    SCOPED(constant_unref) struct constant *matrix = NULL;
    size_t columns = items.count / rows;
    struct shape shape =
        transposes ? SHAPE((int64_t)columns, (int64_t)rows) : SHAPE((int64_t)rows, (int64_t)columns);

    if (!builder->failure)
        builder->failure = constant_new(DTYPE_F32, &shape, &matrix);
    if (builder->failure)
        return NULL;
    float *data = constant_data(matrix);
    for (size_t index = 0; index < rows * columns; index++)
        data[transposes ? index % columns * rows + index / columns : index] = items.items[index];
    return build_constant(builder, matrix);
}

status *node_reals(const struct node *node, const char *list_name, const char *tensor_name,
                   struct reals *out_reals)
{
    struct floats list = list_name ? node_floats(node, list_name) : (struct floats){ 0 };
    const struct constant *tensor = tensor_name ? node_tensor(node, tensor_name) : NULL;

    *out_reals = (struct reals){ list.items, list.count };
    if (!tensor || shape_count(&tensor->view.shape) == 0)
        return NULL;
    REQUIRE(list.count == 0, "it has both %s and %s", list_name, tensor_name);
    TRY(require_type(tensor->view.dtype, TYPES_FLOAT, tensor_name));
    *out_reals = (struct reals){ constant_data(tensor), (size_t)shape_count(&tensor->view.shape),
                                 tensor->view.dtype == DTYPE_F64 };
    return NULL;
}

status *node_transform(const struct node *node, int *out_transform)
{
    return node_choice(node, "post_transform",
                       (const char *[]){ "NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT", NULL },
                       out_transform);
}

float logistic(float score)
{
    return 1 / (1 + expf(-score));
}

/* By Winitzki's approximation of the inverse error function, whose error of 2e-3 ONNX Runtime's answers have.
 */
static float probit(float probability)
{
    const float a = 0.147F;
    float x = 2 * probability - 1;
    float logarithm = logf((1 - x) * (1 + x));
    float middle = 2 / ((float)M_PI * a) + logarithm / 2;

    return (float)M_SQRT2 * copysignf(sqrtf(sqrtf(middle * middle - 1 / a * logarithm) - middle), x);
}

static void softmax(float *scores, int64_t count, bool keeps_zeroes)
{
    float highest = scores[highest_score(scores, count)];
    float sum = 0;

    for (int64_t index = 0; index < count; index++) {
        scores[index] = keeps_zeroes && fabsf(scores[index]) <= 1e-7F ? 0 : expf(scores[index] - highest);
        sum += scores[index];
    }
    for (int64_t index = 0; index < count; index++)
        scores[index] /= sum;
}

void transform_scores(enum transform transform, float *scores, int64_t count)
{
    if (transform == TRANSFORM_NONE || (count == 1 && transform != TRANSFORM_PROBIT))
        return;
    if (transform == TRANSFORM_SOFTMAX || transform == TRANSFORM_SOFTMAX_ZERO) {
        softmax(scores, count, transform == TRANSFORM_SOFTMAX_ZERO);
        return;
    }
    for (int64_t index = 0; index < count; index++)
        scores[index] = transform == TRANSFORM_PROBIT ? probit(scores[index]) : logistic(scores[index]);
}

void spread_binary_score(enum transform transform, float score, bool is_probability, float *out_scores)
{
    out_scores[0] = is_probability && transform != TRANSFORM_LOGISTIC ? 1 - score : -score;
    out_scores[1] = score;
    if (transform == TRANSFORM_PROBIT || transform == TRANSFORM_LOGISTIC)
        transform_scores(transform, out_scores, 2);
}

int64_t highest_score(const float *scores, int64_t count)
{
    int64_t highest = 0;

    for (int64_t index = 1; index < count; index++)
        highest = scores[index] > scores[highest] ? index : highest;
    return highest;
}

status *node_labels(const struct node *node, const char *ints_name, struct labels *out_labels)
{
    out_labels->ints = node_ints(node, ints_name);
    out_labels->strings = node_strings(node, "classlabels_strings");
    out_labels->count = (int64_t)(out_labels->strings.count ?: out_labels->ints.count);
    REQUIRE(out_labels->count > 0, "it has neither %s nor classlabels_strings", ints_name);
    return NULL;
}

void label_store(const struct labels *labels, int64_t choice, const struct tensor *output, int64_t row)
{
    static const struct string zero = { 1, "0" };
    static const struct string one = { 1, "1" };

    if (output->dtype == DTYPE_I64)
        ((int64_t *)output->data)[row] = choice < 0 ? choice == LABEL_ONE : labels->ints.items[choice];
    else if (choice < 0)
        ((string_ref *)output->data)[row] = choice == LABEL_ONE ? &one : &zero;
    else
        ((string_ref *)output->data)[row] = string_of_attribute(labels->strings.items[choice]);
}

status *replace_classifier(struct builder *builder, const char *kind, struct value *input)
{
    struct value *label = build_node(builder, kind, VALUES(input), 2);

    build_inherit_attributes(builder);
    return BUILD_REPLACE(builder, label, build_output(builder, 1));
}
