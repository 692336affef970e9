#include "engine/cache/weights_cache.h"
#include "engine/ops/product/dense.h"

#include <string.h>

struct packing {
    const struct dense_layer *layer;
    struct weight_matrix source;
};

struct packing_key {
    char tag[8];
    uint8_t digest[DIGEST_BYTES];
    int64_t depth;
    int64_t columns;
    int64_t panel_columns;
    int32_t source_element;
    int32_t element;
};

static size_t panel_bytes(const struct dense_layer *layer)
{
    return (size_t)(round_up(layer->columns, panel_columns()) * layer->words * PANEL_WORD_BYTES);
}

static status *fill_panels(void *context, void *destination)
{
    const struct packing *packing = context;
    const struct dense_layer *layer = packing->layer;
    int32_t *sums = (int32_t *)((char *)destination + panel_bytes(layer));

    for (int64_t first = 0; first < layer->columns; first += STRIP_COLUMNS)
        SIMD_PICK(strip_pack)
        (&packing->source, first, layer->element, layer->words, (float *)destination + first * layer->words,
         sums + first);
    return NULL;
}

/* Without VNNI, a pair of byte products can saturate, so the bytes are widened. */
static enum element choose_element(enum dtype dtype, const struct op_env *env)
{
    if (dtype != DTYPE_F32)
        return isa_has_vnni() ? ELEMENT_I8 : ELEMENT_I16;
    return env->precision == PRECISION_BF16 && isa_has_bf16() ? ELEMENT_BF16 : ELEMENT_F32;
}

static status *acquire_panels(struct dense_layer *layer, struct constant *weights, const struct op_env *env)
{
    enum dtype dtype = weights->view.dtype;
    enum element stored = dtype == DTYPE_F32 ? ELEMENT_F32 : dtype == DTYPE_U8 ? ELEMENT_U8 : ELEMENT_I8;
    struct packing packing = { layer, { constant_data(weights), stored, layer->depth, layer->columns } };
    struct packing_key key = { "dense",         { 0 },  layer->depth,  layer->columns,
                               panel_columns(), stored, layer->element };
    size_t bytes = panel_bytes(layer) +
                   (size_t)round_up(layer->columns, STRIP_COLUMNS) * sizeof(int32_t) * (dtype != DTYPE_F32);

    memcpy(key.digest, constant_digest(weights), DIGEST_BYTES);
    TRY(weights_cache_acquire(env->weights_cache, &key, sizeof key, bytes, fill_panels, &packing,
                              &layer->packed));
    if (dtype != DTYPE_F32)
        layer->column_sums = (const int32_t *)((const char *)layer->packed->data + panel_bytes(layer));
    return NULL;
}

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
    int64_t padded = round_up(layer->columns, STRIP_COLUMNS);
    int shift = node_constant(node, DENSE_WEIGHTS)->view.dtype == DTYPE_U8 ? 128 : 0;

    TRY(buffer_new(MEMORY_MODEL, (size_t)padded * 3 * sizeof(float), &layer->vectors));
    layer->bias = memset(layer->vectors->data, 0, (size_t)padded * 3 * sizeof(float));
    layer->column_scales = layer->bias + padded;
    layer->column_zeroes = (int32_t *)(layer->column_scales + padded);
    for (int64_t column = 0; column < layer->columns; column++) {
        layer->bias[column] = (float)column_value(node, DENSE_BIAS, column, 0);
        layer->column_scales[column] = (float)column_value(node, DENSE_WEIGHT_SCALE, column, 1);
        layer->column_zeroes[column] = (int32_t)column_value(node, DENSE_WEIGHT_ZERO, column, 0) - shift;
    }
    if (!node_input(node, DENSE_INPUT_SCALE))
        layer->column_scales = NULL;
    return NULL;
}

status *dense_prepare(struct node *node, const struct op_env *env)
{
    struct dense_layer *layer = node->params;
    struct constant *weights = node_constant(node, DENSE_WEIGHTS);

    layer->element = choose_element(weights->view.dtype, env);
    layer->depth = weights->view.shape.dims[0];
    layer->columns = weights->view.shape.dims[1];
    layer->words = divide_up(layer->depth * element_bytes(layer->element), PANEL_WORD_BYTES);
    TRY(acquire_panels(layer, weights, env));
    TRY(copy_vectors(layer, node));
    for (size_t input = DENSE_WEIGHTS; input < node->input_count; input++)
        TRY(node_set_input(node, input, NULL));
    return NULL;
}

void dense_release(void *params)
{
    struct dense_layer *layer = params;

    buffer_unref(TAKE(layer->packed));
    buffer_unref(TAKE(layer->vectors));
}
