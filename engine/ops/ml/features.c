/* Operators that prepare numeric features. A tree's threshold may lie on one of their results, so each rounds
 * where ONNX Runtime does. */
#include "engine/ops/ml/ml.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum {
    UNIT_ELEMENTS = 4096
};

/* ---- Scaler and Imputer, whose settings are one for all features or one for each ---- */

static int64_t feature_count(const struct tensor *x)
{
    return x->shape.rank == 0 ? 1 : x->shape.dims[x->shape.rank > 1];
}

static status *lower_elements(struct op_call *call)
{
    int64_t count = tensor_count(&call->inputs[0]);

    op_add_phase(call, OP_PARALLEL, divide_up(count, UNIT_ELEMENTS),
                 (double)MIN(count, UNIT_ELEMENTS) * COST_SCALAR_NS);
    return NULL;
}

/* Goes through the elements of a range of units, and through `period` settings over and over. */
#define FOR_EACH_ELEMENT(index, setting, call, work, period)                               \
    for (int64_t index = (work)->begin * UNIT_ELEMENTS, setting = index % (period),        \
                 end = MIN((work)->end * UNIT_ELEMENTS, tensor_count(&(call)->inputs[0])); \
         index < end; index++, setting = setting + 1 == (period) ? 0 : setting + 1)

struct scaler {
    struct floats offsets;
    struct floats scales;
};

static status *parse_scaler(const struct node *node, void *storage)
{
    struct scaler *scaler = storage;

    *scaler = (struct scaler){ node_floats(node, "offset"), node_floats(node, "scale") };
    REQUIRE(scaler->scales.count > 0 && scaler->scales.count == scaler->offsets.count,
            "there are %zu scales and %zu offsets", scaler->scales.count, scaler->offsets.count);
    return NULL;
}

static status *infer_scaler(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];
    int64_t count = (int64_t)((const struct scaler *)call->params)->scales.count;

    TRY(require_type(x->dtype, TYPES_FEATURE, "the input"));
    REQUIRE(count == 1 || count == feature_count(x), "the input has %" PRId64 " features, expected %" PRId64,
            feature_count(x), count);
    op_set_output(call, 0, DTYPE_F32, &x->shape);
    return NULL;
}

static status *run_scaler(const struct op_call *call, const struct op_work *work)
{
    const struct scaler scaler = *(const struct scaler *)call->params;
    const struct tensor x = call->inputs[0];
    const int64_t period = (int64_t)scaler.scales.count;
    float *y = call->outputs[0].data;

    FOR_EACH_ELEMENT(index, feature, call, work, period)
    {
        float offset = scaler.offsets.items[feature];
        float scale = scaler.scales.items[feature];

        if (x.dtype == DTYPE_F32)
            y[index] = (((const float *)x.data)[index] - offset) * scale;
        else if (x.dtype == DTYPE_F64)
            y[index] = (float)((((const double *)x.data)[index] - offset) * scale);
        else
            y[index] = ((float)feature_load(&x, index) - offset) * scale;
    }
    return NULL;
}

struct imputer {
    struct floats floats;
    struct ints ints;
    float replaced_float;
    int64_t replaced_int;
};

static status *parse_imputer(const struct node *node, void *storage)
{
    *(struct imputer *)storage = (struct imputer){
        node_floats(node, "imputed_value_floats"),
        node_ints(node, "imputed_value_int64s"),
        node_float(node, "replaced_value_float", 0),
        node_int(node, "replaced_value_int64", 0),
    };
    return NULL;
}

static int64_t imputed_count(const struct op_call *call)
{
    const struct imputer *imputer = call->params;

    return (int64_t)(dtype_is_float(call->inputs[0].dtype) ? imputer->floats.count : imputer->ints.count);
}

static status *infer_imputer(struct op_call *call)
{
    const struct tensor *x = &call->inputs[0];

    TRY(require_type(x->dtype, TYPES_FEATURE, "the input"));
    REQUIRE(imputed_count(call) > 0, "it has no imputed value for an input of %s", dtype_name(x->dtype));
    op_set_output(call, 0, x->dtype, &x->shape);
    return NULL;
}

