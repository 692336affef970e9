/* The table of methods, and the choice among them. The choice follows from the layer and the CPU and never
 * from a timing, so answers do not change from one start to the next. */
#include "engine/methods/conv.h"
#include "engine/methods/gemm.h"

#include <string.h>

/* A back end's first row that accepts a layer gets it. */
static const struct method *const methods[] = {
    &gemm_onednn, &conv_onednn_matmul, &conv_onednn,    &gemm_blocks,
    &gemm_quads,  &gemm_own,           &conv_depthwise, &conv_direct,
};

/* What multiplies a type on this CPU. */
enum multiplier {
    MULTIPLIER_OTHER, /* AMX, AVX-VNNI, x86 before AVX2, and other architectures. */
    MULTIPLIER_AVX2_FLOATS,
    MULTIPLIER_AVX2_BYTES,
    MULTIPLIER_AVX512_F32,
    MULTIPLIER_AVX512_BF16,
    MULTIPLIER_AVX512_BYTES,
};

#define KIND(name) (1U << FILTER_##name)

/* `auto` takes oneDNN but for these kinds of layer, where ours measured at least 5% faster in the scenario
 * "backends" of bench/: AVX2 on Zen 3, and AVX-512 on Zen 5. */
static const unsigned ours_is_faster[] = {
    [MULTIPLIER_OTHER] = 0,
    [MULTIPLIER_AVX2_FLOATS] =
        KIND(GEMM) | KIND(POINTWISE) | KIND(SPATIAL) | KIND(DEPTHWISE) | KIND(THIN) | KIND(TRANSPOSED),
    [MULTIPLIER_AVX2_BYTES] = KIND(GEMM) | KIND(SPATIAL),
    [MULTIPLIER_AVX512_F32] =
        KIND(GEMM) | KIND(POINTWISE) | KIND(SPATIAL) | KIND(DEPTHWISE) | KIND(TRANSPOSED),
    [MULTIPLIER_AVX512_BF16] = KIND(GEMM) | KIND(POINTWISE) | KIND(SPATIAL) | KIND(THIN),
    [MULTIPLIER_AVX512_BYTES] = KIND(GEMM) | KIND(POINTWISE) | KIND(SPATIAL),
};

static enum multiplier multiplier_for(enum filter_kind kind, enum element element)
{
    /* A depthwise layer has no sum over channels, which the tile units and the dot products need. */
    if (kind == FILTER_DEPTHWISE)
        element = ELEMENT_F32;
    if (isa_in_use == ISA_PORTABLE || (element != ELEMENT_F32 && cpu_has_amx()))
        return MULTIPLIER_OTHER;
    if (isa_in_use == ISA_AVX512 && element == ELEMENT_I8)
        return MULTIPLIER_AVX512_BYTES;
    if (isa_in_use == ISA_AVX512)
        return element == ELEMENT_BF16 ? MULTIPLIER_AVX512_BF16 : MULTIPLIER_AVX512_F32;
    if (element == ELEMENT_I8)
        return cpu_has_vnni() ? MULTIPLIER_OTHER : MULTIPLIER_AVX2_BYTES;
    return MULTIPLIER_AVX2_FLOATS;
}

static enum backend preferred_backend(enum filter_kind kind, enum element element, const struct op_env *env)
{
    if (env->kernels != KERNELS_AUTO)
        return env->kernels == KERNELS_OWN ? BACKEND_OWN : BACKEND_ONEDNN;
    /* The plain path is the oracle of our convolutions, so it shares no kernel with them. */
    if (!env->optimize && kind != FILTER_GEMM)
        return BACKEND_ONEDNN;
    return ours_is_faster[multiplier_for(kind, element)] >> kind & 1 ? BACKEND_OWN : BACKEND_ONEDNN;
}

bool method_skips_fillers(const struct op_env *env)
{
    enum element element = env->precision == PRECISION_BF16 ? ELEMENT_BF16 : ELEMENT_F32;

    return preferred_backend(FILTER_SPATIAL, element, env) == BACKEND_OWN;
}

static bool try_backend(enum backend backend, struct filter *filter, const struct filter_weights *weights,
                        const struct op_env *env)
{
    enum element asked = filter->element;

    for (size_t index = 0; index < ARRAY_COUNT(methods); index++) {
        filter->method = methods[index];
        if (filter->method->backend == backend && filter->method->accepts(filter, weights, env))
            return true;
        filter->element = asked;
    }
    return false;
}

void method_choose(struct filter *filter, const struct filter_weights *weights, const struct op_env *env)
{
    bool is_bf16 = env->precision == PRECISION_BF16 && weights->constant && filter->dtype == DTYPE_F32;

    filter->element = dtype_is_integer(filter->dtype) ? ELEMENT_I8 : is_bf16 ? ELEMENT_BF16 : ELEMENT_F32;
    filter->method = &conv_plain;
    if (conv_plain.accepts(filter, weights, env))
        return;

    /* No method of oneDNN's reads weights in blocks. */
    enum backend preferred =
        filter->blocks.bits ? BACKEND_OWN : preferred_backend(filter->kind, filter->element, env);
    if (!try_backend(preferred, filter, weights, env))
        try_backend(BACKEND_OWN, filter, weights, env);
}

struct packing {
    const struct filter *filter;
    const struct op_env *env;
    const struct filter_weights *weights;
};

static status *fill_packed(void *context, void *destination)
{
    const struct packing *packing = context;

    return packing->filter->method->pack(packing->filter, packing->env, packing->weights, destination);
}

status *method_pack(struct packed_filter *packed, const struct filter_weights *weights, const void *digest,
                    size_t digest_bytes, const struct op_env *env)
{
    struct packing packing = { .filter = &packed->filter, .env = env, .weights = weights };
    size_t bytes = 0;
    struct packed_key {
        struct filter filter;
        int64_t isa;
        uint8_t digest[128];
    } key;

    if (digest_bytes > sizeof key.digest)
        return status_new(STATUS_INTERNAL, "a digest of %zu bytes is too long", digest_bytes);
    memcpy(&key.filter, &packed->filter, sizeof key.filter);
    key.isa = isa_in_use;
    memcpy(key.digest, digest, digest_bytes);
    TRY(packed->filter.method->packed_bytes(&packed->filter, env, &bytes));
    return weights_cache_acquire(env->weights_cache, &key, offsetof(struct packed_key, digest) + digest_bytes,
                                 bytes, fill_packed, &packing, &packed->buffer);
}
