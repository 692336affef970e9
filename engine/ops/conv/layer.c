#include "engine/ops/conv/layer.h"

#include "engine/ops/arguments.h"

#include <inttypes.h>
#include <string.h>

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
    buffer_unref(TAKE(layer->for_large_images.buffer));
}

static enum filter_kind kind_of(const struct filter *filter)
{
    if (filter->groups > 1 && filter->channels == 1 && filter->columns == 1)
        return FILTER_DEPTHWISE;
    if (filter->transposed)
        return FILTER_TRANSPOSED;
    if (filter->groups > 1 && filter->columns < 4)
        return FILTER_THIN;
    return filter->taps == 1 ? FILTER_POINTWISE : FILTER_SPATIAL;
}

static status *measure(struct filter *filter, const struct conv_layer *layer, const struct shape *shape)
{
    REQUIRE(shape->rank >= 3, "the weights are %s, expected at least 3 axes", shape_text(shape).text);
    if (shape->rank > 2 + WINDOW_AXES)
        return UNSUPPORTED("the weights are %s, but a window has at most %d axes", shape_text(shape).text,
                           WINDOW_AXES);
    REQUIRE(shape->dims[0] % layer->groups == 0, "weights of %s do not divide into %" PRId64 " groups",
            shape_text(shape).text, layer->groups);
    REQUIRE(layer->groups <= SHAPE_MAX_ELEMENTS / MAX(shape->dims[1], 1), "there are too many groups");
    filter->transposed = layer->attributes.transposed;
    filter->groups = layer->groups;
    filter->channels = filter->transposed ? shape->dims[0] / layer->groups : shape->dims[1];
    filter->columns = filter->transposed ? shape->dims[1] : shape->dims[0] / layer->groups;
    /* Empty weights can claim any number of taps. */
    filter->taps = filter->channels > 0 ? shape_product(shape, 2, shape->rank) : 1;

    filter->kind = kind_of(filter);
    filter->rank = shape->rank - 2;
    for (int index = 0; index < WINDOW_AXES - filter->rank; index++)
        filter->axes[index] = WINDOW_UNIT_AXIS;
    for (int index = 0; index < filter->rank; index++) {
        filter->axes[WINDOW_AXES - filter->rank + index] = (struct window_axis){
            .taps = shape->dims[2 + index],
            .stride = ints_item_or(layer->attributes.strides, (size_t)index, 1),
            .dilation = ints_item_or(layer->attributes.dilations, (size_t)index, 1),
        };
    }
    return NULL;
}

static status *check_zeros(struct filter *filter, const struct filter_weights *weights)
{
    int64_t count = weights->zeros.dtype ? tensor_count(&weights->zeros) : 1;
    int32_t middle = filter->dtype == DTYPE_U8 ? 128 : 0;

    REQUIRE(filter->channels > 0, "the weights have no input channels");
    REQUIRE(!weights->zeros.dtype || weights->zeros.dtype == filter->dtype,
            "the weights are %s, but their zero point is %s", dtype_name(filter->dtype),
            dtype_name(weights->zeros.dtype));
    REQUIRE(count == 1 || count == filter_outputs(filter),
            "the weights have %" PRId64 " zero points, expected 1 or %" PRId64, count,
            filter_outputs(filter));
    filter->has_zeros = !weights->constant;
    for (int64_t column = 0; weights->constant && column < count; column++)
        filter->has_zeros |= filter_weights_zero(weights, column) != middle;
    return NULL;
}

status *conv_filter_init(struct filter *filter, const struct conv_layer *layer,
                         const struct filter_weights *weights, bool has_fillers, const struct op_env *env)
{
    memset(filter, 0, sizeof *filter);
    filter->dtype = weights->values.dtype;
    filter->has_fillers = has_fillers;
    TRY(require_type(filter->dtype, TYPES_FLOAT | TYPE_BIT(DTYPE_U8) | TYPE_BIT(DTYPE_I8), "the weights"));
    TRY(measure(filter, layer, &weights->values.shape));
    if (!dtype_is_float(filter->dtype)) {
        REQUIRE(!filter->transposed, "the weights are %s, expected floats", dtype_name(filter->dtype));
        TRY(check_zeros(filter, weights));
    }
    method_choose(filter, weights, env);
    return NULL;
}

status *conv_layer_prepare(struct node *node, const struct op_env *env)
{
    struct conv_layer *layer = node->params;
    struct constant *values = node_constant(node, CONV_WEIGHTS);
    struct constant *zeros = node_constant(node, CONV_WEIGHTS_ZERO);
    uint8_t digests[2][DIGEST_BYTES] = { 0 };

    if (!values || shape_count(&values->view.shape) == 0 || (node_input(node, CONV_WEIGHTS_ZERO) && !zeros))
        return NULL;
    struct filter_weights weights = { .values = tensor_of_view(&values->view), .constant = true };
    memcpy(digests[0], constant_digest(values), DIGEST_BYTES);
    if (zeros) {
        weights.zeros = tensor_of_view(&zeros->view);
        memcpy(digests[1], constant_digest(zeros), DIGEST_BYTES);
    }
    layer->weights_shape = values->view.shape;
    TRY(conv_filter_init(&layer->packed.filter, layer, &weights, values->has_fillers, env));
    TRY(method_pack(&layer->packed, &weights, digests, sizeof digests, env));

    struct filter *second = memcpy(&layer->for_large_images.filter, &layer->packed.filter, sizeof *second);
    second->method = second->method->for_large_images;
    if (env->optimize && second->method && second->method->accepts(second, &weights, env))
        TRY(method_pack(&layer->for_large_images, &weights, digests, sizeof digests, env));
    return node_set_input(node, CONV_WEIGHTS, NULL);
}
