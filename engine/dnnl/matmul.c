#include "engine/dnnl/matmul.h"

#include "engine/dnnl/primitive.h"
#include "mem/pool.h"

#include <stdio.h>
#include <string.h>

DEFINE_SCOPED(dnnl_primitive_desc_t, dnnl_primitive_desc_destroy)

/* oneDNN's choice of layout depends on the row count, so it is asked with this one and then held to it. */
enum {
    USUAL_ROWS = 64
};

static struct strip_matmul with_usual_rows(const struct strip_matmul *matmul)
{
    struct strip_matmul usual = *matmul;

    usual.rows = USUAL_ROWS;
    return usual;
}

static const_dnnl_memory_desc_t weights_layout(const_dnnl_primitive_desc_t description)
{
    return dnnl_primitive_desc_query_md(description, dnnl_query_weights_md, 0);
}

static dnnl_data_type_t weights_type(const struct strip_matmul *matmul)
{
    return matmul->element == ELEMENT_I8 ? dnnl_s8 : matmul->element == ELEMENT_BF16 ? dnnl_bf16 : dnnl_f32;
}

static status *describe_with(const struct strip_matmul *matmul, const_dnnl_memory_desc_t weights,
                             dnnl_engine_t engine, dnnl_primitive_attr_t attributes,
                             dnnl_primitive_desc_t *out_description)
{
    bool integer = matmul->element == ELEMENT_I8;
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t rows = NULL;
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t sums = NULL;

    TRY_DNNL(dnnl_memory_desc_create_with_strides(&rows, 2, (dnnl_dims_t){ matmul->rows, matmul->depth },
                                                  integer ? dnnl_u8 : weights_type(matmul),
                                                  (dnnl_dims_t){ matmul->row_stride, 1 }));
    TRY_DNNL(dnnl_memory_desc_create_with_tag(&sums, 2, (dnnl_dims_t){ matmul->rows, STRIP_COLUMNS },
                                              integer ? dnnl_s32 : dnnl_f32, dnnl_ab));
    TRY_DNNL(
        dnnl_matmul_primitive_desc_create(out_description, engine, rows, weights, NULL, sums, attributes));
    return NULL;
}

static status *describe_usual(const struct strip_matmul *matmul, dnnl_engine_t engine,
                              dnnl_primitive_attr_t attributes, dnnl_primitive_desc_t *out_description)
{
    struct strip_matmul usual = with_usual_rows(matmul);
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t any = NULL;

    TRY_DNNL(dnnl_memory_desc_create_with_tag(&any, 2, (dnnl_dims_t){ matmul->depth, STRIP_COLUMNS },
                                              weights_type(matmul), dnnl_format_tag_any));
    return describe_with(&usual, any, engine, attributes, out_description);
}

static status *describe_product(const void *key, dnnl_engine_t engine, dnnl_primitive_attr_t attributes,
                                dnnl_primitive_desc_t *out_description)
{
    SCOPED(dnnl_primitive_desc_destroy) dnnl_primitive_desc_t usual = NULL;

    TRY(describe_usual(key, engine, attributes, &usual));
    return describe_with(key, weights_layout(usual), engine, attributes, out_description);
}

static status *describe_packing(const void *key, dnnl_engine_t engine, dnnl_primitive_attr_t attributes,
                                dnnl_primitive_desc_t *out_description)
{
    const struct strip_matmul *matmul = key;
    SCOPED(dnnl_primitive_desc_destroy) dnnl_primitive_desc_t usual = NULL;
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t source = NULL;

    TRY(describe_usual(matmul, engine, attributes, &usual));
    TRY_DNNL(dnnl_memory_desc_create_with_tag(&source, 2, (dnnl_dims_t){ matmul->depth, STRIP_COLUMNS },
                                              matmul->element == ELEMENT_I8 ? dnnl_s8 : dnnl_f32, dnnl_ab));
    TRY_DNNL(dnnl_reorder_primitive_desc_create(out_description, source, engine, weights_layout(usual),
                                                engine, attributes));
    return NULL;
}

status *strip_matmul_facts(struct code_cache *cache, const struct strip_matmul *matmul,
                           struct strip_matmul_facts *out_facts)
{
    struct strip_matmul usual = with_usual_rows(matmul);
    SCOPED(primitive_unref) struct primitive *primitive = NULL;

    TRY(primitive_acquire(cache, describe_product, &usual, sizeof usual, 1, &primitive));
    if (strstr(primitive->name, "ref"))
        return UNSUPPORTED("oneDNN has only %s for this product", primitive->name);
    out_facts->strip_bytes =
        align_up(dnnl_memory_desc_get_size(weights_layout(primitive->description)), BUFFER_ALIGNMENT);
    snprintf(out_facts->name, sizeof out_facts->name, "%s", primitive->name);
    return NULL;
}

/* The scratchpad's size is known only once the kernel exists, which is after planning. */
static status *run_described(struct code_cache *cache, primitive_describe *describe,
                             const struct strip_matmul *matmul, const struct primitive_argument *arguments,
                             size_t argument_count)
{
    SCOPED(primitive_unref) struct primitive *primitive = NULL;
    SCOPED(buffer_unref) struct buffer *scratchpad = NULL;

    TRY(primitive_acquire(cache, describe, matmul, sizeof *matmul, 1, &primitive));
    if (primitive->scratchpad_bytes)
        TRY(pool_acquire(MEMORY_WORKSPACE, primitive->scratchpad_bytes, &scratchpad));
    return primitive_run(primitive, arguments, argument_count, scratchpad ? scratchpad->data : NULL);
}

status *strip_matmul_pack(struct code_cache *cache, const struct strip_matmul *matmul, const void *weights,
                          void *strip)
{
    struct strip_matmul usual = with_usual_rows(matmul);
    struct primitive_argument arguments[] = { { DNNL_ARG_FROM, weights }, { DNNL_ARG_TO, strip } };

    return run_described(cache, describe_packing, &usual, arguments, ARRAY_COUNT(arguments));
}

status *strip_matmul_run(struct code_cache *cache, const struct strip_matmul *matmul, const void *rows,
                         const void *strip, void *sums)
{
    struct primitive_argument arguments[] = { { DNNL_ARG_SRC, rows },
                                              { DNNL_ARG_WEIGHTS, strip },
                                              { DNNL_ARG_DST, sums } };

    return run_described(cache, describe_product, matmul, arguments, ARRAY_COUNT(arguments));
}