static status *run_imputer(const struct op_call *call, const struct op_work *work)
{
    const struct imputer imputer = *(const struct imputer *)call->params;
    const struct tensor x = call->inputs[0];
    const struct tensor y = call->outputs[0];
    const int64_t period = imputed_count(call) == feature_count(&x) ? imputed_count(call) : 1;

    FOR_EACH_ELEMENT(index, feature, call, work, period)
    {
        if (dtype_is_float(x.dtype)) {
            double value = real_load(&x, index);
            bool is_replaced =
                value == imputer.replaced_float || (isnan(value) && isnan(imputer.replaced_float));

            real_store(&y, index, is_replaced ? imputer.floats.items[feature] : value);
            continue;
        }
        int64_t value =
            x.dtype == DTYPE_I64 ? ((const int64_t *)x.data)[index] : ((const int32_t *)x.data)[index];

        value = value == imputer.replaced_int ? imputer.ints.items[feature] : value;
        if (x.dtype == DTYPE_I64)
            ((int64_t *)y.data)[index] = value;
        else
            ((int32_t *)y.data)[index] = (int32_t)value;
    }
    return NULL;
}

/* ---- Normalizer ---- */

enum norm {
    NORM_MAX,
    NORM_L1,
    NORM_L2,
};

static status *parse_normalizer(const struct node *node, void *params)
{
    return node_choice(node, "norm", (const char *[]){ "MAX", "L1", "L2", NULL }, params);
}

static status *infer_normalizer(struct op_call *call)
{
    TRY(expect_samples(&call->inputs[0]));
    op_set_output(call, 0, DTYPE_F32, &call->inputs[0].shape);
    return NULL;
}

static status *lower_rows(struct op_call *call)
{
    const struct tensor *y = &call->outputs[0];

    op_add_phase(call, OP_PARALLEL, tensor_dim_from_end(y, 2),
                 (double)tensor_dim_from_end(y, 1) * 2 * COST_SCALAR_NS);
    return NULL;
}

__attribute__((always_inline)) static inline void normalize_row(enum norm norm, const struct tensor *x,
                                                                int64_t first, int64_t end, float *y)
{
    float size = norm == NORM_MAX ? -FLT_MAX : 0;

    for (int64_t index = first; index < end; index++) {
        double value = feature_load(x, index);

        if (norm == NORM_MAX)
            size = (float)value > size ? (float)value : size;
        else if (value != 0)
            size += (float)(norm == NORM_L1 ? fabs(value) : value * value);
    }
    for (int64_t index = first; index < end; index++) {
        double value = feature_load(x, index);

        /* Rows of TF-IDF are mostly zeroes. */
        if (size == 0 || (value == 0 && size > 0))
            y[index] = (float)value;
        else if (norm == NORM_L2)
            y[index] = copysignf(sqrtf((float)(value * value) / size), (float)value);
        else
            y[index] = (float)value / size;
    }
}

static status *run_normalizer(const struct op_call *call, const struct op_work *work)
{
    const struct tensor x = call->inputs[0];
    const int64_t width = tensor_dim_from_end(&x, 1);
    const enum norm norm = *(const int *)call->params;
    float *y = call->outputs[0].data;

    for (int64_t row = work->begin; row < work->end; row++) {
        /* The common case gets a copy of its own, in which the compiler knows both. */
        if (norm == NORM_L2 && x.dtype == DTYPE_F32)
            normalize_row(NORM_L2, &(const struct tensor){ DTYPE_F32, .data = x.data }, row * width,
                          (row + 1) * width, y);
        else
            normalize_row(norm, &x, row * width, (row + 1) * width, y);
    }
    return NULL;
}

/* ---- FeatureVectorizer, which cuts or pads each input to its stated width ---- */

