#include "engine/dnnl/convolution.h"

#include "engine/dnnl/primitive.h"

#include <stdio.h>

DEFINE_SCOPED(dnnl_primitive_desc_t, dnnl_primitive_desc_destroy)

/* Without `strides`, oneDNN chooses the layout. Its ungrouped weights lack the first axis. */
static status *describe_weights(const struct gathered_conv *conv, dnnl_data_type_t type,
                                const dnnl_dim_t *strides, dnnl_memory_desc_t *out_layout)
{
    dnnl_dim_t dims[DNNL_MAX_NDIMS + 1] = { conv->groups, conv->columns, conv->channels, conv->taps };
    int skipped = conv->groups == 1;

    if (strides)
        TRY_DNNL(dnnl_memory_desc_create_with_strides(out_layout, 4 - skipped, dims + skipped, type,
                                                      strides + skipped));
    else
        TRY_DNNL(dnnl_memory_desc_create_with_tag(out_layout, 4 - skipped, dims + skipped, type,
                                                  dnnl_format_tag_any));
    return NULL;
}

/* A row of gathered taps is a 1-D convolution whose stride is its kernel. */
static status *describe_convolution(const void *key, dnnl_engine_t engine, dnnl_primitive_attr_t attributes,
                                    dnnl_primitive_desc_t *out_description)
{
    const struct gathered_conv *conv = key;
    bool integer = conv->element == ELEMENT_I8;
    dnnl_data_type_t type = conv->element == ELEMENT_BF16 ? dnnl_bf16 : dnnl_f32;
    dnnl_dims_t input_dims = { 1, conv->groups * conv->channels, conv->pixels * conv->taps };
    dnnl_dims_t output_dims = { 1, conv->groups * conv->columns, conv->pixels };
    dnnl_dims_t none = { 0 };
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t input = NULL;
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t weights = NULL;
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t output = NULL;

    /* oneDNN's kernels keep offsets in 32 bits. */
    if (conv->groups * conv->channels * conv->taps > INT32_MAX / 8 / conv->columns)
        return TOO_LARGE("the weights of one convolution are above 1 GiB");
    TRY_DNNL(dnnl_memory_desc_create_with_tag(&input, 3, input_dims, integer ? dnnl_u8 : type, dnnl_nwc));
    TRY_DNNL(
        dnnl_memory_desc_create_with_tag(&output, 3, output_dims, integer ? dnnl_s32 : dnnl_f32, dnnl_nwc));
    TRY(describe_weights(conv, integer ? dnnl_s8 : type, NULL, &weights));
    TRY_DNNL(dnnl_convolution_forward_primitive_desc_create(
        out_description, engine, dnnl_forward_inference, dnnl_convolution_direct, input, weights, NULL,
        output, (dnnl_dims_t){ conv->taps }, none, none, none, attributes));
    return NULL;
}

static const_dnnl_memory_desc_t weights_layout(const_dnnl_primitive_desc_t description)
{
    return dnnl_primitive_desc_query_md(description, dnnl_query_weights_md, 0);
}

static status *describe_packing(const void *key, dnnl_engine_t engine, dnnl_primitive_attr_t attributes,
                                dnnl_primitive_desc_t *out_description)
{
    const struct gathered_conv *conv = key;
    dnnl_dim_t strides[DNNL_MAX_NDIMS + 1] = {
        conv->columns * conv->channels * conv->taps,
        conv->transposed ? conv->taps : conv->channels * conv->taps,
        conv->transposed ? conv->columns * conv->taps : conv->taps,
        1,
    };
    SCOPED(dnnl_primitive_desc_destroy) dnnl_primitive_desc_t convolution = NULL;
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t source = NULL;

    TRY(describe_convolution(key, engine, attributes, &convolution));
    TRY(describe_weights(conv, conv->element == ELEMENT_I8 ? dnnl_s8 : dnnl_f32, strides, &source));
    TRY_DNNL(dnnl_reorder_primitive_desc_create(out_description, source, engine, weights_layout(convolution),
                                                engine, attributes));
    return NULL;
}

status *gathered_conv_facts(struct code_cache *cache, const struct gathered_conv *conv,
                            struct gathered_conv_facts *out_facts)
{
    SCOPED(primitive_unref) struct primitive *primitive = NULL;

    TRY(primitive_acquire(cache, describe_convolution, conv, sizeof *conv, 1, &primitive));
    out_facts->weights_bytes = dnnl_memory_desc_get_size(weights_layout(primitive->description));
    out_facts->scratchpad_bytes = primitive->scratchpad_bytes;
    snprintf(out_facts->name, sizeof out_facts->name, "%s", primitive->name);
    return NULL;
}

status *gathered_conv_pack(struct code_cache *cache, const struct gathered_conv *conv, const void *weights,
                           void *packed)
{
    SCOPED(primitive_unref) struct primitive *primitive = NULL;
    SCOPED(buffer_unref) struct buffer *scratchpad = NULL;
    struct primitive_argument arguments[] = { { DNNL_ARG_FROM, weights }, { DNNL_ARG_TO, packed } };

    TRY(primitive_acquire(cache, describe_packing, conv, sizeof *conv, 1, &primitive));
    if (primitive->scratchpad_bytes)
        TRY(buffer_new(MEMORY_WORKSPACE, primitive->scratchpad_bytes, &scratchpad));
    return primitive_run(primitive, arguments, ARRAY_COUNT(arguments), scratchpad ? scratchpad->data : NULL);
}

status *gathered_conv_run(struct code_cache *cache, const struct gathered_conv *conv, const void *inputs,
                          const void *packed, void *sums, void *scratchpad)
{
    SCOPED(primitive_unref) struct primitive *primitive = NULL;
    struct primitive_argument arguments[] = {
        { DNNL_ARG_SRC, inputs },
        { DNNL_ARG_WEIGHTS, packed },
        { DNNL_ARG_DST, sums },
    };

    TRY(primitive_acquire(cache, describe_convolution, conv, sizeof *conv, 1, &primitive));
    return primitive_run(primitive, arguments, ARRAY_COUNT(arguments), scratchpad);
}
