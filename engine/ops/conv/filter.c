#include "engine/cache/weights_cache.h"
#include "engine/dnnl/library.h"
#include "engine/kernels/conv/depthwise.h"
#include "engine/ops/arguments.h"
#include "engine/ops/conv/conv.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

enum {
    LIGHT_WEIGHTS = 8 << 10
};

status *conv_layer_parse(const struct node *node, bool transposed, struct conv_layer *layer)
{
    layer->groups = node_int(node, "group", 1);
    REQUIRE(layer->groups >= 1, "group is %" PRId64 ", expected at least 1", layer->groups);
    TRY(window_parse(node, transposed, &layer->attributes));
    layer->attributes.ceil_mode = false;
    return NULL;
}

void conv_layer_release(void *params)
{
    struct conv_layer *layer = params;

    buffer_unref(TAKE(layer->packed.buffer));
    buffer_unref(TAKE(layer->winograd.buffer));
}

int32_t conv_weights_zero(const struct conv_weights *weights, int64_t column)
{
    const struct tensor *zeros = &weights->zeros;

    return zeros->dtype ? (int32_t)tensor_int(zeros, tensor_count(zeros) == 1 ? 0 : column) : 0;
}

static status *measure(struct conv_filter *filter, const struct conv_layer *layer, const struct shape *shape)
{
    struct ints dilations = layer->attributes.dilations;

    REQUIRE(shape->rank >= 3, "the weights are %s, expected at least 3 axes", shape_text(shape).text);
    REQUIRE(shape->dims[0] % layer->groups == 0, "weights of %s do not divide into %" PRId64 " groups",
            shape_text(shape).text, layer->groups);
    REQUIRE(layer->groups <= SHAPE_MAX_ELEMENTS / MAX(shape->dims[1], 1), "there are too many groups");
    filter->transposed = layer->attributes.transposed;
    filter->groups = layer->groups;
    filter->channels = filter->transposed ? shape->dims[0] / layer->groups : shape->dims[1];
    filter->columns = filter->transposed ? shape->dims[1] : shape->dims[0] / layer->groups;
    /* Empty weights can claim any number of taps. */
    filter->taps = filter->channels > 0 ? shape_product(shape, 2, shape->rank) : 1;

    bool side_by_side = layer->groups == 1 && ints_item_or(dilations, (size_t)shape->rank - 3, 1) == 1;
    filter->segment_taps = side_by_side ? shape->dims[shape->rank - 1] : 1;
    return NULL;
}

static status *check_zeros(struct conv_filter *filter, const struct conv_weights *weights, bool constant)
{
    int64_t count = weights->zeros.dtype ? tensor_count(&weights->zeros) : 1;
    int32_t middle = filter->dtype == DTYPE_U8 ? 128 : 0;

    REQUIRE(filter->channels > 0, "the weights have no input channels");
    REQUIRE(!weights->zeros.dtype || weights->zeros.dtype == filter->dtype,
            "the weights are %s, but their zero point is %s", dtype_name(filter->dtype),
            dtype_name(weights->zeros.dtype));
    REQUIRE(count == 1 || count == conv_output_channels(filter),
            "the weights have %" PRId64 " zero points, expected 1 or %" PRId64, count,
            conv_output_channels(filter));
    filter->has_zeros = !constant;
    for (int64_t column = 0; constant && column < count; column++)
        filter->has_zeros |= conv_weights_zero(weights, column) != middle;
    return NULL;
}

static bool is_depthwise(const struct conv_filter *filter, const struct shape *shape)
{
    return filter->groups > 1 && filter->channels == 1 && filter->columns == 1 &&
           shape_product(shape, 2, shape->rank - 1) <= DEPTHWISE_MAX_ROWS;
}

/* Without VNNI, oneDNN adds pairs of products in 16 bits, which only weights of 7 bits cannot overflow. And
 * some of its kernels pass the sums through f32. */
static bool library_is_exact(const struct conv_filter *filter, const int8_t *weights)
{
    int largest = dnnl_has_vnni() ? 128 : 64;

    for (int64_t out = 0; out < conv_output_channels(filter); out++) {
        int64_t positive = 0;
        int64_t negative = 0;

        for (int64_t index = 0; index < conv_depth(filter); index++, weights++) {
            if (abs(*weights) > largest)
                return false;
            positive += MAX(*weights, 0);
            negative -= MIN(*weights, 0);
        }
        if (MAX(positive, negative) * UINT8_MAX > 1 << FLT_MANT_DIG)
            return false;
    }
    return true;
}

static void pick_for_integers(struct conv_filter *filter, const struct tensor *weights,
                              const struct op_env *env)
{
    /* Our products have no form for tile units, or for the dot products of a CPU without AVX-512. */
    bool library_is_faster = dnnl_has_amx() || (dnnl_has_vnni() && !isa_has_vnni());

    filter->method = &conv_direct;
    filter->element = isa_has_vnni() ? ELEMENT_I8 : ELEMENT_I16;
    if (is_depthwise(filter, &weights->shape) && filter->taps <= DEPTHWISE_MAX_INTEGER_TAPS) {
        filter->method = &conv_depthwise;
        filter->element = ELEMENT_F32;
    } else if ((library_is_faster || !env->optimize) && filter->dtype == DTYPE_I8 && !filter->has_zeros &&
               library_is_exact(filter, weights->data)) {
        filter->method = &conv_general;
        filter->element = ELEMENT_I8;
    }
}