static status *parse_vectorizer(const struct node *node, void *params)
{
    struct ints widths = *(struct ints *)params = node_ints(node, "inputdimensions");

    REQUIRE(widths.count == node->input_count, "inputdimensions has %zu items for %zu inputs", widths.count,
            node->input_count);
    for (size_t index = 0; index < widths.count; index++) {
        REQUIRE(node->inputs[index], "input %zu is omitted", index);
        REQUIRE((uint64_t)widths.items[index] <= INT32_MAX, "inputdimensions holds %" PRId64,
                widths.items[index]);
    }
    return NULL;
}

static int64_t sample_count(const struct tensor *x)
{
    return x->shape.rank > 1 ? x->shape.dims[0] : 1;
}

static status *infer_vectorizer(struct op_call *call)
{
    const int64_t rows = sample_count(&call->inputs[0]);
    int64_t width = 0;

    for (size_t index = 0; index < call->input_count; index++) {
        TRY(require_type(call->inputs[index].dtype, TYPES_FEATURE, "an input"));
        REQUIRE(sample_count(&call->inputs[index]) == rows,
                "input %zu has %" PRId64 " rows, expected %" PRId64, index,
                sample_count(&call->inputs[index]), rows);
        width += ((const struct ints *)call->params)->items[index];
    }
    op_set_output(call, 0, DTYPE_F32, &SHAPE(rows, width));
    return NULL;
}

static status *run_vectorizer(const struct op_call *call, const struct op_work *work)
{
    const struct ints *widths = call->params;
    const int64_t *dims = call->outputs[0].shape.dims;
    float *y = tensor_at(&call->outputs[0], work->begin * dims[1]);

    for (int64_t row = work->begin; row < work->end; row++) {
        for (size_t input = 0; input < call->input_count; input++) {
            const struct tensor *x = &call->inputs[input];
            const int64_t given = tensor_count(x) / dims[0];

            for (int64_t index = 0; index < widths->items[input]; index++)
                *y++ = index < given ? (float)feature_load(x, row * given + index) : 0;
        }
    }
    return NULL;
}

/* ---- Formulas ---- */

static status *expand_binarizer(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *x = node->inputs[0];
    struct value *threshold = build_scalar(&builder, DTYPE_F64, node_float(node, "threshold", 0));
    struct value *is_above = BUILD(&builder, "Greater", build_cast(&builder, x, DTYPE_F64), threshold);

    return BUILD_REPLACE(&builder, BUILD(&builder, "CastLike", is_above, x));
}

/* The result of a vector is a matrix of one row. */
static status *expand_extractor(struct node *node)
{
    struct builder builder = builder_at(node);
    struct value *chosen = BUILD_ON_AXIS(&builder, "Gather", -1, node->inputs[0],
                                         build_reshape(&builder, node->inputs[1], INTS(-1)));

    return BUILD_REPLACE(&builder, BUILD(&builder, "Expand", chosen, build_ints(&builder, INTS(1, 1))));
}

#define FEATURE_OP(name, params_type, lower_function, most_inputs) \
    (&(const struct op){ .min_inputs = 1,                          \
                         .max_inputs = (most_inputs),              \
                         .params_bytes = sizeof(params_type),      \
                         .parse = parse_##name,                    \
                         .infer = infer_##name,                    \
                         .lower = (lower_function),                \
                         .run = run_##name })

OP_ROWS({ DOMAIN_ML, "Scaler", 1, ML_OPSET, FEATURE_OP(scaler, struct scaler, lower_elements, 1),
          "offset scale" },
        { DOMAIN_ML, "Imputer", 1, ML_OPSET, FEATURE_OP(imputer, struct imputer, lower_elements, 1),
          "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64" },
        { DOMAIN_ML, "Normalizer", 1, ML_OPSET, FEATURE_OP(normalizer, int, lower_rows, 1), "norm" },
        { DOMAIN_ML, "FeatureVectorizer", 1, ML_OPSET,
          FEATURE_OP(vectorizer, struct ints, lower_rows, OP_ANY_COUNT), "inputdimensions" },
        { DOMAIN_ML, "Binarizer", 1, ML_OPSET, FORMULA(1, 1, expand_binarizer), "threshold" },
        { DOMAIN_ML, "ArrayFeatureExtractor", 1, ML_OPSET, FORMULA(2, 2, expand_extractor) });
