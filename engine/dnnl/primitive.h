/* A compiled oneDNN primitive, shared through the code cache. Only files in engine/dnnl/ include this.
 * Any number of threads may run one at once, each with a scratchpad of its own. */
#pragma once

#include "engine/cache/code_cache.h"

#include <dnnl.h>

status *dnnl_failure(dnnl_status_t outcome) RETURNS_FAILURE;

#define TRY_DNNL(call)                     \
    do {                                   \
        dnnl_status_t outcome_ = (call);   \
        if (outcome_ != dnnl_success)      \
            return dnnl_failure(outcome_); \
    } while (0)

DEFINE_SCOPED(dnnl_memory_desc_t, dnnl_memory_desc_destroy)
DEFINE_SCOPED(dnnl_post_ops_t, dnnl_post_ops_destroy)

/* The process's only engine. */
status *dnnl_shared_engine(dnnl_engine_t *out_engine);

struct primitive {
    struct code code;
    dnnl_primitive_t handle;
    const_dnnl_primitive_desc_t description;
    const char *name; /* Of the implementation, such as "brg_matmul:avx512_core". */
    size_t scratchpad_bytes;
    int width;
};

/* Describes the primitive that `key` alone defines. `attributes` already ask for a user scratchpad and
 * strict arithmetic, and may be added to. */
typedef status *primitive_describe(const void *key, dnnl_engine_t engine, dnnl_primitive_attr_t attributes,
                                   dnnl_primitive_desc_t *out_description);

enum {
    PRIMITIVE_MAX_KEY_BYTES = 256,
    PRIMITIVE_MAX_ARGUMENTS = 12,
};

/* Finds or compiles the primitive for `describe`, `key` and `width` threads. The key has no uninitialised
 * padding. A hit takes one short lock and allocates nothing. It may be called in a parallel region. */
status *primitive_acquire(struct code_cache *cache, primitive_describe *describe, const void *key,
                          size_t key_bytes, int width, struct primitive **out_primitive);

/* Compiles one that no cache holds. */
status *primitive_new(primitive_describe *describe, const void *key, int width,
                      struct primitive **out_primitive);

/* Accepts NULL. */
void primitive_unref(struct primitive *primitive);
DEFINE_SCOPED(struct primitive *, primitive_unref)

struct primitive_argument {
    int role;         /* DNNL_ARG_SRC and so on. */
    const void *data; /* An argument without data is left out. */
};

/* `scratchpad` has primitive->scratchpad_bytes, aligned to 64. One of width 1 may run in a parallel region.
 */
status *primitive_run(const struct primitive *primitive, const struct primitive_argument *arguments,
                      size_t argument_count, void *scratchpad);
