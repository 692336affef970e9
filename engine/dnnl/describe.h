/* How the files of this folder describe a primitive to oneDNN. No other folder includes this. */
#pragma once

#include "engine/core/element.h"
#include "engine/dnnl/primitive.h"

#include <dnnl.h>

status *dnnl_failure(dnnl_status_t outcome) RETURNS_FAILURE;

#define TRY_DNNL(call)                     \
    do {                                   \
        dnnl_status_t outcome_ = (call);   \
        if (outcome_ != dnnl_success)      \
            return dnnl_failure(outcome_); \
    } while (0)

DEFINE_SCOPED(dnnl_memory_desc_t, dnnl_memory_desc_destroy)
DEFINE_SCOPED(dnnl_primitive_desc_t, dnnl_primitive_desc_destroy)

/* The process's only engine. */
status *dnnl_shared_engine(dnnl_engine_t *out_engine);

/* Describes the primitive that `key` alone defines. `attributes` already ask for a user scratchpad and
 * strict arithmetic, and may be added to. */
typedef status *primitive_describe(const void *key, dnnl_engine_t engine, dnnl_primitive_attr_t attributes,
                                   dnnl_primitive_desc_t *out_description);

enum {
    PRIMITIVE_MAX_KEY_BYTES = 256
};

/* Finds or compiles the primitive for `describe` and `key`, which has no uninitialised padding. */
status *primitive_acquire(struct code_cache *cache, primitive_describe *describe, const void *key,
                          size_t key_bytes, struct primitive **out_primitive);

/* Compiles one that no cache holds. */
status *primitive_new(primitive_describe *describe, const void *key, struct primitive **out_primitive);

const char *description_name(const_dnnl_primitive_desc_t description);

/* Fails as unsupported where oneDNN would run its reference code. */
status *description_require_tuned(const_dnnl_primitive_desc_t description);

static inline const_dnnl_memory_desc_t description_weights(const_dnnl_primitive_desc_t description)
{
    return dnnl_primitive_desc_query_md(description, dnnl_query_weights_md, 0);
}

static inline dnnl_data_type_t dnnl_type_of(enum element element)
{
    static const dnnl_data_type_t types[] = {
        [ELEMENT_F32] = dnnl_f32, [ELEMENT_BF16] = dnnl_bf16, [ELEMENT_U8] = dnnl_u8,
        [ELEMENT_I8] = dnnl_s8,   [ELEMENT_I32] = dnnl_s32,
    };

    return types[element];
}
