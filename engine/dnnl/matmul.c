#include "engine/dnnl/matmul.h"

#include "base/arithmetic.h"
#include "engine/core/cpu.h"
#include "engine/dnnl/describe.h"

#include <string.h>

DEFINE_SCOPED(dnnl_post_ops_t, dnnl_post_ops_destroy)

/* oneDNN's own choice of layout depends on M, so it is asked with this one and then held to it. */
enum {
    USUAL_M = 96,
    USUAL_GAP = 64,
};

/* oneDNN's Relu, Clip, sigmoids and Tanh turn NaN into a number. Its GELU costs a layer of depth 384 a fifth
 * of its speed on AVX2. */
static dnnl_alg_kind_t post_op_for(struct activation activation)
{
    switch (activation.kind) {
    case ACTIVATION_LEAKY_RELU:
        return activation.alpha != 0 ? dnnl_eltwise_relu : dnnl_alg_kind_undef;
    case ACTIVATION_SWISH:
        return dnnl_eltwise_swish;
    case ACTIVATION_HARD_SWISH:
        return dnnl_eltwise_hardswish;
    default:
        return dnnl_alg_kind_undef;
    }
}

bool matmul_has_post_op(struct activation activation)
{
    return activation.kind == ACTIVATION_NONE || post_op_for(activation) != dnnl_alg_kind_undef;
}

static status *set_post_ops(const struct matmul *matmul, dnnl_primitive_attr_t attributes)
{
    SCOPED(dnnl_post_ops_destroy) dnnl_post_ops_t post_ops = NULL;
    struct activation activation = matmul->activation;

    TRY_DNNL(dnnl_post_ops_create(&post_ops));
    if (matmul->adds_before)
        TRY_DNNL(dnnl_post_ops_append_sum(post_ops, 1, 0, dnnl_data_type_undef));
    if (activation.kind != ACTIVATION_NONE)
        TRY_DNNL(dnnl_post_ops_append_eltwise(post_ops, post_op_for(activation), activation.alpha,
                                              activation.beta));
    if (matmul->adds_after)
        TRY_DNNL(dnnl_post_ops_append_sum(post_ops, 1, 0, dnnl_data_type_undef));
    TRY_DNNL(dnnl_primitive_attr_set_post_ops(attributes, post_ops));
    return NULL;
}

/* `dims` and `strides` start with the batch, which a single product leaves out. */
static dnnl_status_t describe_matrix(const struct matmul *matmul, enum element element,
                                     const dnnl_dim_t *dims, const dnnl_dim_t *strides,
                                     dnnl_memory_desc_t *out_layout)
{
    int skipped = matmul->batch == 0;

    return dnnl_memory_desc_create_with_strides(out_layout, 3 - skipped, dims + skipped,
                                                dnnl_type_of(element), strides + skipped);
}

static dnnl_status_t describe_a(const struct matmul *matmul, dnnl_memory_desc_t *out_layout)
{
    enum element element = matmul->element == ELEMENT_I8 ? ELEMENT_U8 : matmul->element;
    const dnnl_dim_t dims[DNNL_MAX_NDIMS + 1] = { matmul->batch, matmul->m, matmul->k };

    /* Given the strides of a single row, oneDNN takes it for a transposed matrix. On AVX-512 it then cuts a
     * long K in other places, and the row rounds otherwise than among others. */
    if (matmul->m == 1 && matmul->batch == 0)
        return dnnl_memory_desc_create_with_tag(out_layout, 2, dims + 1, dnnl_type_of(element),
                                                dnnl_format_tag_any);
    return describe_matrix(matmul, element, dims,
                           (dnnl_dim_t[DNNL_MAX_NDIMS + 1]){ matmul->a_batch_stride, matmul->a_stride, 1 },
                           out_layout);
}

static status *describe_with(const struct matmul *matmul, const_dnnl_memory_desc_t b, dnnl_engine_t engine,
                             dnnl_primitive_attr_t attributes, dnnl_primitive_desc_t *out_description)
{
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t a = NULL;
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t bias = NULL;
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t c = NULL;

    TRY_DNNL(describe_a(matmul, &a));
    TRY_DNNL(describe_matrix(
        matmul, matmul->c_element, (dnnl_dim_t[DNNL_MAX_NDIMS + 1]){ matmul->batch, matmul->m, matmul->n },
        (dnnl_dim_t[DNNL_MAX_NDIMS + 1]){ matmul->c_batch_stride, matmul->c_stride, 1 }, &c));
    if (matmul->has_bias)
        TRY_DNNL(
            dnnl_memory_desc_create_with_tag(&bias, 2, (dnnl_dims_t){ 1, matmul->n }, dnnl_f32, dnnl_ab));
    TRY_DNNL(dnnl_matmul_primitive_desc_create(out_description, engine, a, b, bias, c, attributes));
    return NULL;
}

/* The blocked layouts of x86. oneDNN prefers blocks of 32 columns on AMX and of 64 elsewhere, but on AVX2
 * those of 32 measured a tenth faster. Those of 48 take the place of 64 where they avoid a last block of one
 * vector, which waits for its loads. */