/* oneDNN is the default wherever a model loses next to nothing by it. A strided 1x1 layer is gathered by
 * either method, and a light one takes about a hundredth of a ResNet's time. */
static bool is_light_shortcut(const struct conv_filter *filter, const struct conv_layer *layer)
{
    return filter->taps == 1 && filter->groups == 1 && !ints_are_all(layer->attributes.strides, 1) &&
           filter->channels * filter->columns <= LIGHT_WEIGHTS;
}

static void pick_for_floats(struct conv_filter *filter, const struct conv_layer *layer,
                            const struct shape *shape, bool constant, const struct op_env *env)
{
    bool is_bf16 = env->precision == PRECISION_BF16 && constant && filter->dtype == DTYPE_F32;
    bool tuned = env->optimize && constant && filter->dtype == DTYPE_F32;
    bool slides = !filter->transposed || ints_are_all(layer->attributes.dilations, 1);
    /* Our products have no form for tile units, and a panel is mostly padding for a thin group. */
    bool has_panels = isa_in_use != ISA_PORTABLE && (!is_bf16 || (isa_has_bf16() && !dnnl_has_amx())) &&
                      (filter->groups == 1 || filter->columns >= 4);
    /* Only our own products can leave out fillers. */
    bool takes_panels = filter->has_fillers ||
                        (has_panels && !filter->transposed && (is_bf16 || !is_light_shortcut(filter, layer)));

    filter->method = &conv_general;
    filter->element = is_bf16 && dnnl_has_bf16() ? ELEMENT_BF16 : ELEMENT_F32;
    if (tuned && slides && is_depthwise(filter, shape)) {
        filter->method = &conv_depthwise;
        filter->element = ELEMENT_F32;
    } else if (tuned && takes_panels) {
        filter->method = &conv_direct;
        filter->element = is_bf16 ? ELEMENT_BF16 : ELEMENT_F32;
    }
}

status *conv_filter_init(struct conv_filter *filter, const struct conv_layer *layer,
                         const struct conv_weights *weights, bool constant, const struct op_env *env)
{
    memset(filter, 0, sizeof *filter);
    filter->dtype = weights->values.dtype;
    filter->has_fillers = weights->has_fillers;
    TRY(require_type(filter->dtype, TYPES_FLOAT | TYPE_BIT(DTYPE_U8) | TYPE_BIT(DTYPE_I8), "the weights"));
    TRY(measure(filter, layer, &weights->values.shape));
    if (dtype_is_float(filter->dtype)) {
        pick_for_floats(filter, layer, &weights->values.shape, constant, env);
        return NULL;
    }
    REQUIRE(!filter->transposed, "the weights are %s, expected floats", dtype_name(filter->dtype));
    TRY(check_zeros(filter, weights, constant));
    pick_for_integers(filter, &weights->values, env);
    return NULL;
}

struct packing {
    const struct conv_filter *filter;
    const struct op_env *env;
    const struct conv_weights *weights;
};

static status *fill_packed(void *context, void *destination)
{
    const struct packing *packing = context;

    return packing->filter->method->pack(packing->filter, packing->env, packing->weights, destination);
}

static status *acquire_packed(const struct node *node, const struct op_env *env,
                              const struct conv_weights *weights, struct conv_packed *packed)
{
    struct constant *zeros = node_constant(node, CONV_WEIGHTS_ZERO);
    struct packing packing = { &packed->filter, env, weights };
    size_t bytes = 0;
    struct {
        struct conv_filter filter;
        enum isa isa;
        uint8_t digests[2][DIGEST_BYTES];
    } key;

    memset(&key, 0, sizeof key);
    memcpy(&key.filter, &packed->filter, sizeof key.filter);
    key.isa = isa_in_use;
    memcpy(key.digests[0], constant_digest(node_constant(node, CONV_WEIGHTS)), DIGEST_BYTES);
    if (zeros)
        memcpy(key.digests[1], constant_digest(zeros), DIGEST_BYTES);
    TRY(packed->filter.method->packed_bytes(&packed->filter, env, &bytes));
    return weights_cache_acquire(env->weights_cache, &key, sizeof key, bytes, fill_packed, &packing,
                                 &packed->buffer);
}

status *conv_layer_prepare(struct node *node, const struct op_env *env)
{
    struct conv_layer *layer = node->params;
    struct constant *values = node_constant(node, CONV_WEIGHTS);
    struct constant *zeros = node_constant(node, CONV_WEIGHTS_ZERO);

    if (!values || shape_count(&values->view.shape) == 0 || (node_input(node, CONV_WEIGHTS_ZERO) && !zeros))
        return NULL;
    struct conv_weights weights = { tensor_of_view(&values->view), .has_fillers = values->has_fillers };
    if (zeros)
        weights.zeros = tensor_of_view(&zeros->view);
    layer->weights_shape = values->view.shape;
    TRY(conv_filter_init(&layer->packed.filter, layer, &weights, true, env));
    TRY(acquire_packed(node, env, &weights, &layer->packed));

    int side =
        env->optimize && layer->packed.filter.method == &conv_direct ? winograd_side_for(layer, &weights) : 0;
    if (side) {
        memcpy(&layer->winograd.filter, &layer->packed.filter, sizeof layer->winograd.filter);
        layer->winograd.filter.method = &conv_winograd;
        layer->winograd.filter.winograd_side = side;
        TRY(acquire_packed(node, env, &weights, &layer->winograd));
    }
    return node_set_input(node, CONV_WEIGHTS, NULL);
}
