#include "engine/kernels/gemm/strip.h"
#include "engine/methods/quantize_weights.h"
#include "engine/ops/product/dense.h"

#include <math.h>
#include <string.h>

static double column_value(const struct node *node, enum dense_input input, int64_t column, double absent)
{
    const struct constant *constant = node_constant(node, input);

    if (!constant)
        return absent;
    int64_t index = shape_count(&constant->view.shape) == 1 ? 0 : column;
    const void *data = constant_data(constant);
    if (constant->view.dtype == DTYPE_F32)
        return ((const float *)data)[index];
    return constant->view.dtype == DTYPE_U8 ? ((const uint8_t *)data)[index] : ((const int8_t *)data)[index];
}

static status *copy_vectors(struct dense_layer *layer, const struct node *node)
{
    const struct filter *filter = &layer->packed.filter;
    int64_t padded = round_up(filter->columns, STRIP_COLUMNS);
    int shift = filter->dtype == DTYPE_U8 ? 128 : 0;

    TRY(buffer_new(MEMORY_MODEL, (size_t)padded * 3 * sizeof(float), &layer->storage));

    float *bias = memset(layer->storage->data, 0, (size_t)padded * 3 * sizeof(float));
    float *scales = bias + padded;
    int32_t *zeros = (int32_t *)(scales + padded);
    for (int64_t column = 0; column < filter->columns; column++) {
        bias[column] = (float)column_value(node, DENSE_BIAS, column, 0);
        scales[column] = (float)column_value(node, DENSE_WEIGHT_SCALE, column, 1);
        zeros[column] = (int32_t)column_value(node, DENSE_WEIGHT_ZERO, column, 0) - shift;
        layer->has_subnormal_bias |= fpclassify(bias[column]) == FP_SUBNORMAL;
    }
    layer->vectors = (struct gemm_vectors){
        .bias = bias,
        .scales = node_input(node, DENSE_INPUT_SCALE) ? scales : NULL,
        .zeros = zeros,
    };
    return NULL;
}

status *dense_prepare(struct node *node, const struct op_env *env)
{
    SCOPED_FINI(quantized_weights_fini) struct quantized_weights quantized = { 0 };
    struct dense_layer *layer = node->params;
    struct constant *matrix = node_constant(node, DENSE_WEIGHTS);
    struct filter_weights weights = { .values = tensor_of_view(&matrix->view), .constant = true };
    struct filter *filter = memset(&layer->packed.filter, 0, sizeof *filter);

    filter->kind = FILTER_GEMM;
    filter->groups = filter->taps = 1;
    filter->channels = matrix->view.shape.dims[0];
    filter->columns = matrix->view.shape.dims[1];
    filter->dtype = matrix->view.dtype;
    if (weights_suit_int8(filter, weights.values.data, env))
        TRY(weights_quantize(filter, &weights, &quantized));
    method_choose(filter, &weights, env);
    TRY(method_pack(&layer->packed, &weights, constant_digest(matrix), DIGEST_BYTES, env));
    TRY(dense_finish_preparing(node));
    if (filter->quantizes_rows) {
        layer->quantization = buffer_ref(quantized.vectors);
        layer->vectors.scales = quantized.scales;
        layer->vectors.input_factors = quantized.factors;
    }
    return NULL;
}

status *dense_finish_preparing(struct node *node)
{
    TRY(copy_vectors(node->params, node));
    for (size_t input = DENSE_WEIGHTS; input < node->input_count; input++)
        TRY(node_set_input(node, input, NULL));
    return NULL;
}

void dense_release(void *params)
{
    struct dense_layer *layer = params;

    buffer_unref(TAKE(layer->packed.buffer));
    buffer_unref(TAKE(layer->storage));
    buffer_unref(TAKE(layer->quantization));
}
