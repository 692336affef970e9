#include "engine/cache/weights_cache.h"
#include "engine/dnnl/library.h"
#include "engine/ops/product/dense.h"

#include <string.h>

/* oneDNN's kernels keep offsets in 32 bits. */
enum {
    LIBRARY_MAX_DEPTH = 1 << 18
};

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

static size_t strips_bytes(const struct dense_layer *layer)
{
    if (layer->library)
        return (size_t)divide_up(layer->columns, STRIP_COLUMNS) * layer->facts.strip_bytes;
    return (size_t)(round_up(layer->columns, panel_columns()) * layer->words * PANEL_WORD_BYTES);
}

/* Copies a strip to whole rows of STRIP_COLUMNS, with bytes made signed. */
static void cut_strip(const struct weight_matrix *source, int64_t first, void *to, int32_t *out_sums)
{
    const int64_t bytes = element_bytes(source->element);
    const int64_t columns = MIN(STRIP_COLUMNS, source->columns - first);
    const uint8_t flip = source->element == ELEMENT_U8 ? 0x80 : 0;
    int32_t sums[STRIP_COLUMNS] = { 0 };

    memset(to, 0, (size_t)(source->depth * STRIP_COLUMNS * bytes));
    for (int64_t step = 0; step < source->depth; step++) {
        int8_t *row = memcpy((char *)to + step * STRIP_COLUMNS * bytes,
                             (const char *)source->data + (step * source->columns + first) * bytes,
                             (size_t)(columns * bytes));

        for (int64_t column = 0; bytes == 1 && column < columns; column++)
            sums[column] += row[column] = (int8_t)(row[column] ^ flip);
    }
    if (bytes == 1)
        memcpy(out_sums, sums, sizeof sums);
}

static status *fill_strips(void *context, void *destination)
{
    const struct packing *packing = context;
    const struct dense_layer *layer = packing->layer;
    int32_t *sums = (int32_t *)((char *)destination + strips_bytes(layer));
    SCOPED(buffer_unref) struct buffer *plain = NULL;

    if (layer->library)
        TRY(buffer_new(MEMORY_MODEL,
                       (size_t)(layer->depth * STRIP_COLUMNS * element_bytes(packing->source.element)),
                       &plain));
    for (int64_t first = 0; first < layer->columns; first += STRIP_COLUMNS) {
        char *strip = (char *)destination + (size_t)(first / STRIP_COLUMNS) * layer->facts.strip_bytes;

        if (plain) {
            cut_strip(&packing->source, first, plain->data, sums + first);
            TRY(strip_matmul_pack(layer->library, &layer->matmul, plain->data, strip));
        } else {
            SIMD_PICK(strip_pack)(&packing->source, first, layer->element, layer->words, strip, sums + first);
        }
    }
    return NULL;
}

static void use_element(struct dense_layer *layer, enum element element)
{
    layer->element = element;
    layer->words = divide_up(layer->depth * element_bytes(element), PANEL_WORD_BYTES);
    /* An odd number of cache lines, so that the rows of a tile fall into different sets. */
    layer->staged_row_bytes =
        (divide_up(layer->words * PANEL_WORD_BYTES, BUFFER_ALIGNMENT) | 1) * BUFFER_ALIGNMENT;
    layer->matmul =
        (struct strip_matmul){ element, layer->depth, layer->staged_row_bytes / element_bytes(element) };
    layer->facts = (struct strip_matmul_facts){ (size_t)(layer->words * STRIP_COLUMNS * PANEL_WORD_BYTES),
                                                "packed product" };
}

/* Our kernel fetches the next weights while it multiplies, and compiles nothing for a new length. oneDNN has
 * the instructions that ours lacks: AMX, AVX-VNNI and those of other architectures. */
static bool library_is_faster(enum element element)
{
    if (element == ELEMENT_F32)
        return isa_in_use == ISA_PORTABLE;
    return dnnl_has_amx() || (element == ELEMENT_I8 && dnnl_has_vnni() && !isa_has_vnni());
}

static status *choose_kernel(struct dense_layer *layer, enum dtype dtype, const struct op_env *env)
{
    bool narrows = env->precision == PRECISION_BF16 && isa_has_bf16();

    use_element(layer, dtype != DTYPE_F32 ? ELEMENT_I8 : narrows ? ELEMENT_BF16 : ELEMENT_F32);
    if (library_is_faster(layer->element) && layer->depth <= LIBRARY_MAX_DEPTH) {
        status *failure = strip_matmul_facts(env->code_cache, &layer->matmul, &layer->facts);

        layer->library = failure ? NULL : env->code_cache;
        if (status_code(failure) != STATUS_UNSUPPORTED)
            return failure;
        status_free(failure);
    }
    /* Without VNNI, a pair of byte products can saturate, so the bytes are widened. */
    if (layer->element == ELEMENT_I8 && !isa_has_vnni())
        use_element(layer, ELEMENT_I16);
    return NULL;
}

static status *acquire_strips(struct dense_layer *layer, struct constant *weights, const struct op_env *env)
{
    enum dtype dtype = weights->view.dtype;
    enum element stored = dtype == DTYPE_F32 ? ELEMENT_F32 : dtype == DTYPE_U8 ? ELEMENT_U8 : ELEMENT_I8;
    struct packing packing = { layer, { constant_data(weights), stored, layer->depth, layer->columns } };
    struct packing_key key = { "dense",         { 0 },  layer->depth,  layer->columns,
                               panel_columns(), stored, layer->element };
    size_t bytes = strips_bytes(layer) +
                   (size_t)round_up(layer->columns, STRIP_COLUMNS) * sizeof(int32_t) * (dtype != DTYPE_F32);

    memcpy(key.digest, constant_digest(weights), DIGEST_BYTES);
    TRY(weights_cache_acquire(env->weights_cache, &key, sizeof key, bytes, fill_strips, &packing,
                              &layer->packed));
    if (dtype != DTYPE_F32)
        layer->column_sums = (const int32_t *)((const char *)layer->packed->data + strips_bytes(layer));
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

    layer->depth = weights->view.shape.dims[0];
    layer->columns = weights->view.shape.dims[1];
    TRY(choose_kernel(layer, weights->view.dtype, env));
    TRY(acquire_strips(layer, weights, env));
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