static dnnl_format_tag_t blocked_layout(enum element element, int64_t n)
{
    int64_t vectors = divide_up(n, 16);
    bool by_48 = vectors % 4 == 1 && vectors % 3 != 1;
    bool by_32 = isa_in_use != ISA_AVX512 || (element != ELEMENT_F32 && cpu_has_amx());

    if (isa_in_use == ISA_PORTABLE || (element == ELEMENT_I8 && isa_in_use == ISA_AVX2 && !cpu_has_vnni()))
        return dnnl_format_tag_any;
    if (element == ELEMENT_F32)
        return by_32 ? dnnl_BA16a32b : by_48 ? dnnl_BA16a48b : dnnl_BA16a64b;
    if (element == ELEMENT_BF16)
        return by_32 ? dnnl_BA16a32b2a : by_48 ? dnnl_BA16a48b2a : dnnl_BA16a64b2a;
    return by_32 ? dnnl_BA16a32b4a : by_48 ? dnnl_BA16a48b4a : dnnl_BA16a64b4a;
}

static dnnl_status_t describe_weights(const struct matmul *matmul, dnnl_memory_desc_t *out_layout)
{
    dnnl_data_type_t type = dnnl_type_of(matmul->element);

    if (matmul->batch == 0)
        return dnnl_memory_desc_create_with_tag(out_layout, 2, (dnnl_dims_t){ matmul->k, matmul->n }, type,
                                                blocked_layout(matmul->element, matmul->n));

    dnnl_format_tag_t wide = type == dnnl_bf16 ? dnnl_aCB16b64c2b : dnnl_aCB16b64c;
    return dnnl_memory_desc_create_with_tag(out_layout, 3,
                                            (dnnl_dims_t){ matmul->batch, matmul->k, matmul->n }, type,
                                            matmul->n == 16 ? dnnl_aCB16b16c : wide);
}

/* The product that settles the layout of B, and whether oneDNN has tuned code. Like a tile of a real layer,
 * it has a bias and gaps between its rows: with SVE, oneDNN has tuned code only for matrices without gaps. */
static status *describe_usual(const struct matmul *matmul, dnnl_engine_t engine,
                              dnnl_primitive_attr_t attributes, dnnl_primitive_desc_t *out_description)
{
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t b = NULL;
    struct matmul usual = {
        .m = USUAL_M,
        .n = matmul->n,
        .k = matmul->k,
        .a_stride = matmul->k + USUAL_GAP,
        .c_stride = matmul->n + USUAL_GAP,
        .has_bias = matmul->element != ELEMENT_I8,
        .element = matmul->element,
        .c_element = matmul->element == ELEMENT_I8 ? ELEMENT_I32 : ELEMENT_F32,
    };

    TRY_DNNL(describe_weights(&usual, &b));
    return describe_with(&usual, b, engine, attributes, out_description);
}

static status *describe_product(const void *key, dnnl_engine_t engine, dnnl_primitive_attr_t attributes,
                                dnnl_primitive_desc_t *out_description)
{
    const struct matmul *matmul = key;
    SCOPED(dnnl_primitive_desc_destroy) dnnl_primitive_desc_t usual = NULL;
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t b = NULL;

    if (matmul->batch == 0 && blocked_layout(matmul->element, matmul->n) == dnnl_format_tag_any)
        TRY(describe_usual(matmul, engine, attributes, &usual));
    else
        TRY_DNNL(describe_weights(matmul, &b));
    TRY(set_post_ops(matmul, attributes));
    TRY(describe_with(matmul, b ?: description_weights(usual), engine, attributes, out_description));
    return matmul->batch ? description_require_tuned(*out_description) : NULL;
}

static status *describe_reorder(const void *key, dnnl_engine_t engine, dnnl_primitive_attr_t attributes,
                                dnnl_primitive_desc_t *out_description)
{
    const struct matmul *matmul = key;
    bool integer = matmul->element == ELEMENT_I8;
    SCOPED(dnnl_primitive_desc_destroy) dnnl_primitive_desc_t usual = NULL;
    SCOPED(dnnl_memory_desc_destroy) dnnl_memory_desc_t source = NULL;

    TRY(describe_usual(matmul, engine, attributes, &usual));
    TRY(description_require_tuned(usual));

    if (integer && cpu_has_vnni() && !strstr(description_name(usual), "brg"))
        return UNSUPPORTED("oneDNN's %s may round integer sums", description_name(usual));
    TRY_DNNL(dnnl_memory_desc_create_with_tag(&source, 2, (dnnl_dims_t){ matmul->k, matmul->n },
                                              integer ? dnnl_s8 : dnnl_f32, dnnl_ab));
    TRY_DNNL(dnnl_reorder_primitive_desc_create(out_description, source, engine, description_weights(usual),
                                                engine, attributes));
    return NULL;
}

status *matmul_acquire(struct code_cache *cache, const struct matmul *matmul,
                       struct primitive **out_primitive)
{
    return primitive_acquire(cache, describe_product, matmul, sizeof *matmul, out_primitive);
}

status *matmul_acquire_reorder(struct code_cache *cache, enum element element, int64_t k, int64_t n,
                               struct primitive **out_primitive)
{
    struct matmul key = { .n = n, .k = k, .element = element };

    return primitive_acquire(cache, describe_reorder, &key, sizeof key, out_primitive);
}
