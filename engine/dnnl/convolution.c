#include "engine/dnnl/convolution.h"

#include "engine/dnnl/describe.h"

/* As ONNX has them, or as oneDNN prefers them. Ungrouped weights lack the first axis. */
static dnnl_status_t describe_weights(const struct convolution *conv, bool as_onnx,
                                      dnnl_memory_desc_t *out_layout)
{
    dnnl_dim_t dims[DNNL_MAX_NDIMS + 1] = { conv->groups, conv->columns, conv->channels };
    dnnl_dim_t strides[DNNL_MAX_NDIMS + 1] = { 0 };
    int skipped = conv->groups == 1;
    int rank = 3 + (int)conv->rank - skipped;
    int64_t taps = 1;

    for (int64_t axis = conv->rank - 1; axis >= 0; axis--) {
        dims[3 + axis] = conv->taps[axis];
        strides[3 + axis] = taps;
        taps *= conv->taps[axis];
    }
    if (!as_onnx)
        return dnnl_memory_desc_create_with_tag(out_layout, rank, dims + skipped, dnnl_type_of(conv->element),
                                                dnnl_format_tag_any);
    strides[0] = conv->columns * conv->channels * taps;
    strides[1] = conv->transposed ? taps : conv->channels * taps;
    strides[2] = conv->transposed ? conv->columns * taps : taps;
    return dnnl_memory_desc_create_with_strides(out_layout, rank, dims + skipped, dnnl_f32,
                                                strides + skipped);
}

static status *describe_convolution(const void *key, dnnl_engine_t engine, dnnl_primitive_attr_t attributes,
                                    dnnl_primitive_desc_t *out_description)
{
    static const dnnl_format_tag_t channels_last[] = { dnnl_nwc, dnnl_nhwc, dnnl_ndhwc };
    const struct convolution *conv = key;
    int rank = 2 + (int)conv->rank;
    dnnl_dims_t input_dims = { 1, conv->groups * conv->channels };
    dnnl_dims_t output_dims = { 1, conv->groups * conv->columns };
    dnnl_dims_t strides = { 0 };
    dnnl_dims_t gaps = { 0 };
    dnnl_dims_t no_padding = { 0 };
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t input = NULL;
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t weights = NULL;
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t output = NULL;

    for (int64_t axis = 0; axis < conv->rank; axis++) {
        strides[axis] = conv->strides[axis];
        gaps[axis] = conv->dilations[axis] - 1;
        output_dims[2 + axis] = conv->outputs[axis];
        input_dims[2 + axis] =
            (conv->outputs[axis] - 1) * strides[axis] + (conv->taps[axis] - 1) * conv->dilations[axis] + 1;
    }
    TRY_DNNL(dnnl_memory_desc_create_with_tag(&input, rank, input_dims, dnnl_type_of(conv->element),
                                              channels_last[conv->rank - 1]));
    TRY_DNNL(dnnl_memory_desc_create_with_tag(&output, rank, output_dims, dnnl_f32,
                                              channels_last[conv->rank - 1]));
    TRY_DNNL(describe_weights(conv, false, &weights));
    TRY_DNNL(dnnl_convolution_forward_primitive_desc_create(
        out_description, engine, dnnl_forward_inference, dnnl_convolution_direct, input, weights, NULL,
        output, strides, gaps, no_padding, no_padding, attributes));
    return description_require_tuned(*out_description);
}

static status *describe_band(const void *key, dnnl_engine_t engine, dnnl_primitive_attr_t attributes,
                             dnnl_primitive_desc_t *out_description)
{
    const struct convolution_band *band = key;
    const struct convolution *tile = &band->tile;
    dnnl_data_type_t type = dnnl_type_of(tile->element);
    dnnl_dims_t input_dims = { 1, tile->groups * tile->channels, band->inputs[0], band->inputs[1] };
    dnnl_dims_t output_dims = { 1, tile->groups * tile->columns, band->outputs[0], band->outputs[1] };
    SCOPED(dnnl_primitive_desc_destroy) dnnl_primitive_desc_t of_tile = NULL;
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t input = NULL;
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t bias = NULL;
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t output = NULL;

    TRY(describe_convolution(tile, engine, attributes, &of_tile));
    TRY_DNNL(dnnl_memory_desc_create_with_tag(&input, 4, input_dims, type, dnnl_nhwc));
    TRY_DNNL(dnnl_memory_desc_create_with_tag(&output, 4, output_dims, type, dnnl_nhwc));
    if (band->has_bias)
        TRY_DNNL(
            dnnl_memory_desc_create_with_tag(&bias, 1, (dnnl_dims_t){ output_dims[1] }, dnnl_f32, dnnl_a));
    TRY_DNNL(dnnl_convolution_forward_primitive_desc_create(
        out_description, engine, dnnl_forward_inference, dnnl_convolution_direct, input,
        description_weights(of_tile), bias, output, (dnnl_dims_t){ band->strides[0], band->strides[1] },
        (dnnl_dims_t){ 0 }, (dnnl_dims_t){ band->pads_begin[0], band->pads_begin[1] },
        (dnnl_dims_t){ band->pads_end[0], band->pads_end[1] }, attributes));
    return description_require_tuned(*out_description);
}

static status *describe_reorder(const void *key, dnnl_engine_t engine, dnnl_primitive_attr_t attributes,
                                dnnl_primitive_desc_t *out_description)
{
    SCOPED(dnnl_primitive_desc_destroy) dnnl_primitive_desc_t convolution = NULL;
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t source = NULL;

    TRY(describe_convolution(key, engine, attributes, &convolution));
    TRY_DNNL(describe_weights(key, true, &source));
    TRY_DNNL(dnnl_reorder_primitive_desc_create(out_description, source, engine,
                                                description_weights(convolution), engine, attributes));
    return NULL;
}

status *convolution_acquire(struct code_cache *cache, const struct convolution *convolution,
                            struct primitive **out_primitive)
{
    return primitive_acquire(cache, describe_convolution, convolution, sizeof *convolution, out_primitive);
}

status *convolution_acquire_band(struct code_cache *cache, const struct convolution_band *band,
                                 struct primitive **out_primitive)
{
    return primitive_acquire(cache, describe_band, band, sizeof *band, out_primitive);
}

status *convolution_acquire_reorder(struct code_cache *cache, const struct convolution *convolution,
                                    struct primitive **out_primitive)
{
    return primitive_acquire(cache, describe_reorder, convolution, sizeof *convolution, out_primitive);
}
